import { spawnSync } from 'node:child_process';

/** Runs `npm run example -- …args` in a process of its own. */
export const runExample = (...args) =>
  spawnSync('npm', ['run', '--silent', 'example', '--', ...args], {
    cwd: new URL('../..', import.meta.url),
    encoding: 'utf8',
  });
