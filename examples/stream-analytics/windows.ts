import { actor, f64, u32, type Silo } from 'gpu-actors';
import { pipeline } from 'gpu-actors/pipeline';

export const SYMBOLS = 64;
export const WINDOW_MS = 500;

export interface Trade {
  symbol: number;
  timeMs: number;
  price: number;
  size: number;
}

const bar = { trades: u32, low: f64, high: f64, volume: f64, turnover: f64 };

/** One symbol's trades in one window. It exists from the first of them until the window's end. */
export const Window = actor('Window', {
  key: u32,
  state: bar,
  timers: ['close'],
  messages: { add: { args: { price: f64, size: u32 } } },
  events: { closed: { symbol: u32, startMs: f64, ...bar } },
});

const keyOf = ({ symbol, timeMs }: Trade): number => Math.floor(timeMs / WINDOW_MS) * SYMBOLS + symbol;

export const windows = Window.implement({
  add({ key, state, timers, now }, { price, size }) {
    const endMs = (Math.floor(key / SYMBOLS) + 1) * WINDOW_MS;
    if (endMs <= now) throw new Error('its window has closed');
    timers.close.set(endMs);
    if (state.trades++ === 0) state.low = state.high = price;
    state.low = Math.min(state.low, price);
    state.high = Math.max(state.high, price);
    state.volume += size;
    state.turnover += price * size;
  },
  close({ key, state, emit, remove }, { atMs }) {
    emit.closed({ symbol: key % SYMBOLS, startMs: atMs - WINDOW_MS, ...state });
    remove();
  },
});

/** Feeds batches of trades to their windows, and moves the silo's manual clock by their times. It gives the stages' metrics. */
export async function aggregate(silo: Silo, batches: AsyncIterable<Trade[]> | Iterable<Trade[]>, onLate: () => void) {
  const feed = pipeline<Trade[]>(silo)
    .tap(([first]) => silo.advance(first.timeMs), { name: 'close windows' })
    .transform((trades) => trades.filter(({ size }) => size > 0), { name: 'drop corrections' })
    .transform((trades) => trades.map((trade) => ({ key: keyOf(trade), ...trade })), { name: 'find windows' })
    .message(Window, 'add', { onError: onLate });
  await feed.drain(batches);
  await silo.advance(Number.MAX_SAFE_INTEGER);
  return feed.metrics();
}
