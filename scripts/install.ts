import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findInstalled, findOnPath, prefixOf, ROOT, type Tool } from './tools.js';

function run(program: string, args: readonly string[], cwd?: string): void {
  // Progress goes to stderr, which leaves stdout to the test reporter.
  execFileSync(program, args, { cwd, stdio: ['ignore', 2, 2] });
}

function fromCondaForge(manager: string, tool: Tool, prefix: string): void {
  run(manager, [
    'create',
    '-y',
    '-q',
    '-p',
    prefix,
    '--override-channels',
    '-c',
    'conda-forge',
    ...tool.condaPackages!,
  ]);
}

/** The packages that installing one would add to this machine. It installs nothing. */
function lackedFor(manager: string, options: readonly string[], name: string): string[] {
  const args = [...options, '--simulate', '--no-install-recommends', 'install', name];
  return Array.from(execFileSync(manager, args, { encoding: 'utf8' }).matchAll(/^Inst (\S+)/gm), (match) => match[1]);
}

/** Options that make apt read another release, from the mirror that this machine has for Debian 12. Elsewhere there are none. */
function sourcesOf(manager: string, release: string, folder: string): string[] {
  const uris = execFileSync(manager, ['update', '--print-uris'], { encoding: 'utf8' });
  const mirror = (/^'(\S+)\/dists\/bookworm-updates\//m.exec(uris) ??
    /^'(\S+\/debian)\/dists\/bookworm\//m.exec(uris))?.[1];
  if (!mirror) return [];
  const list = join(folder, 'sources.list');
  writeFileSync(list, `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror} ${release} main\n`);
  return ['-o', `Dir::Etc::SourceList=${list}`, '-o', `Dir::Etc::SourceParts=${join(folder, 'none')}`];
}

/** The folders whose package lists this process has fetched. */
const updated = new Set<string>();

function fromDebian(manager: string, tool: Tool, prefix: string): void {
  // A fresh machine may have no package lists, and the system's are not ours to update.
  const folder = join(ROOT, '.tools', tool.debianRelease ? `apt-${tool.debianRelease}` : 'apt');
  const lists = join(folder, 'lists');
  const options = ['-qq', '-o', `Dir::State::Lists=${lists}`, '-o', `Dir::Cache=${folder}`];
  for (const each of [prefix, join(lists, 'partial')]) mkdirSync(each, { recursive: true });
  if (tool.debianRelease) options.push(...sourcesOf(manager, tool.debianRelease, folder));
  if (!updated.has(folder)) run(manager, [...options, 'update']);
  updated.add(folder);
  const packages = tool.withDependencies ? lackedFor(manager, options, tool.debianPackage!) : [];
  run(manager, [...options, 'download', ...new Set([tool.debianPackage!, ...packages])], prefix);
  for (const archive of readdirSync(prefix)) {
    run('dpkg', ['-x', archive, '.'], prefix);
    rmSync(join(prefix, archive));
  }
}

/** In order of preference. */
export const MANAGERS = {
  micromamba: fromCondaForge,
  mamba: fromCondaForge,
  conda: fromCondaForge,
  'apt-get': fromDebian,
};

/** Installs a tool under `.tools/` with the first package manager that can, and gives its path. */
export function install(tool: Tool): string | undefined {
  const prefix = prefixOf(tool);
  for (const [manager, fetch] of Object.entries(MANAGERS)) {
    if (!findOnPath(manager) || !(fetch === fromDebian ? tool.debianPackage : tool.condaPackages)) continue;
    console.error(`Installing ${tool.name} into ${prefix} with ${manager}.`);
    rmSync(prefix, { recursive: true, force: true });
    try {
      fetch(manager, tool, prefix);
      const path = findInstalled(tool);
      if (path) return path;
    } catch (error) {
      console.error((error as Error).message);
    }
  }
  rmSync(prefix, { recursive: true, force: true });
  return undefined;
}
