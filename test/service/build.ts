import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';

const ROOT = join(import.meta.dirname, '../..');

/** A tenant's process gets no mocks, so the simulated driver is built into it. */
const simulatedDriver = {
  name: 'simulated-driver',
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\.\/library\.js$/ }, ({ resolveDir }) =>
      resolveDir.endsWith(join('device', 'cuda')) ? { path: join(ROOT, 'test/support/cuda/index.ts') } : undefined,
    ),
};

/** The programs that run outside the test's process, built from source. They lie where they find the dependencies. */
export async function buildPrograms() {
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const folder = mkdtempSync(join(ROOT, '.cache', 'service-test-'));
  await build({
    absWorkingDir: ROOT,
    entryPoints: { 'tenant/main': 'test/service/tenant-main.ts', 'cli/main': 'src/cli/main.ts' },
    outdir: folder,
    plugins: process.env.GPU_ACTORS_TEST_GPU === '1' ? [] : [simulatedDriver],
    bundle: true,
    splitting: true,
    chunkNames: 'chunks/[hash]',
    packages: 'external',
    format: 'esm',
    platform: 'node',
    target: 'node20',
  });
  return {
    tenant: pathToFileURL(join(folder, 'tenant/main.js')),
    cli: join(folder, 'cli/main.js'),
    remove: () => rmSync(folder, { recursive: true }),
  };
}
