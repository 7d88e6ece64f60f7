import { existsSync } from 'node:fs';
import { readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { setTimeout } from 'node:timers/promises';
import { invalidArgument } from '../base/errors.js';
import { checkTenants, type Tenant } from '../service/server/tenants.js';

const LOCK_WAIT = { tries: 250, pauseMs: 20 };

/** The tenants are checked, and given as they were written. */
export async function readTenants(path: string): Promise<Tenant[]> {
  const bytes = await readFile(path).catch((cause: Error) => {
    throw invalidArgument(`Cannot read ${path} (${cause.message}). Make it with \`gpu-actors token\`.`);
  });
  let tenants: Tenant[];
  try {
    ({ tenants } = JSON.parse(new TextDecoder().decode(bytes)) as { tenants: Tenant[] });
  } catch {
    // The parser's message would quote the file, which may be the wrong one and hold a secret.
    throw invalidArgument(`${path} is not a JSON object. Write it as { "tenants": [{ "name": …, "tokenHash": … }] }.`);
  }
  checkTenants(tenants);
  return tenants;
}

/** The draft is also the lock. A service that is watching the file sees the old list or the new one, and never a part. */
export async function updateTenants(path: string, change: (tenants: Tenant[]) => Tenant[]): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const { mode } = await stat(target).catch(() => ({ mode: 0o600 }));
  const draft = `${target}.lock`;
  await claim(draft, mode);
  try {
    const tenants = change(existsSync(target) ? await readTenants(path) : []);
    checkTenants(tenants);
    await writeFile(draft, `${JSON.stringify({ tenants }, undefined, 2)}\n`);
    await rename(draft, target);
  } catch (error) {
    await rm(draft);
    throw error;
  }
}

async function claim(draft: string, mode: number): Promise<void> {
  for (let tries = 0; tries < LOCK_WAIT.tries; tries++) {
    try {
      return await writeFile(draft, '', { mode, flag: 'wx' });
    } catch (cause) {
      const { code, message } = cause as NodeJS.ErrnoException;
      if (code !== 'EEXIST')
        throw invalidArgument(`Cannot write ${draft} (${message}). Use a folder that you can write to.`);
      await setTimeout(LOCK_WAIT.pauseMs);
    }
  }
  throw invalidArgument(`${draft} shows that another command is changing the tenants. If none is, remove it.`);
}
