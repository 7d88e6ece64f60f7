import { expect, test } from 'vitest';
import { array, f64, struct, u16, u32, u8 } from 'gpu-actors';
import { layoutOf } from '../../src/schema/layout.js';

const offsets = (type) => layoutOf(type).leaves.map((leaf) => [leaf.path.join('.'), leaf.offset, leaf.count]);

test('fields are packed widest first, and the size keeps every record aligned', () => {
  const type = struct({ flag: u8, total: f64, count: u32 });
  expect(offsets(type)).toEqual([
    ['flag', 12, 1],
    ['total', 0, 1],
    ['count', 8, 1],
  ]);
  expect(layoutOf(type)).toMatchObject({ bytes: 16, align: 8 });
});

test('an array of structs keeps each field together', () => {
  const type = struct({ levels: array(struct({ size: u16, orders: array(u32, 2) }), 3) });
  expect(offsets(type)).toEqual([
    ['levels.size', 24, 3],
    ['levels.orders', 0, 6],
  ]);
  expect(layoutOf(type).bytes).toBe(32);
});
