// What handlers log and throw, beside what the reference engine's do in Node.
import { describe, expect, test } from 'vitest';
import { actor, list, map, set, struct, testTurn, text, u32, u8 } from 'gpu-actors';
import { ReferenceSilo } from '../../engine/reference/engine.js';
import { catchLines } from '../../support/console.js';
import { DEVICES } from '../../support/devices.js';
import { bulkOutcomeOf, outcomeOf } from '../../support/silo.js';
import { expectLines, expectRejection, shareSilo, upTo } from '../fixtures.js';

class OutOfStock extends Error {
  constructor(left, wanted) {
    super(`only ${left} left, not ${wanted}`);
  }
}

const Shop = actor('Shop', {
  key: u32,
  state: { stock: u32 },
  timers: ['close'],
  messages: {
    buy: { args: { n: u32 } },
    order: { args: { from: u32, n: u32 } },
    refused: {},
    open: {},
  },
});

const handlers = {
  buy({ key, state }, { n }) {
    console.log(`shop ${key} is asked for`, n);
    if (n > state.stock) throw new OutOfStock(state.stock, n);
    state.stock -= n;
  },
  order({ key, send }, { from, n }) {
    console.warn('ordering', { key, from });
    send(Shop, from).buy({ n }, { onError: { refused: {} } });
    send(Shop, from).buy({ n });
  },
  refused: ({ key }) => console.error('refused', key),
  open: ({ key, timers, now }) => timers.close.set(now + 1 + (key % 3)),
  close({ key }, { atMs }) {
    console.log('closing', key, atMs);
    if (key % 2) throw new Error(`${key} is stuck at ${atMs}`);
  },
};
const options = { init: ({ state }) => void (state.stock = 5) };
const shops = Shop.implement(handlers, options);

const Basket = actor('Basket', {
  key: u32,
  state: { items: list(struct({ n: u32 })), buyers: map(text(4), u32), days: set(u8) },
  messages: { fill: { args: { count: u32 } } },
});
const baskets = Basket.implement({
  fill({ state }, { count }) {
    console.log('before', state);
    // The turn stalls each time that the heap is full.
    for (let n = 0; n < count; n++) {
      state.items.push({ n });
      state.days.add(n & 127);
    }
    state.buyers.set('ada', count);
    console.log('after', state);
  },
});

const column = (length, make) => Uint32Array.from(upTo(length, make));

describe.each(DEVICES)('on %s', (device) => {
  let silo;
  const reference = new ReferenceSilo().add(Shop, handlers, options);
  // Only the turns of one shard have an order.
  shareSilo({ actors: [shops, baskets], device, clock: 'manual' }, (started) => (silo = started), 1);

  async function expectSame(inReference, inSilo) {
    const lines = catchLines();
    const expected = { outcome: inReference(), lines: lines() };
    expect(expected.lines).not.toEqual([]);
    expect({ outcome: await inSilo(), lines: lines() }).toEqual(expected);
  }

  test('single calls log in order, though they fail', async () => {
    const calls = upTo(30, (i) => ({ type: Shop, key: i % 7, message: 'buy', args: { n: i % 4 } }));
    await expectSame(
      () => reference.batch(calls),
      () => Promise.all(calls.map(({ key, args }) => outcomeOf(silo.get(Shop, key).buy(args)))),
    );
  });

  test("the error has the class's name", async () => {
    catchLines();
    const error = await expectRejection(
      silo.get(Shop, 9).buy({ n: 6 }),
      'HANDLER_THREW',
      /^Shop\.buy threw OutOfStock: only 5/,
    );
    expect(error).toMatchObject({ errorName: 'OutOfStock', reason: 'only 5 left, not 6' });
    expect(error.cause instanceof OutOfStock).toBe(DEVICES.includes('cpu') || device === 'js');
  });

  test('rows log in order, and so do the messages and the answers that they cause', async () => {
    const keys = column(90, (row) => 100 + ((row * 37) % 50));
    const args = { from: column(90, (row) => 200 + (row % 2) * row), n: column(90, (row) => row % 5) };
    await expectSame(
      () => reference.many(Shop, keys, 'order', args),
      () => bulkOutcomeOf(silo.many(Shop, keys).order(args)),
    );
    await expectSame(
      () => reference.many(Shop, args.from, 'buy', args),
      () => bulkOutcomeOf(silo.many(Shop, args.from).buy(args)),
    );
  });

  test('sends and timers log, and their dead letters have their reasons', async () => {
    const keys = column(6, (i) => 400 + i);
    const feed = silo.deadLetters()[Symbol.asyncIterator]();
    await expectSame(
      () => {
        reference.batch(Array.from(keys, (key) => ({ type: Shop, key, message: 'buy', args: { n: 1 } })));
        reference.many(Shop, keys, 'open');
        reference.advance(9);
        return reference.deadLetters.slice(-3).map(({ error }) => error.reason);
      },
      async () => {
        for (const key of keys) silo.send(Shop, key).buy({ n: 1 });
        await silo.many(Shop, keys).open();
        await silo.advance(9);
        const reasons = [];
        while (reasons.length < 3) {
          const { message, error } = (await feed.next()).value;
          if (message === 'close') reasons.push(error.reason);
        }
        return reasons;
      },
    );
    await feed.return();
  });

  test.each([2, 5000])(
    'a state with %i elements is printed as in Node, once however often its turn stalls',
    async (count) => {
      await expectSame(
        () => baskets.handlers.fill(testTurn(Basket), { count }),
        () => silo.get(Basket, count).fill({ count }),
      );
    },
  );

  test('so are rows that stall', async () => {
    const counts = [3, 20_000, 1];
    await expectSame(
      () =>
        counts.forEach((count) =>
          baskets.handlers.fill({ state: { items: [], buyers: new Map(), days: new Set() } }, { count }),
        ),
      async () => void (await silo.many(Basket, [10, 11, 12]).fill({ count: counts })),
    );
  });

  // It leaves the device past its rate, so it comes after those that compare lines.
  test('each of thousands of rows that throw has its own reason', async () => {
    catchLines();
    const n = column(device === 'cuda' ? 1500 : 9000, (row) => 6 + row);
    const { errors } = await silo
      .many(
        Shop,
        n.map((_, row) => 1000 + (row % 97)),
      )
      .buy({ n });
    expectLines(
      errors.map(({ error }) => error.reason),
      Array.from(n, (each) => `only 5 left, not ${each}`),
      'row',
    );
  });

  test('a query cannot log', async () => {
    await expectRejection(
      silo.count(Shop, ({ key }) => !console.log(key)),
      'COMPILE_ERROR',
      /A query cannot log/,
    );
  });
});
