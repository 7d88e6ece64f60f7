import { FACTORS, POSITIONS } from './actors.js';

let seed = 2024;
const between = (low: number, high: number): number =>
  low + ((high - low) * (seed = (seed * 48_271) % 0x7fff_ffff)) / 0x7fff_ffff;

/** A column of structs is a struct of columns, and a column of arrays is flat. */
export function generateMarket(instruments: number) {
  return {
    price: Float64Array.from({ length: instruments }, () => between(20, 200)),
    loadings: Float64Array.from({ length: instruments * FACTORS }, () => between(-0.002, 0.01)),
    noise: Float64Array.from({ length: instruments }, () => between(0.005, 0.02)),
  };
}

/** Every portfolio's positions, end to end. Most are long, and about a quarter have a floor just below the price. */
export function generatePositions(portfolios: number, prices: Float64Array) {
  const length = portfolios * POSITIONS;
  const instrument = Uint32Array.from({ length }, () => Math.floor(between(0, prices.length)));
  return {
    instrument,
    units: Float64Array.from({ length }, () => Math.round(between(-200, 1000))),
    floor: Float64Array.from(instrument, (row) => (between(0, 1) < 0.25 ? 0.99 * prices[row] : 0)),
  };
}
