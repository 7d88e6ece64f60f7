import fc from 'fast-check';
import {
  actor,
  array,
  bool,
  f32,
  f64,
  i16,
  i64,
  oneOf,
  optional,
  struct,
  text,
  toRows,
  u32,
  u8,
  uuid,
} from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { ReferenceSilo } from '../../engine/reference/engine.js';
import { CLUSTER, ENGINE_DEVICES } from '../../support/devices.js';
import { bulkOutcomeOf, outcomeOf, start, TINY } from '../../support/silo.js';
import { IS_FULL } from '../../support/sizes.js';

const side = oneOf('sell', 'buy', 'hold');
const quote = struct({ price: f32, side, sizes: array(u8, 2) });
const place = struct({ day: i16, venue: text(5), side, serial: i64 });
const IDS = [
  '00000000-0000-0000-0000-000000000000',
  '00000000-0000-0001-0000-000100000001',
  '80000000-0000-0000-0000-000000000000',
  '0F8FAD5B-D9CB-469F-A165-70867728950E',
  'ffffffff-ffff-ffff-ffff-ffffffffffff',
];

const Trader = actor('Trader', {
  key: uuid,
  state: { side, partner: uuid, limit: optional(f64), best: optional(quote), recent: array(optional(side), 2) },
  messages: {
    order: {
      args: { name: text(4), partner: uuid, limit: optional(f64), at: place },
      returns: struct({ side, partner: text(36), isBefore: bool, best: optional(quote), draw: f64 }),
    },
    booked: { args: { reply: optional(side) } },
  },
});
const Desk = actor('Desk', {
  key: place,
  state: { by: optional(uuid), counts: struct({ buy: u32, sell: u32, hold: u32 }) },
  timers: ['close'],
  messages: { book: { args: { by: uuid, side, note: optional(text(3)) }, returns: optional(side) } },
  events: { closed: { by: optional(uuid), at: place } },
});
const traderHandlers = {
  order({ key, state, send, random }, { name, partner, limit, at }) {
    const { side: before, best } = state;
    const isBefore = key < partner;
    state.partner = partner;
    state.limit = limit ?? state.limit;
    state.best =
      limit === undefined ? undefined : { price: limit, side: before, sizes: [best?.sizes[1] ?? 1, name.length] };
    state.side = name;
    if (state.side === 'hold' && partner === 'ffffffff-ffff-ffff-ffff-ffffffffffff') throw new Error('not with them');
    send(Desk, { ...at, side: state.side }).book({ by: key, side: before }, { onReply: { booked: {} } });
    return { side: before, partner: state.partner, isBefore, best, draw: random() };
  },
  booked({ state }, { reply }) {
    state.recent[1] = state.recent[0];
    state.recent[0] = reply;
  },
};
const deskHandlers = {
  book({ key, state, timers }, { by, side, note }) {
    state.by = note === undefined ? by : undefined;
    timers.close.set(5);
    return ++state.counts[side] > 1 ? undefined : key.side;
  },
  close: ({ key, state, emit }) => emit.closed({ by: state.by, at: key }),
};
const actors = [Trader.implement(traderHandlers), Desk.implement(deskHandlers)];

const order = fc.record({
  key: fc.constantFrom(...IDS),
  name: fc.constantFrom('buy', 'sell', 'hold', 'bu'),
  partner: fc.constantFrom(...IDS),
  limit: fc.constantFrom(undefined, null, 0, 0.1),
  at: fc.record({
    day: fc.constantFrom(-32768, -1, 0, 1),
    venue: fc.constantFrom('', 'a', 'zoë!'),
    side: fc.constant('buy'),
    serial: fc.constantFrom(-(2n ** 63n), -1n, 1n, 2n ** 32n),
  }),
});
const columnsOf = (rows) =>
  Object.fromEntries(Object.keys(rows[0]).map((name) => [name, rows.map((row) => row[name])]));
const refusal = (message) => ({ code: 'INVALID_ARGUMENT', message: expect.stringContaining(message) });

describe.each(ENGINE_DEVICES)('oneOf, uuid, optional and struct keys on %s', (device) => {
  test('replies, state, queries and events are the reference engine’s, and bad input is refused', async () => {
    const silo = await start({ actors, device, clock: 'manual' }, TINY);
    const reference = new ReferenceSilo().add(Trader, traderHandlers).add(Desk, deskHandlers);
    for (const { key, ...args } of fc.sample(order, { numRuns: 20, seed: 1 }))
      expect(await outcomeOf(silo.get(Trader, key).order(args))).toEqual(reference.call(Trader, key, 'order', args));

    // Each row has a desk of its own, since shards do not order the sends of different actors.
    const rows = fc
      .sample(order, { numRuns: 5, seed: 2 })
      .map(({ key: _, at, ...row }, day) => ({ ...row, at: { ...at, day: day + 2 } }));
    const { at: places, ...columns } = columnsOf(rows);
    const at = columnsOf(places);
    const args = { ...columns, at: { ...at, day: Int16Array.from(at.day), serial: BigInt64Array.from(at.serial) } };
    expect(await bulkOutcomeOf(silo.many(Trader, IDS).order(args))).toEqual(reference.many(Trader, IDS, 'order', args));
    const booking = { by: IDS[3], side: 'hold', note: ['é', null, '', undefined, 'abc'] };
    expect(await bulkOutcomeOf(silo.many(Desk, args.at).book(booking))).toEqual(
      reference.many(Desk, args.at, 'book', booking),
    );

    expect(await silo.scan(Trader)).toEqual(reference.scan(Trader));
    const desks = reference.scan(Desk);
    expect(await silo.scan(Desk)).toEqual(desks);
    const selling = desks.keys.side.filter((each, row) => each === 'sell' && desks.keys.serial[row] < 0n);
    expect(selling).not.toEqual([]);
    expect(await silo.count(Desk, ({ key }) => key.side === 'sell' && key.serial < 0n)).toBe(selling.length);

    const feed = silo.events(Desk, 'closed')[Symbol.asyncIterator]();
    await silo.advance(5);
    const { keys, values } = (await feed.next()).value;
    expect(values.at).toEqual(keys);
    // Each shard fires its own timers.
    if (device !== CLUSTER) expect({ keys, by: values.by }).toEqual({ keys: desks.keys, by: desks.state.by });

    const [good] = rows;
    await expect(silo.many(Trader, [IDS[0], IDS[1].replace('1', 'g')]).order(good)).rejects.toMatchObject(
      refusal('keys[1] is'),
    );
    await expect(silo.get(Desk, { ...good.at, side: 'Buy' }).book({ by: IDS[0], side: 'buy' })).rejects.toMatchObject(
      refusal('Pass one of "sell", "buy", "hold"'),
    );
    await expect(silo.many(Trader, [IDS[0]]).order({ ...good, limit: ['1'] })).rejects.toMatchObject(
      refusal('limit[0] is'),
    );

    // The rest takes further kernels, which the simulated GPU is slow to build.
    if (device === 'cuda' && !IS_FULL) return;
    const traders = await silo.scan(Trader);
    await silo.load(Trader, { keys: traders.keys.toReversed(), state: traders.state });
    expect(await silo.peek(Trader, traders.keys.at(-1))).toEqual(
      toRows(struct(Trader.contract.state), traders.state)[0],
    );
    await silo.load(Desk, desks);
    const [first, second] = toRows(place, desks.keys);
    expect(toRows(place, (await silo.scan(Desk, undefined, { after: first, limit: 1 })).keys)).toEqual([second]);
    expect(await silo.peek(Desk, second)).toEqual(toRows(struct(Desk.contract.state), desks.state)[1]);
  });
});
