// A limit order book for each symbol. A book takes its orders one at a time, and all books run at once.
import { actor, dense, list, struct, u32, u8, type Turn, type Value } from 'gpu-actors';

export const BUY = 0;
export const SELL = 1;
export const CANCEL = 2;

export const MAX_SYMBOLS = 10_000;

/** Sorted with the next order to trade last, so that trading moves nothing. */
const side = list(struct({ id: u32, price: u32, quantity: u32 }));
type Side = Value<typeof side>;
type Order = Side[number];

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

  quote: ({ state }) => ({ bid: state.bids.at(-1)?.price ?? 0, ask: state.asks.at(-1)?.price ?? 0 }),
});

/** Whether a buyer would pay more than `other`, or a seller take less. */
const beats = (price: number, other: number, buying: boolean): boolean => (buying ? price > other : price < other);

/** Trades at the resting orders' prices for as long as they suit the taker, and gives the quantity left. */
function trade(makers: Side, taker: Order, buying: boolean, emit: Turn<typeof Book.contract>['emit']): number {
  let left = taker.quantity;
  while (left > 0 && makers.length > 0) {
    const maker = makers[makers.length - 1];
    if (beats(maker.price, taker.price, buying)) break;
    const quantity = Math.min(left, maker.quantity);
    emit.fill({ maker: maker.id, taker: taker.id, price: maker.price, quantity });
    left -= quantity;
    maker.quantity -= quantity;
    if (maker.quantity === 0) makers.pop();
  }
  return left;
}

/** Queues an order behind all those whose price is as good. */
function rest(side: Side, order: Order, buying: boolean): void {
  side.splice(side.findLastIndex(({ price }) => beats(order.price, price, buying)) + 1, 0, { ...order });
}

/** Gives the quantity cancelled, which is 0 if no such order rests here. */
function cancel(side: Side, id: number): number {
  const at = side.findLastIndex((order) => order.id === id);
  return at < 0 ? 0 : side.splice(at, 1)[0].quantity;
}
