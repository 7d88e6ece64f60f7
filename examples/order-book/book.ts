// A limit order book for each symbol. A book takes its orders one at a time, and all books run at once.
import { actor, array, dense, struct, u32, u8, type Turn, type Value } from 'gpu-actors';

export const BUY = 0;
export const SELL = 1;
export const CANCEL = 2;

export const MAX_SYMBOLS = 10_000;
/** How many orders may rest on each side of a book. */
export const DEPTH = 64;

/** Sorted with the next order to trade last, so that trading moves nothing. */
const side = struct({ count: u32, orders: array(struct({ id: u32, price: u32, quantity: u32 }), DEPTH) });
type Side = Value<typeof side>;
type Order = Side['orders'][number];

export const Book = actor('Book', {
  key: dense(MAX_SYMBOLS),
  state: { bids: side, asks: side },
  messages: {
    /**
     * Gives the quantity traded at once, or the quantity cancelled. Prices are in ticks, and the caller keeps ids unique.
     * Orders and cancels share one message, so that a bulk call can carry both in the order that they came.
     */
    submit: { args: { action: u8, id: u32, price: u32, quantity: u32 }, returns: u32 },
    /** The best prices, with 0 for an empty side. */
    quote: { returns: struct({ bid: u32, ask: u32 }), readonly: true },
  },
  events: { fill: { maker: u32, taker: u32, price: u32, quantity: u32 } },
});

export const books = Book.implement({
  submit({ state, emit }, { action, id, price, quantity }) {
    if (action === CANCEL) return cancel(state.bids, id) || cancel(state.asks, id);
    if (action !== BUY && action !== SELL) throw new Error('the action must be BUY, SELL or CANCEL');
    if (price === 0 || quantity === 0) throw new Error('an order needs a price and a quantity above zero');

    const buying = action === BUY;
    const left = trade(buying ? state.asks : state.bids, { id, price, quantity }, buying, emit);
    if (left > 0) rest(buying ? state.bids : state.asks, { id, price, quantity: left }, buying);
    return quantity - left;
  },

  quote: ({ state: { bids, asks } }) => ({
    bid: bids.count > 0 ? bids.orders[bids.count - 1].price : 0,
    ask: asks.count > 0 ? asks.orders[asks.count - 1].price : 0,
  }),
});

/** Whether a buyer would pay more than `other`, or a seller take less. */
const beats = (price: number, other: number, buying: boolean): boolean => (buying ? price > other : price < other);

/** Trades at the resting orders' prices for as long as they suit the taker, and gives the quantity left. */
function trade(makers: Side, taker: Order, buying: boolean, emit: Turn<typeof Book.contract>['emit']): number {
  let left = taker.quantity;
  while (left > 0 && makers.count > 0) {
    const maker = makers.orders[makers.count - 1];
    if (beats(maker.price, taker.price, buying)) break;
    const quantity = Math.min(left, maker.quantity);
    emit.fill({ maker: maker.id, taker: taker.id, price: maker.price, quantity });
    left -= quantity;
    maker.quantity -= quantity;
    if (maker.quantity === 0) makers.count--;
  }
  return left;
}

/** Queues an order behind all those whose price is as good. */
function rest(side: Side, order: Order, buying: boolean): void {
  // A turn is atomic, so this also takes back any trades that the order has made.
  if (side.count === DEPTH) throw new Error('this side of the book is full: cancel an order, or raise DEPTH');
  let at = side.count++;
  for (; at > 0 && !beats(order.price, side.orders[at - 1].price, buying); at--) {
    side.orders[at] = { ...side.orders[at - 1] };
  }
  side.orders[at] = { ...order };
}

/** Gives the quantity cancelled, which is 0 if no such order rests here. */
function cancel(side: Side, id: number): number {
  let at = side.count - 1;
  while (at >= 0 && side.orders[at].id !== id) at--;
  if (at < 0) return 0;
  const { quantity } = side.orders[at];
  side.count--;
  for (; at < side.count; at++) side.orders[at] = { ...side.orders[at + 1] };
  return quantity;
}
