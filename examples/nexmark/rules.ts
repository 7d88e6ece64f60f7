// The windows, price bands and fixed table that the queries are defined by.

export const STEP_MS = 2000;
export const WINDOW_MS = 10_000;
export const MINUTE_MS = 60_000;
export const DAY_MS = 86_400_000;

/** The start of the window that holds a time. Windows start at multiples of their length. */
export const startOf = (timeMs: number, lengthMs: number): number => Math.floor(timeMs / lengthMs) * lengthMs;
export const endOf = (timeMs: number, lengthMs: number): number => startOf(timeMs, lengthMs) + lengthMs;

/** A bid counts from its auction's time to its expiry, both included. */
export const isValid = (timeMs: number, auction: { timeMs: number; expiresMs: number }): boolean =>
  timeMs >= auction.timeMs && timeMs <= auction.expiresMs;

export type Band = 'low' | 'middle' | 'high';
export const bandOf = (price: number): Band => (price < 10_000 ? 'low' : price < 1_000_000 ? 'middle' : 'high');

export const LABELS = Array.from({ length: 10_000 }, (_, row) => `label-${row}`);
