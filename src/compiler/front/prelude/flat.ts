// A collection whose entries lie end to end, written in the kernel language. It cannot change, and has no index.

import type { Shape } from '../../../schema/shape.js';
import type { View } from '../../../schema/value-types.js';
import { NOWHERE, type Backing, type EntryKey } from '../../backing.js';
import { assume, recordAt } from '../../intrinsics.js';

export function flatBacking(
  memory: View<number>,
  first: number,
  given: number,
  entry: Shape,
  stride: number,
  max: number,
): Backing {
  // The length may have come from a caller's bytes.
  const length = Math.min(given, max);
  const offsetOf = (position: number): number => first + assume(position, 0, max) * stride;
  return {
    memory,
    offsetOf,
    length: () => length,
    seek: (from) => (from < length ? from : NOWHERE),
    find(key, onStep) {
      for (let position = 0; position < length; position++) {
        onStep();
        if (recordAt<{ key: EntryKey }>(memory, offsetOf(position), entry).key === key) return position;
      }
      return NOWHERE;
    },
  };
}
