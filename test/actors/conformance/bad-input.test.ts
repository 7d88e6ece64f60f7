import { actor, array, dense, f32, f64, Grain, startSilo, struct, u32, u64, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { DEVICES, localTest } from '../../support/devices.js';
import { start } from '../../support/silo.js';
import { Counter, counters, expectRejection, shareSilo, withCode } from '../fixtures.js';

const Pair = struct({ a: u32, b: u32 });
const Till = actor('Till', {
  key: dense(4),
  state: { turns: u32 },
  messages: {
    ring: { args: { count: u8, price: f32 }, returns: u32 },
    weigh: { args: { weights: array(f32, 2), id: u64 }, returns: Pair },
    open: {},
    photograph: { returns: array(f64, 2 ** 17) },
    turns: { readonly: true, returns: u32 },
  },
});
const tills = Till.implement({
  ring: ({ state }) => ++state.turns,
  weigh: ({ state }) => ({ a: ++state.turns, b: 0 }),
  open: ({ state }) => void state.turns++,
  photograph() {
    throw new Error('no film');
  },
  turns: ({ state }) => state.turns,
});

const KEYS = Uint32Array.of(0, 1, 2, 3);
const SALE = { count: 1, price: 2 };
const LOAD = { weights: [1, 2], id: 1n };
const shared = new Uint32Array(4);

const REFUSED = [
  ['a key out of range', (silo) => silo.get(Till, 4).open(), /Till\.open: the key is 4.* from 0 to 3/],
  ['a negative key', (silo) => silo.get(Till, -1).open(), /the key is -1/],
  ['a fractional key', (silo) => silo.get(Till, 0.5).open(), /the key is 0\.5/],
  ['a key that is text', (silo) => silo.get(Till, '1').open(), /the key is .1./],
  ['no key', (silo) => silo.get(Till).open(), /the key is missing/],
  ['a misspelt option', (silo) => silo.get(Till, 0, { timeout: 5 }).open(), /no option 'timeout'.*timeoutMs/],
  ['options after the arguments', (silo) => silo.get(Till, 0).ring(SALE, { timeoutMs: 5 }), /Give options to get/],
  ['`into` with all', (silo) => silo.all(Till).ring(SALE, { into: shared }), /only with many/],
  ['`into` as an argument', (silo) => silo.many(Till, KEYS).turns({ into: shared }), /pass { into } second/],
  ['no arguments', (silo) => silo.get(Till, 0).ring(), /args is missing.*count, price/],
  ['a missing argument', (silo) => silo.get(Till, 0).ring({ count: 1 }), /args\.price is missing/],
  [
    'an argument out of range',
    (silo) => silo.get(Till, 0).ring({ ...SALE, count: 256 }),
    /args\.count is 256.*0 to 255/,
  ],
  ['a number for a bigint', (silo) => silo.get(Till, 0).weigh({ ...LOAD, id: 1 }), /args\.id is 1.*bigint/],
  ['a short array', (silo) => silo.get(Till, 0).weigh({ ...LOAD, weights: [1] }), /args\.weights.*2 elements/],
  ['a negative timeout', (silo) => silo.get(Till, 0, { timeoutMs: -1 }).open(), /timeoutMs is -1/],
  ['a controller for a signal', (silo) => silo.get(Till, 0, { signal: new AbortController() }).open(), /AbortSignal/],
  ['a lookalike for a signal', (silo) => silo.get(Till, 0, { signal: { aborted: false } }).open(), /AbortSignal/],
  ['a number for options', (silo) => silo.many(Till, KEYS, 5).open(), /options are 5/],

  ['keys in a set', (silo) => silo.many(Till, new Set([0, 1])).open(), /keys is .*Uint32Array\.from/],
  ['a wrong key in a plain array', (silo) => silo.many(Till, [0, '1']).open(), /keys\[1\] is .1./],
  [
    'a plain value that would wrap',
    (silo) => silo.many(Till, [0, 1]).ring({ ...SALE, count: [1, 256] }),
    /args\.count\[1\] is 256/,
  ],
  [
    'a row that lacks a field',
    (silo) => silo.many(Till, [0, 1]).ring([SALE, { count: 1 }]),
    /args\[1\]\.price is missing/,
  ],
  ['a row that is null', (silo) => silo.many(Till, [0, 1]).ring([null, SALE]), /args\[0\] is null/],
  ['too few rows', (silo) => silo.many(Till, KEYS).weigh([LOAD]), /args has 1 rows, but there are 4 keys/],
  ['too few arrays', (silo) => silo.many(Till, KEYS).weigh({ ...LOAD, weights: [[1, 2]] }), /args\.weights has 1 rows/],
  [
    'a short array in a row',
    (silo) => silo.many(Till, [0, 1]).weigh({ ...LOAD, weights: [[1, 2], [3]] }),
    /args\.weights\[1\] is .*2 elements/,
  ],
  ['keys of another type', (silo) => silo.many(Till, Int32Array.of(0)).open(), /keys is Int32Array.*Uint32Array/],
  ['a last key out of range', (silo) => silo.many(Till, Uint32Array.of(0, 1, 4)).open(), /keys\[2\] is 4/],
  [
    'a key out of range on the device',
    async (silo) => silo.many(Till, await silo.device.upload(Uint32Array.of(0, 9))).open(),
    /keys\[1\] is 9/,
  ],
  [
    'a device array of another type',
    async (silo) => silo.many(Till, await silo.device.allocate(f32, 4)).open(),
    /keys holds 4 × f32/,
  ],
  [
    'unequal columns',
    (silo) => silo.many(Till, KEYS).ring({ ...SALE, count: new Uint8Array(3) }),
    /args\.count has 3 rows, but there are 4 keys/,
  ],
  [
    'a column of another type',
    (silo) => silo.many(Till, KEYS).ring({ ...SALE, price: new Float64Array(4) }),
    /args\.price is Float64Array.*Float32Array/,
  ],
  [
    'a ragged column of arrays',
    (silo) => silo.many(Till, KEYS).weigh({ ...LOAD, weights: new Float32Array(7) }),
    /args\.weights has 7 elements/,
  ],
  ['no columns', (silo) => silo.many(Till, KEYS).ring(), /args is missing/],
  ['a missing column', (silo) => silo.many(Till, KEYS).ring({ count: 1 }), /args\.price is missing/],
  ['one value out of range', (silo) => silo.many(Till, KEYS).ring({ ...SALE, count: -1 }), /args\.count is -1/],
  ['a short `into`', (silo) => silo.many(Till, KEYS).ring(SALE, { into: new Uint32Array(3) }), /into has 3 rows/],
  [
    'an `into` of another type',
    (silo) => silo.many(Till, KEYS).ring(SALE, { into: new Int32Array(4) }),
    /into is Int32Array/,
  ],
  ['a bare column for `into`', (silo) => silo.many(Till, KEYS).ring(SALE, new Uint32Array(4)), /\{ into: column \}/],
  ['an `into` with no reply', (silo) => silo.many(Till, KEYS).open(undefined, { into: shared }), /has no reply/],
  [
    'an `into` whose fields overlap',
    (silo) => silo.many(Till, KEYS).weigh(LOAD, { into: { a: shared, b: shared } }),
    /share memory/,
  ],
  ['an implementation for a type', async (silo) => silo.get(tills, 0), /Pass its `type`/],
  ['a negative length', async (silo) => silo.column(u32, -1), /length is -1/],
  ['a stop with a timeout that is text', (silo) => silo.stop({ timeoutMs: '5' }), /timeoutMs is .5./],
];

describe.each(DEVICES)('on %s', (device) => {
  let silo;
  shareSilo({ actors: [tills], device }, (started) => (silo = started));
  const turns = () => Promise.all([...KEYS].map((key) => silo.get(Till, key).turns()));

  test.each(REFUSED)('%s is refused, and its neighbours run', async (_, call, message) => {
    const before = await turns();
    const first = silo.get(Till, 0).ring(SALE);
    const refusal = expectRejection(call(silo), 'INVALID_ARGUMENT', message);
    await Promise.all([first, refusal, silo.get(Till, 0).ring(SALE)]);
    expect(await turns()).toEqual(before.with(0, before[0] + 2));
  });

  test('a type that the silo does not host is named', async () => {
    await expectRejection(silo.get(Counter, 1).read(), 'UNKNOWN_ACTOR', /does not host Counter/);
    await expectRejection(silo.many(Counter, KEYS).read(), 'UNKNOWN_ACTOR', /does not host Counter/);
    await expectRejection(
      silo.get(actor('Till', { ...Till.contract, key: u8 }), 1).open(),
      'UNKNOWN_ACTOR',
      /another contract/,
    );
  });

  localTest('replies too large for the host are refused', async () => {
    await expectRejection(
      silo.many(Till, new Uint32Array(2 ** 22)).photograph(),
      'OUT_OF_MEMORY',
      /Till\.photograph.*host/,
    );
  });

  test('a silo that is stopping or has stopped refuses all use', async () => {
    const stopped = await start({ actors: [counters], device });
    const counter = stopped.get(Counter, 1);
    const [column, onDevice] = [stopped.column(u32, 1), await stopped.device.allocate(u32, 1)];
    const stopping = stopped.stop();
    for (const moment of [undefined, stopping]) {
      await moment;
      await expectRejection(counter.read(), 'STOPPED', /Counter\.read was called after its silo was stopped/);
      await expectRejection(stopped.many(Counter, KEYS).read(), 'STOPPED');
      expect(() => stopped.column(u32, 1)).toThrow(withCode('STOPPED'));
    }
    await expectRejection(onDevice.read(), 'USE_AFTER_RELEASE');
    column[Symbol.dispose]();
    onDevice[Symbol.dispose]();
  });
});

test.each([
  [undefined, 'INVALID_ARGUMENT', /Pass \{ actors/],
  [{ actors: [Till] }, 'INVALID_ARGUMENT', /Till\.implement/],
  [{ actors: [tills, Object.assign(class extends Grain {}, { id: 'Till' })] }, 'INVALID_ARGUMENT', /both named Till/],
  [{ actors: [tills, tills] }, 'INVALID_ARGUMENT', /Two of the actors are named Till/],
  [{ actors: [], seed: 0.5 }, 'INVALID_ARGUMENT', /seed is 0\.5/],
  [{ actors: [], devise: 'cpu' }, 'INVALID_ARGUMENT', /no option .devise/],
  [{ actors: [], device: 'cuda:99' }, 'DEVICE_NOT_FOUND', /99/],
])('startSilo refuses bad options, case %#', async (options, code, message) => {
  await expectRejection(startSilo(options), code, message);
});
