import { test } from 'vitest';
import { usualCases } from '../support/sizes.js';

/** Like `test.each`. An ordinary run reports the slow cases as left out, and a full one runs them. */
export const testEach = (cases, isSlow) => (name, body) =>
  test.for(usualCases(cases, (each) => !isSlow(each)))(name, (each) => body(each));
