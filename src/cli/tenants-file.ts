// Reads and changes the file that lists a GPU service's tenants.

import { existsSync } from 'node:fs';
import { realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { sleep, systemClock } from '../base/clock.js';
import { invalidArgument } from '../base/errors.js';
import { checkTenants, type Tenant } from '../service/server/tenants.js';
import { readText } from './flags.js';

const LOCK_WAIT = { tries: 250, pauseMs: 20 };

/** Checks the file's tenants, and gives them as they were written, with no defaults filled in. */
export async function readTenants(path: string): Promise<Tenant[]> {
  const text = await readText(path, 'Make it with `gpu-actors token`');
  let tenants: Tenant[];
  try {
    ({ tenants } = JSON.parse(text) as { tenants: Tenant[] });
  } catch {
    // The parser's message would quote the file, which may be the wrong one and hold a secret.
    throw invalidArgument(`${path} is not a JSON object. Write it as { "tenants": [{ "name": …, "tokenHash": … }] }.`);
  }
  checkTenants(tenants);
  return tenants;
}

/** Writes the new list to a lock file and renames that, so that a service never reads a part of it. */
export async function updateTenants(path: string, change: (tenants: Tenant[]) => Tenant[]): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const { mode } = await stat(target).catch(() => ({ mode: 0o600 }));
  const lockFile = `${target}.lock`;
  await lock(lockFile, mode);
  try {
    const tenants = change(existsSync(target) ? await readTenants(path) : []);
    checkTenants(tenants);
    await writeFile(lockFile, `${JSON.stringify({ tenants }, undefined, 2)}\n`);
    await rename(lockFile, target);
  } catch (error) {
    await rm(lockFile);
    throw error;
  }
}

async function lock(lockFile: string, mode: number): Promise<void> {
  for (let tries = 0; tries < LOCK_WAIT.tries; tries++) {
    try {
      return await writeFile(lockFile, '', { mode, flag: 'wx' });
    } catch (cause) {
      const { code, message } = cause as NodeJS.ErrnoException;
      if (code !== 'EEXIST')
        throw invalidArgument(`Cannot write ${lockFile} (${message}). Use a folder that you can write to.`);
      await sleep(systemClock, LOCK_WAIT.pauseMs);
    }
  }
  throw invalidArgument(`${lockFile} shows that another command is changing the tenants. If none is, remove it.`);
}
