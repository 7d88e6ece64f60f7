// The keyed workload in plain JavaScript: 16 bytes of state per actor, and 8 bytes in and 4 out per message.
import { requireReplies } from './measure.js';

export interface Workload {
  readonly actors: number;
  /** Each message's actor, as a number below `actors`. */
  readonly keys: Uint32Array;
  readonly values: Float32Array;
}

/** The same messages on every run, spread uniformly over the actors. */
export function uniformWorkload(actors: number, rows: number): Workload {
  const keys = new Uint32Array(rows);
  const values = new Float32Array(rows);
  for (let row = 0; row < rows; row++) {
    keys[row] = scramble(2 * row) % actors;
    values[row] = scramble(2 * row + 1) / 2 ** 32;
  }
  return { actors, keys, values };
}

/** Actor `k` gets about 1 / (k + 1) times as many messages as actor 0, which of 2²⁰ actors gets one in twenty. */
export function zipfWorkload(actors: number, rows: number): Workload {
  const workload = uniformWorkload(actors, rows);
  return { ...workload, keys: workload.keys.map((_, row) => actors ** (scramble(2 * row) / 2 ** 32) - 1) };
}

/** Gives each actor a random-looking key of its own. */
export const random32BitKeys = (keys: Uint32Array): Uint32Array => keys.map(scramble);

export function random64BitKeys(keys: Uint32Array): BigUint64Array {
  const halves = new Uint32Array(2 * keys.length);
  keys.forEach((key, row) => {
    halves[2 * row] = scramble(key);
    halves[2 * row + 1] = scramble(~key);
  });
  return new BigUint64Array(halves.buffer);
}

/** A permutation of the 32-bit integers, since each step can be undone. */
export function scramble(n: number): number {
  n = Math.imul(n ^ (n >>> 16), 0x85ebca6b);
  n = Math.imul(n ^ (n >>> 13), 0xc2b2ae35);
  return (n ^ (n >>> 16)) >>> 0;
}

/** The `n`th of a series of random whole numbers below `count`. */
export const randomBelow = (count: number, n: number): number => Math.floor((scramble(n) / 2 ** 32) * count);

/** Gives a function that runs all the messages once more, and overwrites the replies that it gave before. */
export function typedArrayLoop({ actors, keys, values }: Workload): () => Float32Array {
  const state = new Float32Array(4 * actors);
  const replies = new Float32Array(keys.length);
  return () => observeAll(state, keys, values, replies);
}

export function observeAll(
  state: Float32Array,
  keys: Uint32Array,
  values: Float32Array,
  replies: Float32Array,
): Float32Array {
  for (let row = 0; row < keys.length; row++) {
    const at = keys[row] * 4;
    const delta = values[row] - state[at + 1];
    replies[row] = Math.abs(delta) / Math.sqrt(state[at + 2] + 1e-6);
    state[at]++;
    state[at + 1] += 0.05 * delta;
    state[at + 2] = 0.95 * (state[at + 2] + 0.05 * delta * delta);
    state[at + 3] = Math.max(state[at + 3], values[row]);
  }
  return replies;
}

/** The same arithmetic, a message at a time. */
export function observerOf(actors: number): (key: number, value: number) => number {
  const state = new Float32Array(4 * actors);
  return (key, value) => {
    const at = key * 4;
    const delta = value - state[at + 1];
    const score = Math.fround(Math.abs(delta) / Math.sqrt(state[at + 2] + 1e-6));
    state[at]++;
    state[at + 1] += 0.05 * delta;
    state[at + 2] = 0.95 * (state[at + 2] + 0.05 * delta * delta);
    state[at + 3] = Math.max(state[at + 3], value);
    return score;
  };
}

/** A check for one who runs the whole workload in each round. It compares bit for bit. */
export function checkerOf(who: string, workload: Workload, replies: () => ArrayLike<number>): () => void {
  const expected = typedArrayLoop(workload);
  return () => requireReplies(who, replies(), expected());
}

/** The same for a baseline in which a message only adds one to its actor's counter. */
export function countCheckerOf({ actors, keys }: Workload, replies: () => ArrayLike<number>): () => void {
  const counts = new Uint32Array(actors);
  const expected = () => keys.map((key) => ++counts[key]);
  return () => requireReplies('The baseline', replies(), expected());
}
