// Finds the program of a tenant's process, and starts it.

import { fork, spawn, type ChildProcess } from 'node:child_process';
import { IS_BUNDLED, RUNNING_FILE } from '../../base/installation.js';
import { HEAP_BYTES } from '../tenant/messages.js';
import { tenantEnvironment } from './tenant-environment.js';

/** A file, or the text of a CommonJS module. */
export type TenantProgram = URL | { readonly source: string };

const NODE_FLAGS = [
  '--disallow-code-generation-from-strings',
  `--max-old-space-size=${HEAP_BYTES / 2 ** 20}`,
  '--expose-gc',
  // Collecting received buffers on several threads takes cores from the socket and from other tenants.
  '--single-threaded-gc',
];

/** Runs its standard input as the file that its argument names, and so finds the add-ons that are beside that. */
const LOADER = `
const source = require('node:fs').readFileSync(0, 'utf8');
const filename = process.argv[1];
const run = require('node:vm').compileFunction(source, ['require', 'exports'], { filename });
run(require('node:module').createRequire(filename), {});`;

/** A bundle has no file for the program, and to run the bundle again would run the user's code. So it carries the text. */
export async function findTenantProgram(): Promise<TenantProgram> {
  const source = IS_BUNDLED ? (await import('./tenant-source.js')).TENANT_SOURCE : undefined;
  // Through a variable, or webpack would copy the file as an asset.
  const base = import.meta.url;
  return source === undefined ? new URL('../tenant/main.js', base) : { source };
}

export function startTenantProgram(program: TenantProgram): ChildProcess {
  const options = { env: tenantEnvironment(process.env), serialization: 'advanced' } as const;
  // A trusted tenant's kernel can print, which must not pass for the service's log.
  const outputs = ['ignore', 'ignore', 'ipc'] as const;
  if (!('source' in program))
    return fork(program, [], { ...options, execArgv: NODE_FLAGS, stdio: ['ignore', ...outputs] });
  const args = [...NODE_FLAGS, '--eval', LOADER, RUNNING_FILE];
  const child = spawn(process.execPath, args, { ...options, stdio: ['pipe', ...outputs] });
  // If it ends before it has read its program, its exit says why.
  child.stdin?.on('error', () => {}).end(program.source);
  return child;
}
