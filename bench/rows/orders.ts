// The order-book example. Each round takes the next part of one stream, in which about half the rows are cancels.
import { setImmediate } from 'node:timers/promises';
import { startSilo, u32, u8 } from 'gpu-actors';
import { Book, books } from '../../examples/order-book/book.js';
import { orderStream, type Orders } from '../../examples/order-book/generate.js';
import { medianMicroseconds, millionsPerSecond, requireReplies } from '../measure.js';
import { flatFills, PlainExchange, type FillColumns } from '../plain/order-book.js';
import type { Baseline, Row, Setting } from '../row.js';

/** A silo of books with a consumer of its fills, and a check of both replies and fills. */
async function startExchange({ device, sizes, defer }: Setting) {
  const silo = await startSilo({ actors: [books], device });
  const fills: FillColumns[] = [];
  const consuming = (async () => {
    for await (const columns of silo.events(Book, 'fill')) fills.push(columns);
  })();
  defer(() => silo.stop().then(() => consuming));
  const plain = new PlainExchange();
  async function check(orders: Orders, replies: ArrayLike<number>): Promise<void> {
    await setImmediate();
    const expected = plain.submit(orders);
    requireReplies('The silo', replies, expected.replies);
    requireReplies("The silo's fills", flatFills(fills.splice(0)), expected.fills);
  }
  return { silo, nextOrders: orderStream(sizes.symbols), check };
}

const inBulk: Row['subject'] = async (setting) => {
  const { silo, nextOrders, check } = await startExchange(setting);
  const rows = setting.sizes.orders[setting.device];
  const [symbols, id, price, quantity, into] = Array.from({ length: 5 }, () => silo.column(u32, rows));
  const args = { action: silo.column(u8, rows), id, price, quantity };
  let orders: Orders;
  return {
    run() {
      orders = nextOrders(rows);
      symbols.set(orders.symbols);
      for (const name of ['action', 'id', 'price', 'quantity'] as const) args[name].set(orders.args[name]);
      return millionsPerSecond(rows, async () => {
        await silo.many(Book, symbols).submit(args, { into });
        // The clock runs until the consumer has had the last fills.
        await setImmediate();
      });
    },
    check: () => check(orders, into),
  };
};

const oneAtATime: Row['subject'] = async (setting) => {
  const { silo, nextOrders, check } = await startExchange(setting);
  // Empty books would flatter it.
  const opening = nextOrders(setting.sizes.orders.cpu);
  await check(opening, (await silo.many(Book, opening.symbols).submit(opening.args)).values);
  const replies = new Float64Array(setting.sizes.loneCalls);
  let orders: Orders;
  return {
    run() {
      orders = nextOrders(replies.length);
      const { action, id, price, quantity } = orders.args;
      return medianMicroseconds(replies, (row) =>
        silo
          .get(Book, orders.symbols[row])
          .submit({ action: action[row], id: id[row], price: price[row], quantity: quantity[row] }),
      );
    },
    check: () => check(orders, replies),
  };
};

const plainBooks: Baseline = {
  name: 'plain order books',
  description: 'A Map of books, each two sorted arrays of objects, that pushes its fills on to an array.',
  async start({ sizes, device }) {
    const [exchange, nextOrders] = [new PlainExchange(), orderStream(sizes.symbols)];
    return {
      run() {
        const orders = nextOrders(sizes.orders[device]);
        return millionsPerSecond(orders.symbols.length, () => exchange.submit(orders));
      },
    };
  },
};

const bulk = {
  measure: 'order-book, bulk with fills, silo.column',
  unit: 'M/s',
  subject: inBulk,
  baseline: plainBooks,
};
const single = { measure: 'order-book, one awaited order, p50', unit: 'µs', subject: oneAtATime };

export const ORDER_ROWS: Row[] = [
  { ...bulk, device: 'cuda', goal: ['at least', 100], absolute: true },
  { ...single, device: 'cuda', goal: ['under', 10] },
  { ...bulk, device: 'cpu' },
  { ...single, device: 'cpu' },
];
