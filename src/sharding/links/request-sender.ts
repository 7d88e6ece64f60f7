import type { CallOptions, Expiry } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import { PendingCall } from '../../base/pending-call.js';
import { captureTrace, type TraceContext } from '../../telemetry/trace-context.js';
import { GOODBYE, unordered, weightOf, type Answer, type Request } from './envelope.js';
import { Link, type OutgoingRequest } from './link.js';
import { uniqueName, type Network } from './network.js';

/** The most that one caller may have waiting. */
export const SENDER_LIMITS = { requests: 1 << 20, bytes: 2 ** 30 };

export type SendOptions = Omit<OutgoingRequest, 'request' | 'bytes' | 'settle'>;

/** What one request may hold, with its reply. */
const MAX_REQUEST_BYTES = 2 ** 30;

export function requireSendable(label: string, bytes: number): void {
  if (bytes > MAX_REQUEST_BYTES)
    throw new GpuActorsError(
      'LIMIT_EXCEEDED',
      `${label} has ${bytes} bytes for one shard, which takes ${MAX_REQUEST_BYTES}. Split it.`,
    );
}

/** Sends one caller's requests to shards, over a link to each, and gives its calls their deadlines. */
export class RequestSender {
  readonly network: Network;
  readonly name: string;
  readonly #links = new Map<string, Link>();
  /** How to give up each call that is waiting. */
  readonly #calls = new Set<(why: Expiry) => void>();
  #requests = 0;
  #bytes = 0;
  #isClosed = false;
  #whenIdle: (() => void)[] = [];

  constructor(network: Network, name = uniqueName(network)) {
    this.network = network;
    this.name = name;
  }

  requireRoom(): void {
    const { requests, bytes } = SENDER_LIMITS;
    if (this.#requests < requests && this.#bytes < bytes) return;
    const limit = this.#requests >= requests ? `${requests} requests` : `${bytes} bytes`;
    const message = `This caller has ${limit} waiting for shards already. Await some calls before making more.`;
    throw new GpuActorsError('OVERLOADED', message);
  }

  /** The number of the latest request to each shard that may not have run it, once `next` have each been sent one more. */
  lastNumbersAfter(next: readonly string[]): Record<string, number> {
    const numbers: Record<string, number> = {};
    for (const [shard, { last, isSettled }] of this.#links) if (!isSettled) numbers[shard] = last;
    for (const shard of next) numbers[shard] = (this.#links.get(shard)?.last ?? 0) + 1;
    return numbers;
  }

  /** The trace that the calling code is in. */
  trace(): TraceContext | undefined {
    return this.network.telemetry.tracer && captureTrace();
  }

  /** Sends a request in order, and gives its answer, or nothing if it was abandoned. */
  send<R extends Request>(shard: string, request: R, sendOptions: SendOptions): Promise<Answer | undefined> {
    if (this.#isClosed) return Promise.resolve(undefined);
    const error = this.network.problemOf?.(shard);
    if (error) return Promise.resolve({ error });
    if (!this.#links.has(shard)) this.#links.set(shard, new Link(this.network, this.name, shard));
    const bytes = weightOf(request);
    this.#requests++;
    this.#bytes += bytes;
    return new Promise((resolve) => {
      const settle = (answer: Answer | undefined): void => {
        this.#requests--;
        this.#bytes -= bytes;
        resolve(answer);
      };
      this.#links.get(shard)!.send({ ...sendOptions, request, bytes, settle });
    });
  }

  /** Makes a call with a deadline. `start` sends its requests, each with the options that it is given. */
  call<T>(
    label: string,
    options: CallOptions | undefined,
    changesState: boolean,
    start: (sendOptions: SendOptions) => Promise<T>,
  ): Promise<T> {
    const call = new PendingCall<T>(this.network.clock, label, options, changesState);
    this.run(call, start);
    return call.result;
  }

  /** The same, for a call that has been made already. */
  run<T>(call: PendingCall<T>, start: (sendOptions: SendOptions) => Promise<T>): void {
    const end = (): void => {
      this.#calls.delete(call.cancel);
      if (this.#calls.size === 0) for (const wake of this.#whenIdle.splice(0)) wake();
    };
    this.#calls.add(call.cancel);
    call.onCancel = end;
    const sendOptions = {
      deadlineMs: call.deadlineMs,
      trace: this.trace(),
      isAbandoned: () => call.isOver,
      onSent: call.begin,
    };
    new Promise<T>((settle) => settle(start(sendOptions))).then(
      (value) => (end(), call.resolve(value)),
      (error: unknown) => (end(), failCall(call, error)),
    );
  }

  /** A call that is one request. */
  request<R extends Request>(label: string, shard: string, request: R, options?: CallOptions): Promise<Answer> {
    return this.call(label, options, true, (sendOptions) => this.send(shard, request, sendOptions).then(answered));
  }

  get isIdle(): boolean {
    return this.#calls.size === 0;
  }

  /** Settles once no call is waiting. */
  async idle(): Promise<void> {
    while (this.#calls.size > 0) await new Promise<void>((wake) => this.#whenIdle.push(wake));
  }

  /** Gives up whatever is left. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    for (const giveUp of this.#calls) giveUp('stopped');
    for (const [shard, link] of this.#links) {
      const { isSettled } = link;
      link.close();
      // A shard that misses this forgets the caller in time. One that may yet get a late request must not forget it.
      if (isSettled) this.network.deliver(unordered(shard, this.name, GOODBYE), () => {});
    }
  }
}

const UNANSWERED = Symbol('unanswered');

/** Gives a request's answer inside `call`. If there is none, it ends that call as stopped. */
export function answered(answer: Answer | undefined): Answer {
  if (!answer) throw UNANSWERED;
  return answer;
}

/** Rejects a call with what its requests threw. */
export const failCall = <T>(call: PendingCall<T>, error: unknown): void =>
  error === UNANSWERED ? call.cancel('stopped') : call.reject(error);
