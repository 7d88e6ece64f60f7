import { array, f64, kernel, openDevice } from 'gpu-actors';
import { afterAll, expect } from 'vitest';

/** A device that stays open for the tests around the call. */
export function deviceFor(name) {
  let opening;
  afterAll(async () => (await opening)?.close());
  return () => (opening ??= openDevice(name));
}

const INPUTS = Float64Array.of(0, 1, 2, 3, 4, 5, 6, 7, 11, 20);

/** Runs functions from a number to a number as one kernel, and expects what each gives in Node. */
export async function expectAgreement(device, programs, options = {}) {
  const functions = Object.values(programs);
  const count = INPUTS.length;
  const all = kernel(
    { xs: array(f64), out: array(f64) },
    (i, { xs, out }) => (out[i] = functions[Math.floor(i / count)](xs[i % count])),
    options,
  );
  const out = new Float64Array(functions.length * count);
  await device.run(all, out.length, { xs: INPUTS, out });
  const results = (of) => Object.fromEntries(Object.keys(programs).map((name, k) => [name, [...of(k)]]));
  expect(results((k) => out.subarray(k * count, (k + 1) * count))).toEqual(
    results((k) => INPUTS.map((x) => functions[k](x))),
  );
}

export const rejection = (promise) =>
  promise.then(
    () => expect.unreachable('It was expected to fail.'),
    (error) => error,
  );
