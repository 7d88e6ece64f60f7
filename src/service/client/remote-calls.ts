import { SingleCalls, type BatchContext, type BatchRunner } from '../../actors/call-batch.js';
import type { Endpoint } from '../../actors/call-records.js';
import { every } from '../../base/clock.js';
import type { CallOptions } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import type { CallBatch } from '../../engine/engine.js';
import { activeTraceparent } from '../../telemetry/trace-context.js';
import type { PendingRequest, RemoteSession } from './remote-session.js';

const settled = Promise.resolve();

const ABANDONED_CHECK_MS = 100;

/** Every call to a silo waits for slow readers of events, and is cancelled at its deadline. */
export const SILO_REQUEST = { canBeHeld: true, isCancellable: true };

/** The call records, with their replies. A failed call's failure word is 1 + the index of its error. */
export interface CallsReply {
  readonly records: Int32Array;
  readonly errors: GpuActorsError[];
}

/** Gathers single calls into batches, each of which is one request. */
export class RemoteCalls {
  readonly #session: RemoteSession;
  readonly #context: BatchContext;
  readonly #underWay = new Map<SingleCalls, PendingRequest>();
  /** Ends the timer that looks for abandoned batches, while there is one. */
  #stopChecking: (() => void) | undefined;
  #open: SingleCalls | undefined;
  /** The trace of the open batch, which is that of its first sampled call. */
  #traceparent: string | undefined;

  constructor(session: RemoteSession, context: BatchContext) {
    this.#session = session;
    this.#context = context;
  }

  add(endpoint: Endpoint, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    const draft = endpoint.draft(key, args);
    this.#traceparent ??= activeTraceparent();
    return (this.#open ?? this.#openBatch()).addDraft(endpoint, draft, options);
  }

  /** Sends the calls so far. */
  readonly send = (): void => {
    const batch = this.#open;
    this.#open = undefined;
    batch?.startDeadline();
    void batch?.run(0);
    this.#traceparent = undefined;
  };

  #openBatch(): SingleCalls {
    let errors: GpuActorsError[];
    const runCalls = ({ words, byteLength }: CallBatch): Promise<void> => {
      // Until it is sent, a call that is given up marks its record as skipped, and so changes nothing.
      batch.begun = false;
      const request = this.#session.start({
        ...SILO_REQUEST,
        label: 'A batch of calls',
        fields: { op: 'calls', records: words.subarray(0, byteLength / 4) },
        traceparent: this.#traceparent,
        onSent: () => void (batch.begun = true),
        onClose: () => batch.cancel('stopped'),
        finish(reply: CallsReply) {
          words.set(reply.records);
          ({ errors } = reply);
        },
      });
      this.#underWay.set(batch, request);
      this.#stopChecking ??= every(this.#context.clock, ABANDONED_CHECK_MS, () => this.#cancelAbandoned());
      return request.result;
    };
    const runner: BatchRunner = { runCalls, callError: (failure) => errors[failure - 1] };
    const batch: SingleCalls = new SingleCalls(this.#context, runner, () => this.#underWay.delete(batch));
    void settled.then(this.send);
    return (this.#open = batch.open(this.#session));
  }

  /** Cancels the batches whose callers have all given up. Polling for those costs a call nothing. */
  #cancelAbandoned(): void {
    for (const [batch, request] of this.#underWay) {
      if (!batch.abandoned) continue;
      this.#underWay.delete(batch);
      this.#session.cancel(request, new GpuActorsError('ABORTED', 'Every call of this batch has been given up.'));
    }
    if (this.#underWay.size === 0) this.#stopChecking = void this.#stopChecking!();
  }
}
