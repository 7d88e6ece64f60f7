import type { RowFailure } from '../../engine/engine.js';
import { failedSendsOf } from '../../engine/sends-job.js';
import { isStall } from '../../engine/stall.js';
import { newReplies, valuesOf, type ManyCall } from '../bulk-call.js';
import type { Endpoint } from '../call-records.js';
import type { Shortcut } from '../port.js';
import type { SendRecords } from '../sends.js';
import type { Replies } from '../types.js';
import type { Core } from './core.js';

/** One call in this many looks for a microtask, so a burst is noticed after twice as many at most. */
const BURST_CALLS = 16;

/** Runs calls on an engine's `InlineRunner`, whenever the scheduler would have run them next. The silo has no storage. */
export class DirectShortcut implements Shortcut {
  readonly #core: Core;
  readonly #engine: Core['engine'];
  readonly #scheduler: Core['scheduler'];
  /** An argument's getter could call the silo while its record is half written. */
  #isWriting = false;
  /** The calls since a microtask was last seen to run. */
  #inBurst = 0;

  constructor(core: Core) {
    this.#core = core;
    this.#engine = core.engine;
    this.#scheduler = core.scheduler;
  }

  call({ method, write, decodeReply }: Endpoint, key: unknown, args: unknown): Promise<unknown> | undefined {
    const { inline } = this.#engine;
    if (!inline?.takes[method.id] || this.#isWriting || !this.#scheduler.mayRunNow()) return undefined;
    if (++this.#inBurst % BURST_CALLS === 0 && this.#isBurst()) return undefined;
    const { record } = inline;
    this.#isWriting = true;
    try {
      write(record, 0, key, args);
    } finally {
      this.#isWriting = false;
    }
    const failure = inline.runCall(method);
    this.#scheduler.charge(inline.work);
    if (failure === 0) return Promise.resolve(decodeReply(record, method.replyOffset));
    return isStall(failure) ? undefined : Promise.reject(this.#engine.callError(failure, method, record, 0));
  }

  /** Many calls in a row are quicker as a batch, in which their cache misses overlap. */
  #isBurst(): boolean {
    if (this.#inBurst > BURST_CALLS) return true;
    void Promise.resolve().then(() => (this.#inBurst = 0));
    return false;
  }

  many(call: ManyCall): Replies<unknown, unknown> | undefined {
    const { inline } = this.#engine;
    if (!inline?.takes[call.method.id] || !this.#scheduler.mayRunNow()) return undefined;
    const replies = call.into ?? newReplies(call.method, call.rows);
    const errors: RowFailure[] = [];
    const rows = inline.runRows(call, replies, errors);
    this.#scheduler.charge(inline.work);
    if (rows === call.rows) return { values: valuesOf(call, replies), errors, failedSends: 0 };
    call.done = { rows, errors, replies };
    return undefined;
  }

  sends(records: SendRecords): void {
    const { clock, consumers, plan, time } = this.#core;
    const [{ inline }, { timers }] = [this.#engine, this.#scheduler];
    // The loop that is sending gives the event loop no turn either way.
    if (!inline || this.#isWriting || !this.#scheduler.isFree) return;
    if (!records.hasBegun) records.now = time.read(clock.now());
    if (!records.hasBegun && timers?.isDue) return;
    const { words } = records;
    const byteLength = inline.runSends(words, records.byteLength, records.now!);
    this.#scheduler.charge(inline.work);
    records.hasBegun ||= byteLength > 0;
    timers?.review();
    if (!inline.noneFailed) {
      const letters = failedSendsOf(plan, { words, byteLength }, this.#engine.callError.bind(this.#engine));
      records.failed += letters.count + letters.missed;
      // They reach the user's logger, which may send.
      void Promise.resolve().then(() => letters.flushTo(consumers));
    }
    words.copyWithin(0, byteLength / 4, records.byteLength / 4);
    records.byteLength -= byteLength;
  }

  isLoopDue(): boolean {
    return this.#scheduler.isFree && !this.#scheduler.mayRunNow();
  }
}
