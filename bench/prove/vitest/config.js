// How the kit runs the tests. A context takes a GPU 0.4 s to open, so files share processes wherever they can.
import { defineConfig } from 'vitest/config';
import { filesMatching, project, TEST_FILES } from '../../../vitest.config.js';
import { Reporter } from './reporter.js';

/** A mock needs a process that has not loaded its module yet, and a fake clock can strand the timers of a shared context. */
const mocking = filesMatching(/vi\.(mock|useFakeTimers)\(/);
const setupFiles = ['test/support/setup.ts', 'bench/prove/vitest/setup.js'];

export default defineConfig({
  test: {
    reporters: [new Reporter()],
    projects: [
      project({ name: 'shared', include: TEST_FILES, exclude: mocking, setupFiles }),
      project({ name: 'alone', include: mocking, isolate: true, setupFiles }),
    ],
  },
});
