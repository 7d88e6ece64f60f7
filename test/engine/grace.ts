import { onTestFinished, vi } from 'vitest';
import { systemClock } from '../../src/base/clock.js';

/**
 * For the rest of the test, the engine checks for an abandoned batch every millisecond in place of every 100. Its grace
 * period is 50 checks, and none comes after `most`.
 */
export function hastenAbandonmentChecks(most = Infinity): void {
  const spy = vi.spyOn(systemClock, 'after');
  onTestFinished(() => spy.mockRestore());
  spy.mockImplementation((delayMs, ...rest) => after(delayMs !== 100 ? delayMs : most-- > 0 ? 1 : Infinity, ...rest));
}

const { after } = systemClock;
