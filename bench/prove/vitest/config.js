// How the kit runs the tests. A context takes a GPU 0.4 s to open, so files share processes wherever they can.
import { defineConfig } from 'vitest/config';
import { MOCKING, project, TEST_FILES } from '../../../vitest.config.js';
import { Reporter } from './reporter.js';

const setupFiles = ['test/support/setup.ts', 'bench/prove/vitest/setup.js'];

export default defineConfig({
  test: {
    reporters: [new Reporter()],
    projects: [
      project({ name: 'shared', include: TEST_FILES, exclude: MOCKING, setupFiles }, []),
      project({ name: 'alone', include: MOCKING, isolate: true, setupFiles }, []),
    ],
  },
});
