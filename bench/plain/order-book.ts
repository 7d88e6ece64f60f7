// An exchange in plain JavaScript, which shares no logic with the actors.
import { BUY, CANCEL } from '../../examples/order-book/book.js';
import type { Orders } from '../../examples/order-book/generate.js';

interface Resting {
  readonly id: number;
  readonly price: number;
  quantity: number;
}

export interface Traded {
  readonly replies: Uint32Array;
  /** Five numbers for each: symbol, maker, taker, price and quantity. */
  readonly fills: number[];
}

export class PlainExchange {
  /** Each side has its best order first. */
  readonly #books = new Map<number, { bids: Resting[]; asks: Resting[] }>();

  submit({ symbols, args: { action, id, price, quantity } }: Orders): Traded {
    const traded: Traded = { replies: new Uint32Array(symbols.length), fills: [] };
    for (let row = 0; row < symbols.length; row++) {
      const symbol = symbols[row];
      let book = this.#books.get(symbol);
      if (!book) this.#books.set(symbol, (book = { bids: [], asks: [] }));
      if (action[row] === CANCEL) {
        traded.replies[row] = remove(book.bids, id[row]) + remove(book.asks, id[row]);
        continue;
      }

      const sign = action[row] === BUY ? 1 : -1;
      const own = sign > 0 ? book.bids : book.asks;
      const other = sign > 0 ? book.asks : book.bids;
      const order = { id: id[row], price: price[row], quantity: quantity[row] };
      const crosses = (maker: Resting) => sign * maker.price <= sign * order.price;
      while (order.quantity > 0 && other.length > 0 && crosses(other[0])) {
        const shares = Math.min(order.quantity, other[0].quantity);
        traded.fills.push(symbol, other[0].id, order.id, other[0].price, shares);
        traded.replies[row] += shares;
        order.quantity -= shares;
        if ((other[0].quantity -= shares) === 0) other.shift();
      }
      if (order.quantity === 0) continue;
      const worse = own.findIndex((resting) => sign * resting.price < sign * order.price);
      own.splice(worse < 0 ? own.length : worse, 0, order);
    }
    return traded;
  }
}

function remove(side: Resting[], id: number): number {
  const at = side.findIndex((order) => order.id === id);
  return at < 0 ? 0 : side.splice(at, 1)[0].quantity;
}

export interface FillColumns {
  readonly keys: Uint32Array;
  readonly values: Record<'maker' | 'taker' | 'price' | 'quantity', Uint32Array>;
}

/** Puts a silo's events in the form of `Traded.fills`. */
export function flatFills(parts: readonly FillColumns[]): number[] {
  const fills: number[] = [];
  for (const { keys, values } of parts) {
    keys.forEach((symbol, i) =>
      fills.push(symbol, values.maker[i], values.taker[i], values.price[i], values.quantity[i]),
    );
  }
  return fills;
}
