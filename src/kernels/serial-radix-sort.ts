// The same sort as `radix-sort.ts`, by one lane. On a CPU that is far less work, and need wake no other thread.

import { assume } from '../compiler/intrinsics.js';
import { LONG_WORDS, Routine } from '../device/routine.js';
import { u32, type Values } from '../schema/types.js';
import type { Group } from './prefix-sum.js';
import { digitOf, DIGITS, MAX_PASS_ITEMS, passesOf, sortInput, type Sort } from './radix-sort.js';

const parameters = { source: LONG_WORDS, target: LONG_WORDS, count: u32, shift: u32 };

function runPass({ source, target, count: given, shift }: Values<typeof parameters>): void {
  const [count, places] = [assume(given, 0, MAX_PASS_ITEMS), new Uint32Array(DIGITS)];
  for (let i = 0; i < count; i++) places[digitOf(source[i], shift)]++;
  for (let digit = 0, start = 0; digit < DIGITS; digit++) {
    const items = places[digit];
    places[digit] = start;
    start = (start + items) >>> 0;
  }
  for (let i = 0; i < count; i++) target[places[digitOf(source[i], shift)]++] = source[i];
}

const body = (group: Group, pass: Values<typeof parameters>): void => group.each(() => runPass(pass));
let routine: Routine | undefined;

export function launchSerialSort(launch: (routine: Routine, groups: number, values: object) => void, sort: Sort): void {
  routine ??= new Routine({ parameters, groupSize: 1, body });
  for (let pass = 0, source = sortInput(sort); pass < passesOf(sort); pass++) {
    const target = source === sort.scratch ? sort.target : sort.scratch;
    launch(routine, 1, { source, target, count: sort.count, shift: 8 * pass });
    source = target;
  }
}
