import { test } from 'vitest';
import { IS_FULL } from '../support/sizes.js';

/** Like `test.each`. An ordinary run reports the slow cases as skipped, with the reason, and a full one runs them. */
export const testEach = (cases, isSlow) => (name, body) =>
  test.for(cases)(name, (each, { skip }) => {
    skip(!IS_FULL && isSlow(each), 'slow on this device, so it needs GPU_ACTORS_TEST_FULL=1');
    return body(each);
  });
