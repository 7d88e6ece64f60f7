// How a test says that it does not run, so that the end of the run can name it with the reason.
// Programs that hold the simulated driver load this too, so it imports only types from vitest.
import { existsSync } from 'node:fs';
import { format } from 'node:util';
import type { TestRunner } from 'vitest';

declare module 'vitest' {
  interface TaskMeta {
    /** Of a file: the reason for each case that it leaves out, by name. */
    leftOut?: Record<string, string>;
  }
}

/** Options for `test` or `describe` that skip it unless the condition holds. With CI=true, that fails the run. */
export const onlyIf = (condition: unknown, reason: string) => ({ skip: !condition, meta: { reason } });

/** For a test that looks inside the simulated CUDA driver, or needs it to misbehave. */
export const NEEDS_SIMULATOR = onlyIf(
  process.env.GPU_ACTORS_TEST_GPU !== '1',
  'It needs the simulated driver: npm test.',
);

const mayBeLacking = (condition: boolean, reason: string) => ({
  skip: !condition,
  meta: { reason, maySkipInCi: true },
});

/** Options for the two things that CI may lack. */
export const NEEDS_GPU = mayBeLacking(process.env.GPU_ACTORS_TEST_GPU === '1', 'It needs a GPU: npm run test:gpu.');
export const needsSharedData = (name: string) =>
  mayBeLacking(
    existsSync(new URL(`../../../shared/data/${name}`, import.meta.url)),
    `There is no ../shared/data/${name}.`,
  );

/** A name for a case of `test.each`: the strings in it, or else the case itself. */
export const nameOfCase = (each: unknown): string =>
  [each]
    .flat()
    .filter((part) => typeof part === 'string')
    .join(', ') || format('%s', each);

let runner: typeof TestRunner;

/** The setup file gives vitest's `TestRunner`, which knows the file and the suite that are being declared. */
export const useRunner = (given: typeof TestRunner): void => void (runner = given);

/**
 * Records a case that is left out by design, since it does not apply to this device or only a full run can afford it.
 * Call it in place of `test`, while the file's tests are being declared.
 */
export function leaveOut(name: string, reason: string): void {
  const { suite, file = suite!.file } = runner.getCurrentSuite();
  (file.meta.leftOut ??= {})[[suite?.fullTestName, name].filter(Boolean).join(' > ')] = reason;
}
