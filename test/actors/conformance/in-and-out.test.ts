import { actor, array, bool, f32, f64, i16, struct, text, u32, u64, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DEVICES } from '../../support/devices.js';
import { expectRejection, shareSilo, upTo } from '../fixtures.js';

const Shelf = actor('Shelf', {
  key: text(9),
  state: { stock: u32, id: u64, label: text(5), sizes: array(f32, 2), place: struct({ x: f64, isHigh: bool }) },
  tables: { least: array(u32) },
  messages: { add: { returns: u32 } },
});
const shelves = Shelf.implement({ add: ({ state }) => ++state.stock }, { init: ({ state }) => void (state.id = 77n) });

const Lease = actor('Lease', {
  key: i16,
  state: { rings: u8 },
  timers: ['bell'],
  ttlMs: 100,
  messages: { arm: {} },
});
const leases = Lease.implement({
  arm: ({ timers, now }) => timers.bell.set(now + 70),
  bell: ({ state }) => void state.rings++,
});

const EMPTY = { stock: 0, id: 0n, label: '', sizes: new Float32Array(2), place: { x: 0, isHigh: false } };

describe.each(DEVICES)('on %s', (device) => {
  let silo;
  shareSilo({ actors: [shelves, leases], device, clock: 'manual' }, (started) => (silo = started));

  test('load overwrites whole actors with no handler, and peek reads them, in order with calls', async () => {
    const state = {
      stock: Uint32Array.of(1, 2, 3),
      id: [4n, 5n, 2n ** 64n - 1n],
      label: ['a', 'b', 'zoë'],
      sizes: Float32Array.of(1, 2, 3, 4, 5, 6),
      place: { x: [1, NaN, -0], isHigh: [false, false, true] },
    };
    const seen = await Promise.all([
      silo.peek(Shelf, 'one'),
      silo.count(Shelf),
      silo.load(Shelf, { keys: ['one', '', 'one'], state }),
      silo.get(Shelf, 'one').add(),
      silo.peek(Shelf, 'one'),
      silo.peek(Shelf, ''),
      silo.load(Shelf, { keys: ['one', 'two'], state: { stock: 9 } }),
      silo.peek(Shelf, 'one'),
      silo.peek(Shelf, 'two'),
    ]);
    expect(seen).toEqual([
      ...[undefined, 0, undefined, 4],
      { stock: 4, id: 2n ** 64n - 1n, label: 'zoë', sizes: Float32Array.of(5, 6), place: { x: -0, isHigh: true } },
      { stock: 2, id: 5n, label: 'b', sizes: Float32Array.of(3, 4), place: { x: NaN, isHigh: false } },
      undefined,
      { ...EMPTY, stock: 9 },
      { ...EMPTY, stock: 9 },
    ]);
  });

  test('pages of a scan cover every actor once, in order of code point, and load back as they are', async () => {
    await silo.load(Shelf, {
      keys: ['\u{1f600}', '\uffff', 'onea', 'oneabcdef', 'o'],
      state: { id: [1n, 2n, 3n, 4n, 5n] },
    });
    const whole = await silo.scan(Shelf);
    await silo.load(Shelf, { keys: whole.keys, state: {} });
    await silo.load(Shelf, whole);
    expect(await silo.scan(Shelf)).toEqual(whole);
    const keys = [];
    for (let page; (page = await silo.scan(Shelf, undefined, { after: keys.at(-1), limit: 3 })).keys.length > 0;)
      keys.push(...page.keys);
    expect(keys).toEqual(whole.keys);
    expect(keys.slice(-2)).toEqual(['\uffff', '\u{1f600}']);
  });

  test('a query reads the tables as they are at its turn', async () => {
    await silo.load(Shelf, { keys: ['x1', 'x2', 'x3'], state: { stock: [100, 200, 300] } });
    const isFull = ({ state, tables: { least } }) => state.stock >= least[least.length - 1];
    const counts = await Promise.all([
      silo.setTables(Shelf, { least: Uint32Array.of(100) }),
      silo.count(Shelf, isFull),
      silo.setTables(Shelf, { least: Uint32Array.of(0, 200) }),
      silo.count(Shelf, isFull),
      silo.patchTable(Shelf, 'least', [1], Uint32Array.of(300)),
      silo.count(Shelf, isFull),
    ]);
    expect(counts.filter(Number.isInteger)).toEqual([3, 2, 1]);
    expect((await silo.scan(Shelf, isFull, { after: 'x' })).keys).toEqual(['x3']);
  });

  test('load clears timers, and expiry counts from it', async () => {
    await silo.many(Lease, [-1, 0]).arm();
    await silo.advance(50);
    await silo.load(Lease, { keys: [-2, -1], state: { rings: 5 } });
    await silo.advance(149);
    expect(await silo.scan(Lease, undefined, { after: -2 })).toEqual({
      keys: Int16Array.of(-1, 0),
      state: { rings: Uint8Array.of(5, 1) },
    });
    await silo.advance(150);
    expect(await Promise.all(upTo(3, (i) => silo.peek(Lease, -i)))).toEqual([{ rings: 1 }, undefined, undefined]);
  });

  test('a load that is made again with its idempotency key does not undo later calls', async () => {
    const load = () => silo.load(Shelf, { keys: ['again'], state: { stock: [1] } }, { idempotencyKey: 'first' });
    await Promise.all([load(), silo.get(Shelf, 'again').add(), load()]);
    expect(await silo.peek(Shelf, 'again')).toMatchObject({ stock: 2 });
  });

  test('bad input is refused, and loads nothing', async () => {
    const keys = ['new', 'newer'];
    for (const [call, problem] of [
      [() => silo.load(Shelf), /Pass \{ keys, state \}/],
      [() => silo.load(Shelf, { keys }), /state is undefined/],
      [() => silo.load(Shelf, { keys, state: [EMPTY, EMPTY] }), /a column for each field/],
      [() => silo.load(Shelf, { keys, state: { stok: [1, 2] } }), /no field 'stok'/],
      [() => silo.load(Shelf, { keys, state: { stock: [1, -1] } }), /load\(Shelf\): state\.stock\[1\] is -1/],
      [() => silo.load(Shelf, { keys, state: { stock: new Uint32Array(3) } }), /state\.stock has 3 rows/],
      [() => silo.load(Shelf, { keys: ['new', 7], state: {} }), /keys\[1\] is 7/],
      [() => silo.peek(Shelf, 7), /peek\(Shelf\): the key is 7/],
      [() => silo.scan(Shelf, undefined, { after: 7 }), /scan\(Shelf\): after is 7/],
    ])
      await expectRejection(call(), 'INVALID_ARGUMENT', problem);
    expect(await silo.peek(Shelf, 'new')).toBeUndefined();
  });

  test('a silo with no storage folder has nothing to back up', async () => {
    await expectRejection(silo.backup('unused'), 'UNSUPPORTED', /with scan\(\)|its streams/);
  });
});
