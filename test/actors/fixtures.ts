import { afterAll, beforeAll, expect } from 'vitest';
import { actor, f64, startSilo, u32 } from 'gpu-actors';
import { clusterSize } from '../support/devices.js';

export { withCode } from '../support/cuda/fixtures.js';

export const Counter = actor('Counter', {
  key: u32,
  state: { total: f64 },
  messages: {
    add: { args: { amount: u32 }, returns: f64 },
    /** Adds one, after that many loop iterations. */
    toil: { args: { steps: u32 }, returns: f64 },
    read: { readonly: true, returns: f64 },
  },
});

export const counterHandlers = {
  add: ({ state }, { amount }) => (state.total += amount),
  toil({ state }, { steps }) {
    let noise = 1;
    for (let i = 0; i < steps; i++) noise = Math.imul(noise, 69069) | 1;
    return (state.total += noise & 1);
  },
  read: ({ state }) => state.total,
};
export const counters = Counter.implement(counterHandlers);

export const upTo = (count, make = (i) => i) => Array.from({ length: count }, (_, i) => make(i));

/** One silo for all the tests of a `describe`, which keep to keys of their own. */
export function shareSilo(options, receive, shards = clusterSize.shards) {
  let silo;
  beforeAll(async () => {
    const usual = clusterSize.shards;
    clusterSize.shards = shards;
    receive((silo = await startSilo(options).finally(() => (clusterSize.shards = usual))));
  });
  afterAll(() => silo?.stop());
}

export async function expectRejection(call, code, message = '') {
  const error = await call.then(
    (value) => expect.unreachable(`The call gave ${value} where ${code} was expected.`),
    (reason) => reason,
  );
  expect(error).toMatchObject({ name: 'GpuActorsError', code, message: expect.stringMatching(message) });
  return error;
}

/** Lists of lines, since a failure then shows the first that differs and not thousands. */
export function expectLines(actual, expected, what) {
  const at = expected.findIndex((line, i) => line !== actual[i]);
  expect(actual[at], `${what} ${at}`).toBe(expected[at]);
  expect(actual.length, what).toBe(expected.length);
}
