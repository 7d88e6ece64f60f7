// What an ordinary run does less of than a full one.
import { leaveOut, nameOfCase } from './left-out.js';

/** Whether to run every case at its full size, and every tool at its most thorough. */
export const IS_FULL = process.env.GPU_ACTORS_TEST_FULL === '1';

export const ONLY_IN_FULL = 'It costs too much for every run. GPU_ACTORS_TEST_FULL=1 runs it.';

/** The size of an ordinary run, or else that of a full one. */
export const sized = <T>(usual: T, full: T): T => (IS_FULL ? full : usual);

/** The cases that `isUsual` accepts, or all in a full run. The rest are reported. */
export function usualCases<T>(cases: T[], isUsual: (each: T, position: number) => boolean): T[] {
  return cases.filter((each, position) => {
    if (IS_FULL || isUsual(each, position)) return true;
    leaveOut(nameOfCase(each), ONLY_IN_FULL);
    return false;
  });
}

/** An ordinary run on any device but the CPU takes only the cases at these positions, since its programs cost more. */
export const thinned = <T>(device: string, positions: number[], cases: T[]): T[] =>
  usualCases(cases, (_, position) => device === 'cpu' || positions.includes(position));

/** Whether `cuda` interprets its kernels. It does where the kit runs a real GPU's tests on the simulated driver. */
export const IS_INTERPRETED =
  process.env.GPU_ACTORS_TEST_GPU !== '1' || process.env.GPU_ACTORS_TEST_INTERPRETED === '1';
