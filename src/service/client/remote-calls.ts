import { SingleCalls, type BatchContext, type Endpoint } from '../../actors/call-batch.js';
import type { CallOptions } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import { countingCalls } from '../../engine/call-counts.js';
import type { CallBatch } from '../../engine/engine.js';
import type { Plan } from '../../engine/plan.js';
import type { Call, Link } from './link.js';
import { activeTraceparent } from './traceparent.js';

const settled = Promise.resolve();

const ABANDONED_CHECK_MS = 100;

/** A silo's request waits for slow readers of events, and has a deadline, whose cancellation has to get through. */
export const SILO_REQUEST = { yields: true, isCancellable: true };

/** The call records, filled in. A failure in one is 1 more than its error's position. */
export interface CallsReply {
  readonly records: Int32Array;
  readonly errors: GpuActorsError[];
}

/** Gathers single calls into batches, each of which is one request. */
export class RemoteCalls {
  readonly #link: Link;
  readonly #plan: Plan;
  readonly #context: BatchContext;
  readonly #underWay = new Map<Call, SingleCalls>();
  #isChecking = false;
  #open: SingleCalls | undefined;
  /** That of the open batch's first call in a sampled trace. */
  #traceparent: string | undefined;

  constructor(link: Link, plan: Plan, context: BatchContext) {
    this.#link = link;
    this.#plan = plan;
    this.#context = context;
  }

  add(endpoint: Endpoint, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    this.#traceparent ??= activeTraceparent();
    return (this.#open ?? this.#openBatch()).add(endpoint, key, args, options);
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
      const call = this.#link.start({
        ...SILO_REQUEST,
        label: 'A batch of calls',
        fields: { op: 'calls', records: words.subarray(0, byteLength / 4) },
        traceparent: this.#traceparent,
        onSent: () => void (batch.begun = true),
        finish(reply: CallsReply) {
          words.set(reply.records);
          ({ errors } = reply);
        },
      });
      this.#track(call, batch);
      return call.result;
    };
    const { counters } = this.#context;
    const batch: SingleCalls = new SingleCalls(this.#context, {
      runCalls: counters ? countingCalls(runCalls, this.#plan, counters) : runCalls,
      callError: (failure) => errors[failure - 1],
    });
    void settled.then(this.send);
    return (this.#open = batch.open(this.#link));
  }

  #track(call: Call, batch: SingleCalls): void {
    const forget = (): void => void this.#underWay.delete(call);
    this.#underWay.set(call, batch);
    call.result.then(forget, forget);
    if (!this.#isChecking) this.#withdrawAbandonedSoon();
  }

  /** Stops the batches whose callers have all given up. It looks now and then, which costs a call nothing. */
  #withdrawAbandonedSoon(): void {
    this.#isChecking = this.#underWay.size > 0;
    if (!this.#isChecking) return;
    this.#context.clock.after(ABANDONED_CHECK_MS, () => {
      for (const [call, batch] of this.#underWay) {
        if (!batch.abandoned) continue;
        this.#underWay.delete(call);
        this.#link.withdraw(call, new GpuActorsError('ABORTED', 'Every call of this batch has been given up.'));
      }
      this.#withdrawAbandonedSoon();
    });
  }
}
