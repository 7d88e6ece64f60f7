// What the tests put in a user's project, and how they run it.
import { join } from 'node:path';
import { expect } from 'vitest';
import { variablesFor } from '../../scripts/executors.js';
import { ROOT } from '../../scripts/tools.js';
import { blocksOf } from '../docs/blocks.js';
import { onlyIf } from '../support/left-out.js';
import { run } from './install.js';

export const [{ code: EXAMPLE }] = blocksOf('README.md');
/** The example says in comments what it prints. */
export const PRINTED = Array.from(EXAMPLE.matchAll(/console\.log.*\/\/ (.*)/g), ([, text]) => `${text}\n`).join('');

export const [{ code: SERVER }, { code: WEBPACK_CONFIG }] = blocksOf('docs/deploying.md');

/** A file of one of the checkout's development tools, which the project does not install again. */
export const tool = (path) => join(ROOT, 'node_modules', path);

export const TSCONFIG = {
  ...{ strict: true, module: 'node16', target: 'es2023', lib: ['es2023'] },
  ...{ types: ['node'], typeRoots: [tool('@types')] },
};

export const POCL = variablesFor('pocl');
export const NEEDS_DRIVERS = onlyIf(POCL && process.env.GPU_ACTORS_NVRTC, 'It needs PoCL and NVRTC.');

/** Runs some of `project/uses.ts` through a build of `project/main.ts`, and gives `ok` or the error for each. */
export async function outcomesOf(uses, main, folder, node = process.execPath) {
  const lines = (await run(node, [main, ...uses], folder, POCL)).trim().split('\n');
  return Object.fromEntries(lines.map((line) => line.split(/: (.*)/, 2)));
}

export async function expectUses(uses, ...rest) {
  expect(await outcomesOf(uses, ...rest)).toEqual(Object.fromEntries(uses.map((name) => [name, 'ok'])));
}

export const ALL_USES = [
  ...['storage', 'worker threads', 'a driver', 'CUDA C', 'a service', 'the dashboard', "NATS's client"],
  ...["a GPU's engine", 'a remote silo', 'the js device', 'a log line'],
];
