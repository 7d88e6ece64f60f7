// Builds the kit, which tests, soaks and measures the library on a real GPU. Then it packs it, or runs it here.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterExit } from '../../scripts/after-exit.js';
import { refuse } from '../../scripts/options.js';
import { findTool, ROOT, TOOLS } from '../../scripts/tools.js';
import { describeMachine } from '../machine.js';
import { nabFilesIn } from './data.js';
import { requireGpu } from './hardware.js';
import { readProveOptions } from './options.js';
import { addBaselines, assemble, buildPackage } from './pack/assemble.js';
import { checkPackable, pack, PackError } from './pack/pack.js';

const USUAL_DATA = join(ROOT, '../shared/data/nab');

const options = readProveOptions();
// npm runs scripts in the package's folder, and INIT_CWD is where the user typed the command.
process.chdir(process.env.INIT_CWD ?? '.');

async function buildKit(): Promise<string> {
  const nabFiles = options.data || existsSync(USUAL_DATA) ? nabFilesIn(options.data ?? USUAL_DATA) : [];
  if (nabFiles.length === 0)
    console.error(`There is no ${USUAL_DATA}. The step nab needs a folder, named with --data.`);
  console.error('Building the kit.');
  const kit = mkdtempSync(join(tmpdir(), 'gpu-actors-kit-'));
  afterExit('rm -rf -- "$1"', kit);
  await buildPackage(kit);
  await assemble(kit, nabFiles);
  if (!options.standIn) await addBaselines(kit);
  return kit;
}

async function packKit(target: string): Promise<void> {
  checkPackable(target);
  const size = await pack(await buildKit(), target);
  console.log(`Packed ${size} into ${target}. On the GPU's machine, run the script "run" in it.`);
}

async function runKit(): Promise<void> {
  if (!options.standIn) requireGpu(await describeMachine());
  const command = [join(await buildKit(), 'programs/kit.mjs'), ...process.argv.slice(2)];
  // The kit lies outside the checkout, so it is told of the tools in `.tools/`.
  const tools = Object.fromEntries(Object.values(TOOLS).map((tool) => [tool.variable, findTool(tool)]));
  const env = { ...process.env, ...tools, OUT: options.out ?? join(ROOT, '.cache', 'prove') };
  process.exitCode = spawnSync(process.execPath, command, { env, stdio: 'inherit' }).status ?? 1;
}

await (options.pack ? packKit(options.pack) : runKit()).catch((error) => {
  if (error instanceof PackError) refuse(error.message);
  throw error;
});
