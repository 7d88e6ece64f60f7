// Helpers for background work that is kept in the store: reminders and subscriptions.

/** The wait before another try: from 100 ms, doubling up to a minute. */
export const retryDelayMs = (failures: number): number => Math.min(60_000, 50 * 2 ** failures);
