import { readFile, realpath, rename, stat, writeFile } from 'node:fs/promises';
import { invalidArgument } from '../schema/codec.js';
import { checkTenants, type Tenant } from '../service/server/tenants.js';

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

/** A service that is watching the file sees the old list or the new one, and never a part. */
export async function writeTenants(path: string, tenants: readonly Tenant[]): Promise<void> {
  checkTenants(tenants);
  const target = await realpath(path).catch(() => path);
  const { mode } = await stat(target).catch(() => ({ mode: 0o600 }));
  const draft = `${target}.${process.pid}.tmp`;
  try {
    await writeFile(draft, `${JSON.stringify({ tenants }, undefined, 2)}\n`, { mode, flag: 'wx' });
    await rename(draft, target);
  } catch (cause) {
    throw invalidArgument(`Cannot write ${path} (${(cause as Error).message}). Use a folder that you can write to.`);
  }
}
