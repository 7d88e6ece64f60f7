import { Command } from 'commander';
import { createToken, hashToken } from '../service/server/tenants.js';
import { print } from './output.js';
import { updateTenants } from './tenants-file.js';

export const tokenCommand = new Command('token')
  .description("add a tenant to a tenants file, or replace a tenant's token, and print the new token")
  .argument('<name>', "the tenant's name")
  .requiredOption('--tenants <file>', 'the file, which gets only a hash of the token')
  .option('--trusted', 'let the tenant run unchecked and native kernels')
  .action(async (name: string, { tenants: path, trusted }: { tenants: string; trusted?: true }) => {
    const token = createToken();
    const changes = { name, tokenHash: hashToken(token), ...(trusted && { trusted }) };
    await updateTenants(path, (tenants) => {
      const position = tenants.findIndex((tenant) => tenant.name === name);
      return position < 0 ? [...tenants, changes] : tenants.with(position, { ...tenants[position], ...changes });
    });
    print({ name, token }, [token]);
  });
