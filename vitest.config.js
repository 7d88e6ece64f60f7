import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

export default defineConfig({
  resolve: {
    alias: {
      'gpu-actors/kernels': fileURLToPath(new URL('src/kernels/index.ts', import.meta.url)),
      'gpu-actors': fileURLToPath(new URL('src/index.ts', import.meta.url)),
    },
  },
  test: {
    include: ['test/**/*.test.ts'],
    setupFiles: ['test/support/setup.ts'],
    maxWorkers: '100%',
    // Generous, since the limit only catches hangs: speed is the benchmark's business.
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
