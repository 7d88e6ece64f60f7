import { onTestFinished, vi } from 'vitest';

/** A clock that `vi.advanceTimersByTime` moves, for the rest of this test. */
export function useFakeClock() {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  return {
    monotonicMs: () => performance.now(),
    after(delayMs, action) {
      const timer = setTimeout(action, Math.ceil(delayMs));
      return () => clearTimeout(timer);
    },
  };
}
