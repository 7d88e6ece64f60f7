import { spawnSync } from 'node:child_process';
import { bundle } from '../../scripts/chaos/bundle.js';

/** Runs `npm run example -- …args` in a process of its own. */
export const runExample = (...args) =>
  spawnSync('npm', ['run', '--silent', 'example', '--', ...args], {
    cwd: new URL('../..', import.meta.url),
    encoding: 'utf8',
  });

/** Runs an example's program as one bundle, which starts sooner than npm and tsx do. */
export async function runBundled(name, ...args) {
  using program = await bundle(`examples/${name}/main.ts`);
  return spawnSync(process.execPath, [program.path, ...args], { encoding: 'utf8' });
}
