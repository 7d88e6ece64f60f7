import { setImmediate } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { flatFills, PlainExchange } from '../../bench/plain/order-book.js';
import { Book, books, BUY, CANCEL, SELL } from '../../examples/order-book/book.js';
import { orderStream } from '../../examples/order-book/generate.js';
import { DEVICES } from '../support/devices.js';
import { start } from '../support/silo.js';

describe.each(DEVICES)('on %s', (device) => {
  async function openExchange() {
    const silo = await start({ actors: [books], device });
    const parts = [];
    void (async () => {
      for await (const part of silo.events(Book, 'fill')) parts.push(part);
    })();
    const takeFills = () => setImmediate().then(() => flatFills(parts.splice(0)));
    const plain = new PlainExchange();
    async function compare(orders) {
      const { values, errors } = await silo.many(Book, orders.symbols).submit(orders.args);
      expect(errors).toEqual([]);
      const traded = { replies: values, fills: await takeFills() };
      expect(traded).toEqual(plain.submit(orders));
      return traded;
    }
    return { silo, takeFills, compare };
  }

  test('orders trade by price and then by time, at the resting price, until they are cancelled', async () => {
    const { silo, takeFills } = await openExchange();
    const book = silo.get(Book, 7);
    const submit = (action, id, price = 0, quantity = 0) => book.submit({ action, id, price, quantity });
    for (const [id, price] of [102, 101, 101, 100, 103].entries()) expect(await submit(SELL, id, price, 10)).toBe(0);
    expect(await submit(CANCEL, 3)).toBe(10);
    expect(await submit(CANCEL, 3)).toBe(0);
    expect(await book.quote()).toEqual({ bid: 0, ask: 101 });

    expect(await submit(BUY, 5, 102, 35)).toBe(30);
    expect(await book.quote()).toEqual({ bid: 102, ask: 103 });
    expect(await submit(SELL, 6, 90, 2)).toBe(2);
    expect(await submit(CANCEL, 5)).toBe(3);
    expect(await takeFills()).toEqual(
      [
        [7, 1, 5, 101, 10],
        [7, 2, 5, 101, 10],
        [7, 0, 5, 102, 10],
        [7, 5, 6, 102, 2],
      ].flat(),
    );
    await expect(submit(9, 7, 100, 1)).rejects.toThrow('BUY, SELL or CANCEL');
    await expect(submit(BUY, 7, 100, 0)).rejects.toThrow('above zero');
  });

  test('a side takes any number of orders, and one order can clear it', async () => {
    const { silo, takeFills } = await openExchange();
    const book = silo.get(Book, 0);
    const id = new Uint32Array(200).map((_, row) => row);
    await silo.many(Book, new Uint32Array(id.length)).submit({ action: BUY, id, price: 50, quantity: 1 });
    expect(await book.quote()).toEqual({ bid: 50, ask: 0 });

    expect(await book.submit({ action: SELL, id: 1000, price: 1, quantity: id.length })).toBe(id.length);
    expect(await takeFills()).toEqual([...id].flatMap((maker) => [0, maker, 1000, 50, 1]));
    expect(await book.quote()).toEqual({ bid: 0, ask: 0 });
  });

  test('seeded orders give the replies and fills of a plain exchange', async () => {
    const { compare } = await openExchange();
    const [symbols, rows] = device === 'cpu' ? [300, 30_000] : [4, 400];
    const nextOrders = orderStream(symbols, 5);
    for (let call = 0; call < 2; call++) {
      const { fills } = await compare(nextOrders(rows));
      expect(fills.length / 5).toBeGreaterThan(rows / 20);
    }
  });

  test('with no cancels, books grow just as plain ones do', async () => {
    const { silo, compare } = await openExchange();
    const orders = device === 'cpu' ? orderStream(20)(20_000) : orderStream(1)(600);
    orders.args.action.forEach((action, row) => action === CANCEL && (orders.args.id[row] = 0));
    await compare(orders);
    expect(await silo.count(Book, ({ state }) => state.bids.length > 64)).toBeGreaterThan(0);
  });
});
