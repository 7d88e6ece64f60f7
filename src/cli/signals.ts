import { log } from './log.js';

/** Calls `stop` on SIGTERM or SIGINT, and settles as that does. A second signal calls it with no time to finish. */
export function stopOnSignal(stop: (options: { timeoutMs?: number }) => Promise<void>): Promise<void> {
  return new Promise((resolve, reject) => {
    let isDraining = false;
    function onSignal(): void {
      log.info({}, isDraining ? 'Stopping at once.' : 'Draining. Another signal stops it at once.');
      stop(isDraining ? { timeoutMs: 0 } : {}).then(resolve, reject);
      isDraining = true;
    }
    process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
  });
}
