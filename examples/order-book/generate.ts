import { BUY, CANCEL, SELL } from './book.js';

export interface Orders {
  readonly symbols: Uint32Array;
  readonly args: { action: Uint8Array; id: Uint32Array; price: Uint32Array; quantity: Uint32Array };
}

const TRADERS = 48;

/**
 * Gives a function that makes the next rows of a seeded stream. Each symbol has its own traders, who each place an order
 * near the symbol's price and cancel it before placing another. So the books stay small, however long the stream runs.
 */
export function orderStream(symbolCount: number, seed = 1): (rows: number) => Orders {
  const openIds = new Uint32Array(symbolCount * TRADERS);
  let lastId = 0;
  const below = (bound: number): number => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((seed / 2 ** 32) * bound);
  };

  return (rows) => {
    const [symbols, id, price, quantity] = Array.from({ length: 4 }, () => new Uint32Array(rows));
    const action = new Uint8Array(rows);
    for (let row = 0; row < rows; row++) {
      symbols[row] = below(symbolCount);
      const trader = symbols[row] * TRADERS + below(TRADERS);
      if (openIds[trader] > 0) {
        action[row] = CANCEL;
        id[row] = openIds[trader];
        openIds[trader] = 0;
        continue;
      }
      action[row] = below(2) === 0 ? BUY : SELL;
      id[row] = openIds[trader] = ++lastId;
      const ticksAway = below(16) - 4;
      price[row] = 1000 + symbols[row] + (action[row] === BUY ? -ticksAway : ticksAway);
      quantity[row] = 1 + below(100);
    }
    return { symbols, args: { action, id, price, quantity } };
  };
}
