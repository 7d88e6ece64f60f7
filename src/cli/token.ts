import { createToken, hashToken } from '../service/server/tenants.js';
import { print } from './output.js';
import { updateTenants } from './tenants-file.js';

/** The command `token`: it gives a tenant a new token, and adds the tenant to the file if need be. */
export async function issueToken(name: string, path: string, trusted?: true): Promise<void> {
  const token = createToken();
  const changes = { name, tokenHash: hashToken(token), ...(trusted && { trusted }) };
  await updateTenants(path, (tenants) => {
    const position = tenants.findIndex((tenant) => tenant.name === name);
    return position < 0 ? [...tenants, changes] : tenants.with(position, { ...tenants[position], ...changes });
  });
  print({ name, token }, [token]);
}
