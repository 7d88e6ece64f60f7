import { createToken, hashToken } from '../../src/service.js';
import { startServiceWith } from '../../src/start-service.js';
import { buildPrograms } from './build.js';

/** Builds the programs, and serves the CPU to the suites that every device has to pass. */
export default async function setUp({ provide }) {
  const { tenant, cli, remove } = await buildPrograms();
  const token = createToken();
  const quota = { memoryBytes: 2 ** 32, runTimeMs: 120_000, requestBytes: 2 ** 30 };
  const tenants = [{ name: 'suite', tokenHash: hashToken(token), trusted: true, quota }];
  const service = await startServiceWith({ tenants, device: 'cpu', port: 0 }, { program: tenant });
  provide('programs', { tenant: tenant.href, cli });
  provide('service', { url: service.url, token });
  return () => service.stop({ timeoutMs: 0 }).finally(remove);
}
