import { actor, dense, f64, u32, type Silo } from 'gpu-actors';
import { pipeline } from 'gpu-actors/pipeline';

export const SYMBOLS = 64;
export const WINDOW_MS = 500;

export interface Trade {
  symbol: number;
  timeMs: number;
  price: number;
  size: number;
}

const bar = { startMs: f64, trades: u32, low: f64, high: f64, volume: f64, turnover: f64 };

/** A symbol's open window. The first trade past its end closes it. */
export const Window = actor('Window', {
  key: dense(SYMBOLS),
  state: bar,
  messages: { add: { args: { timeMs: f64, price: f64, size: u32 } }, close: {} },
  events: { closed: bar },
});

export const windows = Window.implement({
  add({ state, emit }, { timeMs, price, size }) {
    const startMs = Math.floor(timeMs / WINDOW_MS) * WINDOW_MS;
    if (startMs < state.startMs) throw new Error('its window has closed');
    if (startMs > state.startMs || state.trades === 0) {
      if (state.trades > 0) emit.closed(state);
      state.startMs = startMs;
      state.trades = state.volume = state.turnover = 0;
      state.low = state.high = price;
    }
    state.trades++;
    state.low = Math.min(state.low, price);
    state.high = Math.max(state.high, price);
    state.volume += size;
    state.turnover += price * size;
  },
  close({ state, emit, remove }) {
    emit.closed(state);
    remove();
  },
});

/** Feeds trades to their windows until they end, and closes the last ones. It gives the stages' metrics. */
export async function aggregate(silo: Silo, trades: AsyncIterable<Trade> | Iterable<Trade>, onLate: () => void) {
  const feed = pipeline<Trade>(silo)
    .filter(({ size }) => size > 0, { name: 'drop corrections' })
    .batch(4096, { waitMs: 20 })
    .message(Window, 'add', { from: { key: 'symbol' }, onError: onLate });
  await feed.drain(trades);
  await silo.all(Window).close();
  return feed.metrics();
}
