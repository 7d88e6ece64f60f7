import { setTimeout } from 'node:timers';
import { SingleCalls, type Endpoint } from '../../actors/call-batch.js';
import type { CallOptions } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import { countingCalls } from '../../engine/call-counts.js';
import type { CallBatch, Engine } from '../../engine/engine.js';
import type { Plan } from '../../engine/plan.js';
import type { Counters } from '../../telemetry/counters.js';
import type { Call, Link } from './link.js';
import { activeTraceparent } from './traceparent.js';

const settled = Promise.resolve();

const ABANDONED_CHECK_MS = 100;

/** Gathers single calls into batches, each of which is one request. Unlike local ones, several can be under way. */
export class RemoteCalls {
  readonly #link: Link;
  readonly #plan: Plan;
  readonly #counters: Counters | undefined;
  readonly #underWay = new Map<Call, SingleCalls>();
  #checking: NodeJS.Timeout | undefined;
  #open: SingleCalls | undefined;
  /** That of the open batch's first call in a sampled trace. */
  #traceparent: string | undefined;

  constructor(link: Link, plan: Plan, counters: Counters | undefined) {
    this.#plan = plan;
    this.#counters = counters;
    this.#link = link;
  }

  /** A call with an idempotency key is a batch of its own. */
  add(
    endpoint: Endpoint,
    key: unknown,
    args: unknown,
    options?: CallOptions,
    idempotencyKey?: string,
  ): Promise<unknown> {
    if (idempotencyKey !== undefined) this.flush();
    this.#traceparent ??= activeTraceparent();
    if (idempotencyKey === undefined) return (this.#open ?? this.#begin()).add(endpoint, key, args, options);
    try {
      return this.#begin(idempotencyKey).add(endpoint, key, args, options);
    } finally {
      this.flush();
    }
  }

  /** Sends the calls so far. */
  readonly flush = (): void => {
    const batch = this.#open;
    this.#open = undefined;
    batch?.linger();
    void batch?.run(0);
    this.#traceparent = undefined;
  };

  #begin(idempotencyKey?: string): SingleCalls {
    let errors: GpuActorsError[];
    const engine: Pick<Engine, 'runCalls' | 'callError'> = {
      runCalls: ({ words, byteLength }: CallBatch) => {
        // Until it is sent, a call that is given up marks its record as skipped, and so changes nothing.
        batch.begun = false;
        const call = this.#link.start({
          label: 'A batch of calls',
          fields: { op: 'calls', records: words.subarray(0, byteLength / 4), idempotencyKey },
          traceparent: this.#traceparent,
          yields: true,
          onSent: () => void (batch.begun = true),
          finish(reply: { records: Int32Array; errors: GpuActorsError[] }) {
            words.set(reply.records);
            ({ errors } = reply);
          },
        });
        this.#track(call, batch);
        return call.result;
      },
      callError: (failure) => errors[failure - 1],
    };
    if (this.#counters) engine.runCalls = countingCalls(engine.runCalls, this.#plan, this.#counters);
    void settled.then(this.flush);
    const batch = new SingleCalls(engine as Engine, () => {}, undefined, this.#counters);
    batch.scheduler = this.#link;
    return (this.#open = batch.open());
  }

  #track(call: Call, batch: SingleCalls): void {
    const forget = (): void => void this.#underWay.delete(call);
    this.#underWay.set(call, batch);
    call.result.then(forget, forget);
    this.#checking ??= setTimeout(this.#withdrawAbandoned, ABANDONED_CHECK_MS).unref();
  }

  /** Stops the batches whose callers have all given up. As on a local silo, it looks now and then, which costs a call nothing. */
  readonly #withdrawAbandoned = (): void => {
    for (const [call, batch] of this.#underWay) {
      if (!batch.abandoned) continue;
      this.#underWay.delete(call);
      this.#link.withdraw(call, new GpuActorsError('ABORTED', 'Every call of this batch has been given up.'));
    }
    this.#checking = this.#underWay.size > 0 ? this.#checking!.refresh() : undefined;
  };
}
