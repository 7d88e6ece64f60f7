import { NO_TELEMETRY, type Telemetry } from '../telemetry/telemetry.js';
import type { Store } from './store.js';

/** The same store, whose commits are timed and whose failures are logged and reported. */
export function timedStore(store: Store, telemetry: Telemetry): Store {
  if (telemetry === NO_TELEMETRY) return store;
  const { logger, counters } = telemetry;
  let failure: string | undefined;
  // A cluster's shards come and go, and their manager reports on them.
  if (!counters?.isClustered) counters?.health.add('storage', () => failure);
  return {
    scratchPath: store.scratchPath,
    get: (key) => store.get(key),
    range: (prefix, options) => store.range(prefix, options),
    close: () => store.close(),
    async commit(writes) {
      const startMs = performance.now();
      try {
        await store.commit(writes);
      } catch (error) {
        if (counters) counters.failedCommits++;
        if (!failure) logger.error({ err: error }, `A commit failed. ${String(error)}`);
        failure = `The last commit to the storage failed. ${String(error)}`;
        throw error;
      }
      if (failure) logger.info({}, 'Commits succeed again.');
      failure = undefined;
      counters?.commitDuration.record((performance.now() - startMs) / 1000);
    },
  };
}
