import { describe, expect, test } from 'vitest';
import { STORAGE } from '../../../../src/schema/storage.js';
import {
  at,
  atomic,
  barrier,
  block,
  compile,
  immediate,
  int,
  jump,
  kernel,
  load,
  loop,
  op,
  phase,
  register,
  run,
  start,
  store,
  when,
} from './kernels.js';

const long = (value) => immediate('i64', value);
const [x, y, lane, offset] = Array.from({ length: 4 }, () => register('i32'));
const [wide, flag] = [register('i64'), register('bool')];

describe('memory', () => {
  const PATTERN = Uint8Array.from({ length: 16 }, (_, index) => 0xc1 + index);
  const typeOf = (storage) => (storage[0] === 'f' ? storage : STORAGE[storage].bytes === 8 ? 'i64' : 'i32');

  test.each(Object.keys(STORAGE))('%s passes through every space and touches no other byte', (storage) => {
    const { bytes, column } = STORAGE[storage];
    const type = typeOf(storage);
    const value = register(type);
    const through = (space, visibility) => [
      store(at(space, storage, offset, 8), value, visibility),
      load(value, at(space, storage, wide, 8), visibility),
    ];
    const strong = storage[0] === 'f' ? [] : ['device', 'host', 'ordered'];
    const body = phase(
      op('move', offset, int(8)),
      op('move', wide, long(8n)),
      load(value, at('constant', storage, offset)),
      ...through('local', 'plain'),
      ...['plain', ...strong].flatMap((visibility) => [...through('shared', visibility), ...through(0, visibility)]),
      store(at(0, type), value),
    );
    const { buffer } = run(kernel([body], { constants: PATTERN, sharedBytes: 24, localBytes: 24 }), [
      new Uint8Array(32),
    ]);
    expect([...new Uint8Array(buffer, 16)]).toEqual([...PATTERN.subarray(8, 8 + bytes), ...Array(16 - bytes).fill(0)]);
    const extended = bytes < 4 ? Int32Array : column;
    expect(new extended(buffer)[0]).toBe(new column(PATTERN.buffer, 8)[0]);
  });

  test('a narrow store keeps the low bits', () => {
    const body = phase(op('move', x, int(0x12345678)), store(at(0, 'u8'), x), store(at(0, 'i16', int(2)), int(-70000)));
    expect([...run(kernel([body]), [new Uint8Array(4)])]).toEqual([0x78, 0, 0x90, 0xee]);
  });

  test('an i32 offset is unsigned, and a displacement may pass 32 bits', () => {
    const body = phase(
      op('move', x, int(-4)),
      store(at(1, 'i32', x, 4), int(1)),
      store(at(1, 'i32', int(-4), 8), int(2)),
      store(at(1, 'i32', long(8n), 2 ** 32), int(3)),
    );
    const words = new Int32Array(3);
    const address = run(kernel([{ kind: 'parameter', out: wide, index: 0 }, phase(store(at(0, 'i64'), wide))]), [
      new BigInt64Array(1),
    ])[0];
    run(kernel([body], { parameters: ['pointer', 'pointer'] }), [words, address - 2n ** 32n]);
    expect([...words]).toEqual([1, 2, 3]);
  });

  test('constants may pass 64 KiB, end inside a word and be a view', () => {
    const constants = Uint8Array.from({ length: 70_004 }, (_, index) => index % 251).subarray(1);
    const body = phase(op('lane', lane), load(x, at('constant', 'u8', lane, 70_000)), store(at(0, 'u8', lane), x));
    expect(run(kernel([body], { constants, groupSize: 3 }), [new Uint8Array(3)])).toEqual(constants.slice(70_000));
  });

  test('code that never runs may name an empty space or divide by zero', () => {
    const dead = ['shared', 'local', 'constant'].flatMap((space) => [load(y, at(space, 'i32')), op('add', x, x, y)]);
    const body = phase(
      load(x, at(0, 'i32')),
      op('ne', flag, x, int(7)),
      when(flag, [...dead, op('divS', x, x, int(0)), op('remU', x, x, int(0))]),
      store(at(0, 'i32', int(4)), x),
    );
    expect([...run(kernel([body]), [Int32Array.of(7, 0)])]).toEqual([7, 7]);
  });
});

describe.each([
  ['i32', Int32Array, Number, 0n],
  ['u64', BigInt64Array, BigInt, 2n ** 32n],
])('atomics on %s', (storage, Words, valueOf, high) => {
  const type = storage.replace('u', 'i');
  test.each([0, 'shared'])('in space %s', (space) => {
    const steps = [
      ['add', [13n], 12n + high],
      ['and', [10n + high], 8n + high],
      ['or', [3n], 11n + high],
      ['xor', [6n], 13n + high],
      ['compareExchange', [high ? 13n : 12n, 1n], 13n + high],
      ['compareExchange', [13n + high, -2n], -2n],
      ['exchange', [5n], 5n],
    ];
    const value = register(type);
    const cell = at(space, storage);
    const result = (index) => at(1, storage, int(index * Words.BYTES_PER_ELEMENT));
    const body = steps.flatMap(([name, args], index) => {
      const [first, ...rest] = args.map((arg) => immediate(type, valueOf(arg)));
      const visibility = ['device', 'host', 'ordered', 'plain'][index % 4];
      return [
        op('move', value, first),
        atomic(name, value, cell, [value, ...rest], visibility),
        store(result(index), value),
      ];
    });
    const initial = store(cell, immediate(type, valueOf(high - 1n)));
    const results = new Words(steps.length + 1);
    const whole = phase(initial, ...body, load(value, cell), store(result(steps.length), value));
    run(kernel([whole], { parameters: ['pointer', 'pointer'], sharedBytes: 8 }), [new Words(1), results]);
    expect([...results]).toEqual([high - 1n, ...steps.map((step) => step[2])].map(valueOf));
  });
});

test.each([
  ['plain', 'ld st atom.relaxed.gpu'],
  ['device', 'ld.relaxed.gpu st.relaxed.gpu atom.relaxed.gpu'],
  ['host', 'ld.relaxed.sys st.relaxed.sys atom.relaxed.sys'],
  ['ordered', 'fence.sc.gpu ld.acquire.gpu fence.sc.gpu st.relaxed.gpu fence.sc.gpu atom.acquire.gpu'],
])('%s accesses carry their ordering and scope', (visibility, expected) => {
  const cell = at(0, 'i32');
  const body = phase(load(x, cell, visibility), store(cell, x, visibility), atomic('add', x, cell, [x], visibility));
  expect(
    compile(kernel([body]))
      .match(/fence[^;]*|\b(ld|st|atom)\S*(?=\.global)/g)
      .join(' '),
  ).toBe(expected);
});

test('scalar parameters sit in the low half of their words', () => {
  const types = ['i32', 'i64', 'f32', 'f64'];
  const body = types.flatMap((type, index) => {
    const out = register(type);
    return [{ kind: 'parameter', out, index: index + 1 }, phase(store(at(0, type, int(8 * index)), out))];
  });
  const word = 0x1122334455667788n;
  const results = run(kernel(body, { parameters: ['pointer', ...types] }), [
    new BigInt64Array(4),
    word,
    word,
    word,
    word,
  ]);
  expect([...results]).toEqual([0x55667788n, word, 0x55667788n, word]);
});

test('each lane knows its place and the time', () => {
  const body = phase(
    op('group', x),
    op('mul', x, x, int(3)),
    op('lane', lane),
    op('add', x, x, lane),
    op('shl', offset, x, int(4)),
    store(at(0, 'i32', offset), x),
    op('groups', y),
    store(at(0, 'i32', offset, 4), y),
    op('clock', wide),
    store(at(0, 'i64', offset, 8), wide),
  );
  const words = run(kernel([body], { groupSize: 3 }), [new Int32Array(60)], { groups: 5, clock: () => 2 ** 33 + 9 });
  expect([...words]).toEqual(Array.from({ length: 15 }, (_, index) => [index, 5, 9, 2]).flat());
});

test('loops, blocks and branches count Collatz steps', () => {
  const step = [op('mul', x, x, int(3)), op('add', x, x, int(1))];
  const body = phase(
    op('lane', lane),
    op('add', x, lane, int(1)),
    when(immediate('bool', false), [op('move', y, int(100))], [op('move', y, int(0))]),
    block(
      1,
      loop(
        2,
        op('eq', flag, x, int(1)),
        when(flag, [jump(1)], [op('add', y, y, int(1))]),
        op('and', offset, x, int(1)),
        op('ne', flag, offset, int(0)),
        when(flag, step, [op('shrU', x, x, int(1))]),
        when(flag, [], [jump(2)]),
        when(immediate('bool', true), [jump(2)]),
      ),
    ),
    loop(3, store(at(0, 'u8', lane), y)),
  );
  expect([...run(kernel([body], { groupSize: 9 }), [new Uint8Array(9)])]).toEqual([0, 1, 7, 2, 5, 8, 16, 3, 19]);
});

test('functions take and give every type, call earlier ones and leave their arguments alone', () => {
  const values = { bool: true, i32: -5, i64: -(2n ** 40n), f32: 1.5, f64: 0.1 };
  const types = Object.keys(values);
  const pickers = types.map((_, index) => {
    const parameters = types.map(register);
    return { parameters, result: parameters[index], body: [] };
  });
  const call = (out, callee, ...args) => ({ kind: 'call', out, callee, args });
  const table = { parameters: [], result: x, body: [block(1, load(x, at('constant', 'u8', int(1))), jump(1))] };
  const addTable = { parameters: [x], result: x, body: [block(1, call(y, 5), op('add', x, x, y))] };

  const args = types.map((type) => immediate(type, values[type]));
  const outs = types.map(register);
  const body = phase(
    ...outs.map((out, index) => call(out, index, ...args)),
    ...outs.slice(1).map((out, index) => store(at(0, out.type, int(8 * index)), out)),
    op('move', x, int(1)),
    call(y, 6, x),
    call(y, 6, y),
    when(outs[0], [store(at(0, 'i32', int(32)), x), store(at(0, 'i32', int(36)), y)]),
  );
  const options = { functions: [...pickers, table, addTable], constants: Uint8Array.of(0, 20) };
  const view = new DataView(run(kernel([body], options), [new Uint8Array(40)]).buffer);
  const read = ['Int32', 'BigInt64', 'Float32', 'Float64'].map((name, index) => view[`get${name}`](8 * index, true));
  expect(read).toEqual(Object.values(values).slice(1));
  expect([view.getInt32(32, true), view.getInt32(36, true)]).toEqual([1, 41]);
});

test('a barrier makes shared writes visible to the group', () => {
  const body = [
    phase(op('lane', lane), store(at('shared', 'u8', lane), lane)),
    barrier,
    phase(op('lane', lane), op('sub', y, int(255), lane), load(x, at('shared', 'u8', y)), store(at(0, 'u8', lane), x)),
  ];
  const bytes = run(kernel(body, { groupSize: 256, sharedBytes: 256 }), [new Uint8Array(256)], { groups: 5 });
  expect([...bytes]).toEqual(Array.from({ length: 256 }, (_, index) => 255 - index));
});

test('one lane may spin on host memory while the others wait at the barrier', () => {
  const spin = loop(1, load(x, at(0, 'i32'), 'host'), op('eq', flag, x, int(0)), when(flag, [jump(1)]));
  const body = [
    phase(op('lane', lane), op('eq', flag, lane, int(0)), when(flag, [spin, store(at('shared', 'i32'), x)])),
    barrier,
    phase(load(y, at('shared', 'i32')), atomic('add', y, at(0, 'i32', int(4)), [y])),
  ];
  const words = new Int32Array(2);
  const launch = start(compile(kernel(body, { groupSize: 64, sharedBytes: 4 })), [words]);
  for (let turn = 0; turn < 2000; turn++) expect(launch.step(1 + (turn % 7))).toBe(false);
  expect(words[1]).toBe(0);
  words[0] = 3;
  expect(launch.step(10_000)).toBe(true);
  expect(words[1]).toBe(3 * 64);
});
