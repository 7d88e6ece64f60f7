import { describe, expect, test } from 'vitest';
import { STORAGE } from '../../../../src/schema/storage.js';
import { at, atomic, block, f64, forEachLane, i32, i64, jump, kernel, load, op, parameter } from './build.js';
import { phase, register, repeat, store, when } from './build.js';
import { cpu, disassemble, run } from './run.js';

const typeOf = (storage) => ({ i64: 'i64', u64: 'i64', f32: 'f32', f64: 'f64' })[storage] ?? 'i32';
const PATTERN = Uint8Array.from({ length: 32 }, (_, index) => 0x81 + index);

describe.each(Object.keys(STORAGE))('%s in memory', (storage) => {
  const { bytes, column } = STORAGE[storage];
  const type = typeOf(storage);
  const visibilities = type.startsWith('f') ? ['plain'] : ['plain', 'device', 'host', 'ordered'];

  test.each(visibilities)('a %s load extends it, and a store touches only its bytes', (visibility) => {
    const [value, narrow, wide] = [register(type), register('i32'), register('i64')];
    const body = phase(
      op(narrow, 'move', i32(8)),
      op(wide, 'move', i64(16n)),
      load(value, at(1, storage, narrow, 8), visibility),
      store(at(0, type), value),
      store(at('shared', storage, wide), value, visibility),
      load(value, at('shared', storage, i64(8n), 8), visibility),
      store(at(2, storage, wide, 8), value, visibility),
    );
    const [extended, copy] = [new STORAGE[type].column(1), new Uint8Array(40)];
    run(kernel(['pointer', 'pointer', 'pointer'], [body], { sharedBytes: 32 }), [extended, PATTERN.slice(), copy]);

    expect(extended).toEqual(STORAGE[type].column.of(new column(PATTERN.buffer, 16, 1)[0]));
    expect([...copy]).toEqual([
      ...Array(24).fill(0),
      ...PATTERN.subarray(16, 16 + bytes),
      ...Array(16 - bytes).fill(0),
    ]);
  });
});

describe.each([
  ['i32', 0],
  ['i32', 'shared'],
  ['i64', 0],
  ['i64', 'shared'],
])('an atomic on %s in space %s', (type, space) => {
  const { bytes, column } = STORAGE[type];
  const widen = (value) => (type === 'i64' ? BigInt(value) * 0x1_0000_0001n : value);

  test.each([
    ['add', [0x7fff_fffa]],
    ['and', [10]],
    ['or', [10]],
    ['xor', [10]],
    ['exchange', [10]],
    ['compareExchange', [12, 10]],
    ['compareExchange', [13, 10]],
  ])('%s %j does as Atomics does', (name, operands) => {
    const args = operands.map(() => register(type));
    const now = register(type);
    const body = phase(
      args.map((arg, index) => op(arg, 'move', { type, value: widen(operands[index]) })),
      store(at(space, type), { type, value: widen(12) }),
      atomic(args[0], name, at(space, type), ...args),
      load(now, at(space, type)),
      store(at(0, type), now),
      store(at(0, type, i32(bytes)), args[0]),
    );
    const expected = column.of(widen(12), widen(0));
    expected[1] = Atomics[name](expected, 0, ...operands.map(widen));
    expect(run(kernel(['pointer'], [body], { sharedBytes: 8 }), [new column(2)])).toEqual(expected);
  });
});

test('accesses that other threads see are atomic instructions', () => {
  const value = register('i32');
  const copy = (visibility) =>
    disassemble(
      kernel(['pointer'], [phase(load(value, at(0, 'i32'), visibility), store(at(0, 'i32'), value, visibility))]),
    );
  expect(copy('plain')).not.toContain('atomic');
  for (const visibility of ['device', 'host', 'ordered'])
    expect(copy(visibility)).toMatch(/atomic\.load[^]*atomic\.store/);
});

test('the local, shared and constant spaces are apart', () => {
  const spaces = ['local', 'shared', 'constant'];
  const value = register('i32');
  const body = phase(
    store(at('local', 'i32', i32(16)), i32(1)),
    repeat(i32(5), (index) => [op(value, 'shl', index, i32(2)), store(at('shared', 'i32', value), i32(2))]),
    ...spaces.map((space, index) => [
      load(value, at(space, 'i32', i32(16))),
      store(at(0, 'i32', i32(index * 4)), value),
    ]),
  );
  const sizes = { localBytes: 20, sharedBytes: 20, constants: new Uint8Array(Int32Array.of(0, 0, 0, 0, 3).buffer) };
  expect([...run(kernel(['pointer'], [body], sizes), [new Int32Array(3)])]).toEqual([1, 2, 3]);
});

test('functions take arguments, read constants and call earlier functions', () => {
  const [offset, entry, unused, x, scale, result, out] = ['i32', 'f64', 'bool', 'f64', 'f64', 'f64', 'f64'].map(
    register,
  );
  const call = (out, callee, ...args) => ({ kind: 'call', out, callee, args });
  const functions = [
    { parameters: [offset], result: entry, body: [load(entry, at('constant', 'f64', offset))] },
    { parameters: [unused, x], result, body: [call(scale, 0, i32(8)), op(result, 'mul', x, scale)] },
    { parameters: [x, scale], result: x, body: [op(result, 'add', scale, scale)] },
  ];
  const body = phase(
    call(out, 1, { type: 'bool', value: true }, f64(3)),
    call(out, 2, out, f64(9)),
    store(at(0, 'f64'), out),
  );
  const constants = new Uint8Array(Float64Array.of(1, 2.5).buffer);
  expect(run(kernel(['pointer'], [body], { functions, constants }), [new Float64Array(1)])[0]).toBe(7.5);
});

test('jumps leave blocks and restart loops through any nesting', () => {
  const [total, odd, skip, stop] = ['i32', 'i32', 'bool', 'bool'].map(register);
  const body = phase(
    op(total, 'move', i32(0)),
    block((exit) =>
      repeat(i32(100), (index) => [
        block((next) => [
          op(odd, 'and', index, i32(1)),
          op(skip, 'eq', odd, i32(0)),
          op(stop, 'eq', index, i32(9)),
          when(skip, [jump(next)], [when(stop, [op(total, 'mul', total, i32(10)), jump(exit)])]),
          op(total, 'add', total, index),
        ]),
      ]),
    ),
    store(at(0, 'i32'), total),
  );
  expect(run(kernel(['pointer'], [body]), [new Int32Array(1)])[0]).toBe((1 + 3 + 5 + 7) * 10);
});

test.each([0, 1, 2, 3, 7, 8, 1000])('each lane of %i groups runs once', (groups) => {
  const [seen, count] = [register('i32'), register('i32')];
  const body = (_, offset) => [
    load(seen, at(0, 'i32', offset)),
    op(count, 'groups'),
    op(seen, 'add', seen, count),
    store(at(0, 'i32', offset), seen),
  ];
  const words = run(forEachLane(['pointer'], body, { groupSize: 3 }), [new Int32Array(groups * 3 + 3)], groups);
  expect([...words]).toEqual([...Array(groups * 3).fill(groups), 0, 0, 0]);
});

test('each lane starts from the value that a register had before the phase', () => {
  const [value, lane, offset] = ['i32', 'i32', 'i32'].map(register);
  const body = [
    parameter(value, 1),
    phase(
      op(lane, 'lane'),
      op(value, 'add', value, lane),
      op(offset, 'shl', lane, i32(2)),
      store(at(0, 'i32', offset), value),
    ),
  ];
  const words = run(kernel(['pointer', 'i32'], body, { groupSize: 4 }), [new Int32Array(4), 10]);
  expect([...words]).toEqual([10, 11, 12, 13]);
});

test('pointers, offsets and displacements work above 2 GiB', () => {
  const FAR = 3 * 2 ** 30;
  const memory = cpu.allocate(FAR + 64);
  const [narrow, wide, old] = ['i32', 'i64', 'i32'].map(register);
  const body = phase(
    op(narrow, 'move', i32(FAR | 0)),
    op(wide, 'move', i64(BigInt(FAR))),
    store(at(0, 'i32', narrow), i32(1)),
    store(at(0, 'i32', wide, 4), i32(2)),
    store(at(0, 'i32', i32(FAR | 0), 8), i32(3)),
    store(at(0, 'i32', i32(12), FAR), i32(4)),
    atomic(old, 'add', at(1, 'i32', i32(16)), i32(5)),
  );
  run(kernel(['pointer', 'pointer'], [body]), [memory.address, memory.address + FAR]);
  expect([...new Int32Array(cpu.view(memory.address + FAR, 20).slice().buffer)]).toEqual([1, 2, 3, 4, 5]);
});
