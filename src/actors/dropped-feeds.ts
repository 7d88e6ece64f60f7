// A feed that its user has let go of would gather values for ever, and in the end hold up its silo.

import { Session } from 'node:inspector';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import type { RecordType } from '../engine/plan.js';
import type { Telemetry } from '../telemetry/telemetry.js';

type Feed<T> = AsyncIterableIterator<T>;

/** Ends the feed of each handle that has been collected. An error is ignored, since the feed has no reader left. */
const dropped = new FinalizationRegistry<Feed<unknown>>((feed) => void feed.return?.().catch(() => {}));

/** What a user gets in a feed's place. Once it has been collected, the feed ends as it does after `break`. */
export function endedWhenDropped<T>(feed: Feed<T>): Feed<T> {
  const handle: Feed<T> = {
    // A step that is under way refers to the handle, and so keeps the feed open.
    next: () => feed.next().finally(() => handle),
    return: () => feed.return!(),
    [Symbol.asyncIterator]: () => handle,
  };
  dropped.register(handle, feed);
  return handle;
}

/** What errors and the log say of a consumer that is holding calls up. */
export const notReading = ({ type, name }: RecordType): string =>
  `The silo is waiting for a consumer of the event ${type.actor.name}.${name}, which has fallen behind. ` +
  'Read that feed, or end it with break or its signal, and await no call inside its loop.';

const STUCK_MS = 1000;

/** Once a feed has held calls up for a second, and each time that has doubled, this logs why and looks for dropped feeds. */
export class StuckFeedWatch {
  readonly #logger: Telemetry['logger'];
  #timer: NodeJS.Timeout | undefined;

  constructor(logger: Telemetry['logger']) {
    this.#logger = logger;
  }

  /** With no reason, nothing is held up any more. */
  set(reason: string | undefined): void {
    if (reason) return void (this.#timer ??= this.#after(STUCK_MS, reason));
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  #after(delayMs: number, reason: string): NodeJS.Timeout {
    return setTimeout(() => {
      this.#logger.warn({}, reason);
      collectGarbage();
      this.#timer = this.#after(Math.min(2 * delayMs, 2 ** 30), reason);
    }, delayMs).unref();
  }
}

/** A process whose calls are all held up allocates nothing, so V8 would see no need to. */
function collectGarbage(): void {
  const session = new Session();
  session.connect();
  session.post('HeapProfiler.collectGarbage', () => setImmediate(() => session.disconnect()));
}
