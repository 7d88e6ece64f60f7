import { GpuActorsError } from '../base/errors.js';
import type { Counters } from '../telemetry/counters.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import type { Caller, Reach } from './reference.js';

/** Adds spans to a caller, and times it if it is a bulk one. Single calls are timed by the batch, which is cheaper. */
export function observedCaller(
  caller: Caller,
  { type, method }: { type: string; method: string },
  reach: Reach,
  telemetry: Telemetry | undefined,
): Caller {
  const { counters, tracer } = telemetry ?? {};
  const timed = reach === 'get' ? caller : timedCaller(caller, 'bulk', counters);
  if (!tracer) return timed;
  const [name, attributes] = [`${type}.${method}`, { type, method, kind: reach === 'get' ? 'single' : 'bulk' }];
  return (target, options, args, output) => tracer.around(name, attributes, () => timed(target, options, args, output));
}

/** For calls that are each a batch of their own. */
export function timedCaller(caller: Caller, kind: 'single' | 'bulk', counters: Counters | undefined): Caller {
  if (!counters) return caller;
  return async (...args) => {
    const startMs = performance.now();
    try {
      return await caller(...args);
    } catch (error) {
      if (isExpiry(error)) counters.expiredCalls++;
      throw error;
    } finally {
      counters.callDuration[kind].recordSince(startMs);
    }
  };
}

function isExpiry(error: unknown): boolean {
  if (!(error instanceof GpuActorsError)) return false;
  return error.code === 'OUTCOME_UNKNOWN' ? isExpiry(error.cause) : ['TIMEOUT', 'ABORTED'].includes(error.code);
}
