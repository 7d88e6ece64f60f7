import { SYMBOLS, type Trade } from './windows.js';

/** A seeded market. It gives the trades of one moment, of which a few come late or have no size. */
export function market(seed: number): (nowMs: number, count: number) => Trade[] {
  const random = (): number => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
  const prices = Array.from({ length: SYMBOLS }, () => 20 + 180 * random());
  return (nowMs, count) =>
    Array.from({ length: count }, () => {
      const symbol = Math.floor(SYMBOLS * random());
      const price = (prices[symbol] *= 1 + (random() - 0.5) / 500);
      const timeMs = random() < 0.002 ? Math.max(0, nowMs - 200) : nowMs;
      return { symbol, timeMs, price, size: Math.floor(100 * random()) };
    });
}
