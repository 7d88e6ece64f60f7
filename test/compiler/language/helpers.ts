export const SCALE = 2.5;
export const clamp = (x, low = 0, high = 5) => Math.min(Math.max(x, low), high);

/** Depends on every value and on their order. */
export const mix = (...values) => values.reduce((hash, value) => (hash * 31 + Number(value)) % 1_000_003, 7);

export default function square(x) {
  return x * x;
}
