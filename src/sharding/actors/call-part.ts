import { SingleCalls, type BatchContext, type BatchRunner } from '../../actors/call-batch.js';
import type { Draft } from '../../actors/call-records.js';
import { DEFAULT_TIMEOUT_MS, type CallOptions } from '../../base/deadline.js';
import type { GpuActorsError } from '../../base/errors.js';
import { revivedError } from '../../base/plain-error.js';
import { FAILURE_WORD, METHOD_WORD, SKIPPED } from '../../engine/call-record.js';
import type { TraceContext } from '../../telemetry/trace-context.js';
import type { RequestSender } from '../links/request-sender.js';
import { valueOf, type Answer } from '../links/envelope.js';
import type { ShardEndpoint } from './contracts.js';
import type { Batch, Order } from './order.js';
import { unpackFailures, type BatchTag, type CallsRequest, type CallsValue } from './requests.js';

const SAMPLED = '-01';

/** When a batch was made: by the wall clock, which its handlers see, and in monotonic time, for its deadlines. */
export interface BatchTime {
  readonly now: number;
  readonly madeMs: number;
}

/** Single calls that go to one shard as one request. The shard stands in for their engine. */
export class CallPart implements BatchRunner {
  readonly shard: string;
  readonly calls: SingleCalls;
  /** Where the calls of each batch start, in words, and its time. */
  readonly times: [first: number, now: number][] = [];
  readonly openedMs: number;
  readonly #requestSender: RequestSender;
  readonly #endpoints = new Map<number, ShardEndpoint>();
  readonly #errors: GpuActorsError[] = [];
  #lastEndpoint: ShardEndpoint | undefined;
  #now = -1;
  #deadlineMs = 0;
  /** A request can be in one trace only: that of its first call that is sampled. */
  #trace: TraceContext | undefined;
  #rejection: GpuActorsError | undefined;

  constructor(requestSender: RequestSender, shard: string, context: BatchContext, onEnd: () => void) {
    this.shard = shard;
    this.calls = new SingleCalls(context, this, onEnd).open();
    this.openedMs = context.clock.monotonicMs();
    this.#requestSender = requestSender;
  }

  add(
    endpoint: ShardEndpoint,
    draft: Draft,
    options: CallOptions | undefined,
    { now, madeMs }: BatchTime,
  ): Promise<unknown> {
    const first = this.calls.byteLength >>> 2;
    const reply = this.calls.addDraft(endpoint, draft, options);
    if (now !== this.#now) this.times.push([first, (this.#now = now)]);
    if (endpoint !== this.#lastEndpoint) this.#endpoints.set(endpoint.method.id, (this.#lastEndpoint = endpoint));
    if (!this.#trace?.traceparent?.endsWith(SAMPLED)) this.#trace = this.#requestSender.trace();
    this.#deadlineMs = Math.max(this.#deadlineMs, madeMs + (options?.timeoutMs ?? DEFAULT_TIMEOUT_MS));
    return reply;
  }

  send(batch: BatchTag, isAbandoned: () => boolean): Promise<Answer | undefined> {
    const { shard, calls, times } = this;
    const words = calls.words.subarray(0, calls.byteLength / 4);
    const methods = [...this.#endpoints].map(
      ([id, each]) => [id, each.signature, each.method.recordBytes / 4] as const,
    );
    const request: CallsRequest = { op: 'calls', batch, methods, times, words };
    const onSent = (): void => void (calls.begun = true);
    const sendOptions = { deadlineMs: this.#deadlineMs, trace: this.#trace, isAbandoned, onSent };
    return this.#requestSender.send(shard, request, sendOptions);
  }

  settle(answer: Answer | undefined): void {
    const error = answer?.error ?? answer?.aftermath?.error;
    if (!answer) this.calls.cancel('stopped');
    else if (error) this.#rejection = revivedError(error);
    else this.#fillIn(valueOf(answer));
    void this.calls.run(0);
  }

  runCalls(): undefined {
    if (this.#rejection) throw this.#rejection;
  }

  callError(failure: number): GpuActorsError {
    return this.#errors[failure - 1];
  }

  #fillIn({ replies, failures }: CallsValue): void {
    const { words, count } = this.calls;
    const failed = new Map(unpackFailures(failures, (row) => row).map(({ index, error }) => [index, error]));
    let [id, method] = [0, undefined as ShardEndpoint['method'] | undefined];
    for (let index = 0, at = 0, from = 0; index < count; index++, at += method!.recordBytes / 4) {
      const word = words[at + METHOD_WORD];
      if ((word & ~SKIPPED) !== id) method = this.#endpoints.get((id = word & ~SKIPPED))!.method;
      const error = failed.size > 0 ? failed.get(index) : undefined;
      words[at + FAILURE_WORD] = error ? this.#errors.push(error) : 0;
      if (error || word & SKIPPED) continue;
      for (let i = 0; i < method!.replyWords; i++) words[at + method!.replyOffset / 4 + i] = replies[from++];
    }
  }
}

/** Some parts as one step of their caller's order. If they may send, they are all of one batch. */
export function batchOf(order: Order, parts: readonly CallPart[], sends: boolean): Batch {
  return {
    isOfSingleCalls: true,
    holds: sends,
    async run() {
      const shards = parts.map(({ shard }) => shard);
      const now = parts.find(({ times }) => times.length > 0)?.times[0][1] ?? 0;
      const tag = order.tagFor(shards, sends, { now });
      const isAbandoned = (): boolean => parts.every(({ calls }) => calls.abandoned);
      const answers = await Promise.all(parts.map((part) => part.send(tag, isAbandoned)));
      // What one shard's calls cause may be counted by another shard, so they are answered together.
      const aftermath = answers.find((answer) => answer?.aftermath?.error)?.aftermath;
      parts.forEach((part, i) => part.settle(answers[i] && { ...answers[i], aftermath }));
    },
  };
}
