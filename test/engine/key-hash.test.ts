import { expect, onTestFinished, test } from 'vitest';
import { array, u32 } from 'gpu-actors';
import { openCpu } from '../../src/device/cpu/backend.js';
import { pointerTo, WORDS } from '../../src/device/routine.js';
import { groupsFor, itemRoutine } from '../../src/engine/code/item-kernel.js';
import { hashOf, scale } from '../../src/engine/code/key-table.js';
import { EMPTY_WORD } from '../../src/engine/code/slot.js';
import { wordsOf } from '../../src/schema/text.js';

const KEYS = 4096;
const digits = (n) => String(n).padStart(4, '0');

test.each([
  ['a number', 2, (n) => `${n}`],
  ['a number and much padding', 64, (n) => `${n}`],
  ['a long prefix', 9, (n) => 'x'.repeat(32) + digits(n)],
  ['two words that trade places', 4, (n) => digits(n & 63) + digits(n >> 6)],
  ['two pairs of words that trade places', 4, (n) => `${digits(n & 63)}----${digits(n >> 6)}----`],
])('text keys with %s spread over a table as random ones would', (_, length, keyOf) => {
  const backend = openCpu({ threads: 1 });
  onTestFinished(() => backend.close());
  const [keys, hashes] = [length, 1].map((words) => {
    const { buffer, byteOffset } = backend.allocateHost(4 * KEYS * words).bytes;
    return new Uint32Array(buffer, byteOffset, KEYS * words);
  });
  keys.fill(EMPTY_WORD);
  for (let n = 0; n < KEYS; n++) keys.set(wordsOf(keyOf(n)), n * length);
  const routine = itemRoutine({ keys: pointerTo(array(u32, length)), hashes: WORDS, salt: u32 }, (n, given) => {
    given.hashes[n] = hashOf(Array.from(given.keys[n]), given.salt);
  });
  for (const salt of [0, 1, 0x8000_0000, 0x3c6e_f372]) {
    const args = routine.arguments({ keys: keys.byteOffset, hashes: hashes.byteOffset, salt, count: KEYS });
    backend.runHere(routine.programOn(backend), groupsFor(KEYS), args);
    expect(new Set(hashes).size).toBeGreaterThan(KEYS - 3);
    // Random keys have 1 - 1/e of the slots as their homes.
    expect(new Set(hashes.map((hash) => scale(hash, KEYS))).size / KEYS).toBeGreaterThan(0.61);
  }
});
