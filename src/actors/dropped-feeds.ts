// A feed that its user has let go of would gather values for ever, and in the end hold up its silo.

import { Session } from 'node:inspector';
import { systemClock, type Clock } from '../base/clock.js';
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
  readonly #clock: Clock;
  readonly #logger: Telemetry['logger'];
  #cancel: (() => void) | undefined;

  constructor(clock: Clock, logger: Telemetry['logger']) {
    this.#clock = clock;
    this.#logger = logger;
  }

  /** With no reason, nothing is held up any more. */
  set(reason: string | undefined): void {
    if (reason) return void (this.#cancel ??= this.#after(STUCK_MS, reason));
    this.#cancel?.();
    this.#cancel = undefined;
  }

  #after(delayMs: number, reason: string): () => void {
    return this.#clock.after(delayMs, () => {
      this.#logger.warn({}, reason);
      collectGarbage();
      this.#cancel = this.#after(2 * delayMs, reason);
    });
  }
}

/** A process whose calls are all held up allocates nothing, so V8 would see no need to. */
function collectGarbage(): void {
  const session = new Session();
  session.connect();
  session.post('HeapProfiler.collectGarbage', () => systemClock.immediate(() => session.disconnect()));
}
