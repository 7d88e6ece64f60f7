import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/tools.js';

/** The path of a Node of that major version, from the npm package `node`. It is nothing if that cannot be fetched. */
export function nodeOf(major) {
  if (process.versions.node.startsWith(`${major}.`)) return process.execPath;
  const prefix = join(ROOT, '.tools', `node-${major}`);
  const path = join(prefix, 'node_modules/node/bin/node');
  if (existsSync(path)) return path;
  mkdirSync(prefix, { recursive: true });
  writeFileSync(join(prefix, 'package.json'), JSON.stringify({ dependencies: { node: `${major}` } }));
  try {
    execFileSync('npm', ['install', '--no-audit', '--no-fund', '--fetch-retries=0'], { cwd: prefix, stdio: 'pipe' });
  } catch (error) {
    console.warn(`Node ${major} could not be fetched. ${error.message}`);
  }
  return existsSync(path) ? path : undefined;
}
