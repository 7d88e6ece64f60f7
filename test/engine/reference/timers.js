// One turn's timers, for the reference engine. An actor keeps them as a time for each name.
import { Failure } from './values.js';

/** The name of the last timer, which `ttlMs` acts as. */
export const EXPIRY = 'ttlMs';

export const timerNamesOf = ({ contract: { timers = [], ttlMs } }) => (ttlMs ? [...timers, EXPIRY] : timers);

export function nextTimeOf(times) {
  let nextMs = Infinity;
  for (const name in times) nextMs = Math.min(nextMs, times[name]);
  return nextMs;
}

function rounded(atMs) {
  if (atMs === undefined) throw new Failure('UNDEFINED_VALUE');
  if (Number.isNaN(atMs)) throw new Failure('VALUE_OUT_OF_RANGE');
  const wholeMs = Math.max(Math.ceil(atMs), Number.MIN_SAFE_INTEGER);
  return Number.isSafeInteger(wholeMs) ? wholeMs || 0 : Infinity;
}

/** Works on a copy of an actor's times, of which a new actor has none. */
export function openTimers({ contract: { timers: names = [], ttlMs } }, before, now) {
  const times = { ...before };
  const timers = {
    /** What the handler gets. */
    given: {},
    /** The earliest time that one was set for, of those already reached. */
    overdueMs: Infinity,
    committed: () => (ttlMs ? { ...times, [EXPIRY]: rounded(now + Math.ceil(ttlMs)) } : times),
  };
  for (const name of names) {
    timers.given[name] = {
      get atMs() {
        return times[name] ?? Infinity;
      },
      set(atMs) {
        times[name] = rounded(atMs);
        if (times[name] <= now) timers.overdueMs = Math.min(timers.overdueMs, times[name]);
      },
      clear: () => void (times[name] = Infinity),
    };
  }
  return timers;
}
