import { NO_TELEMETRY, type Telemetry } from '../telemetry/telemetry.js';
import type { Store } from './store.js';

/** The same store, whose commits are timed and whose failures are logged. */
export function timedStore(store: Store, telemetry: Telemetry): Store {
  if (telemetry === NO_TELEMETRY) return store;
  const { logger, counters } = telemetry;
  let isFailing = false;
  return {
    scratchPath: store.scratchPath,
    get: (key) => store.get(key),
    range: (prefix, options) => store.range(prefix, options),
    close: () => store.close(),
    async commit(writes) {
      const startMs = performance.now();
      try {
        await store.commit(writes);
        if (isFailing) logger.info({}, 'Commits succeed again.');
        isFailing = false;
      } catch (error) {
        if (counters) counters.failedCommits++;
        if (!isFailing) logger.error({ err: error }, `A commit failed. ${String(error)}`);
        isFailing = true;
        throw error;
      } finally {
        counters?.commitDuration.record((performance.now() - startMs) / 1000);
      }
    },
  };
}
