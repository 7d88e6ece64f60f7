// How the kit runs the tests. A context takes a GPU 0.4 s to open, so files share processes wherever they can.
import { readdirSync, readFileSync } from 'node:fs';
import { defineConfig } from 'vitest/config';
import usual from '../../../vitest.config.js';
import { Reporter } from './reporter.js';

const files = readdirSync('test', { recursive: true })
  .filter((path) => path.endsWith('.test.ts'))
  .map((path) => `test/${path.replaceAll('\\', '/')}`);
/** A mock needs a process that has not loaded its module yet, and a fake clock can strand the timers of a shared context. */
const mocking = files.filter((file) => /vi\.(mock|useFakeTimers)\(/.test(readFileSync(file, 'utf8')));

const [{ resolve, test }] = usual.test.projects;
const project = (name, include, isolate) => ({
  resolve,
  test: {
    ...test,
    name,
    include,
    exclude: [],
    isolate,
    setupFiles: [...test.setupFiles, 'bench/prove/vitest/setup.js'],
  },
});

export default defineConfig({
  test: {
    reporters: [new Reporter()],
    projects: [
      project(
        'shared',
        files.filter((file) => !mocking.includes(file)),
        false,
      ),
      project('alone', mocking, true),
    ],
  },
});
