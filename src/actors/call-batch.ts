import type { Clock } from '../base/clock.js';
import {
  DEFAULT_TIMEOUT_MS,
  expiryError,
  unstoredError,
  watch,
  type CallOptions,
  type Expiry,
} from '../base/deadline.js';
import type { GpuActorsError } from '../base/errors.js';
import { ignore, type Settle } from '../base/hot-path.js';
import type { PendingCall } from '../base/pending-call.js';
import { FAILURE_WORD, METHOD_WORD, SKIPPED } from '../engine/call-record.js';
import type { CallBatch, Engine } from '../engine/engine.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { callCounterOf, type CallCounter, type Ending } from './call-counter.js';
import { CallRecords, type Draft, type Endpoint } from './call-records.js';
import type { Job } from './direct/scheduler.js';
import type { OutputGate } from './durable/output-gate.js';
import { overloaded, QUEUE_LIMITS, type QueueLimits } from './limits.js';

/** A batch that has grown past this is not kept for the next one. */
const REUSED_BYTES = 1 << 20;

/** The most calls that a batch makes room for in advance. Below it, a batch expects as many as the last had. */
const EXPECTED_CALLS = 4096;

/** What runs a batch: an engine, or a stand-in for one that is elsewhere. */
export type BatchRunner = Pick<Engine, 'runCalls' | 'callError'> & Partial<Pick<Engine, 'changesNothing'>>;

/** What all the batches of one port share, with a count of what waits in them. */
export class BatchContext {
  readonly clock: Clock;
  readonly counter: CallCounter | undefined;
  readonly limits: QueueLimits;
  readonly gate: OutputGate | undefined;
  calls = 0;
  bytes = 0;

  constructor({ clock, telemetry }: { clock: Clock; telemetry: Telemetry }, limits = QUEUE_LIMITS, gate?: OutputGate) {
    this.clock = clock;
    this.counter = callCounterOf({ clock, telemetry });
    this.limits = limits;
    this.gate = gate;
  }
}

/** A batch of single calls: their records, promises and deadlines. It can be used again once they have all settled. */
export class SingleCalls extends CallRecords implements Job, CallBatch {
  next: Job | undefined;
  now = 0;
  count = 0;
  begun = false;
  readonly #context: BatchContext;
  readonly #engine: BatchRunner;
  readonly #onEnd: ((batch: SingleCalls) => void) | undefined;
  readonly #gate: OutputGate | undefined;
  readonly #counter: CallCounter | undefined;
  #queue: PendingCall['queue'];
  #openedMs = 0;
  /** An endpoint, a resolve and a reject for each call. Each batch has a new array, since V8 must record each store to an old one. */
  #calls: (Endpoint | Settle)[] = [];
  #unsettled = 0;
  /** For each call that has options, what ends the watch on them. */
  #watches: Map<number, () => void> | undefined;
  #unwatchDefault: (() => void) | undefined;

  constructor(context: BatchContext, engine: BatchRunner, onEnd?: (batch: SingleCalls) => void) {
    super();
    this.#context = context;
    this.#counter = context.counter;
    this.#gate = context.gate;
    this.#engine = engine;
    this.#onEnd = onEnd;
  }

  get isReusable(): boolean {
    return this.words.byteLength <= REUSED_BYTES;
  }

  /** Whether every call has been given up. */
  get abandoned(): boolean {
    return this.#unsettled === 0;
  }

  /** Called before its first call is added, with what it will wait in. */
  open(queue?: PendingCall['queue']): this {
    this.#queue = queue;
    if (this.#counter) this.#openedMs = this.#context.clock.monotonicMs();
    return this;
  }

  /** Throws, and adds nothing, if the key or an argument is not of its type, or too much is waiting. */
  add(endpoint: Endpoint, key: unknown, args: unknown, options: CallOptions | undefined): Promise<unknown> {
    this.#requireRoom();
    this.write(endpoint, key, args);
    return this.#promiseFor(endpoint, options);
  }

  /** The same, for a port that must write the record first, since a getter's call could make it send this batch. */
  addDraft(endpoint: Endpoint, draft: Draft, options: CallOptions | undefined): Promise<unknown> {
    this.#requireRoom();
    this.reserve(this.byteLength + draft.recordBytes);
    this.append(draft);
    return this.#promiseFor(endpoint, options);
  }

  #requireRoom(): void {
    const { calls, bytes, limits } = this.#context;
    if (calls >= limits.calls) throw overloaded(`${limits.calls} calls`);
    if (bytes >= limits.bytes) throw overloaded(`${limits.bytes} bytes of calls`);
  }

  /** Counts the record that was added last, and gives its call's promise. */
  #promiseFor(endpoint: Endpoint, options: CallOptions | undefined): Promise<unknown> {
    const { recordBytes } = endpoint.method;
    this.#context.calls++;
    this.#context.bytes += recordBytes;
    const call = this.count++;
    const calls = this.#calls;
    calls[3 * call] = endpoint;
    const promise = new Promise((resolve, reject) => {
      calls[3 * call + 1] = resolve;
      calls[3 * call + 2] = reject;
    });
    this.#unsettled++;
    if (options) this.#watch(call, this.byteLength - recordBytes, options);
    return promise;
  }

  #watch(call: number, offset: number, options: CallOptions): void {
    (this.#watches ??= new Map()).set(
      call,
      watch(this.#context.clock, options, (why) => this.#withdraw(call, offset, why)),
    );
  }

  /** Most batches end before any timer could fire, so the default deadline is set only for those that do not. */
  startDeadline(): void {
    this.#unwatchDefault ??= watch(this.#context.clock, { timeoutMs: DEFAULT_TIMEOUT_MS }, (why) => {
      this.#each((call, offset) => this.#watches?.has(call) || this.#withdraw(call, offset, why));
    });
  }

  cancel(why: Expiry): void {
    this.#each((call, offset) => this.#withdraw(call, offset, why));
  }

  #each(visit: (call: number, offset: number) => unknown): void {
    for (let call = 0, offset = 0; call < this.count; call++) {
      visit(call, offset);
      offset += (this.#calls[3 * call] as Endpoint).method.recordBytes;
    }
  }

  /** Rejects one call. If the batch has not begun, the engine will skip its record. */
  #withdraw(call: number, offset: number, why: Expiry): void {
    const reject = this.#calls[3 * call + 2] as Settle;
    if (reject === ignore) return;
    if (!this.begun) this.words[(offset >>> 2) + METHOD_WORD] |= SKIPPED;
    this.#calls[3 * call + 1] = this.#calls[3 * call + 2] = ignore;
    this.#unsettled--;
    const { method } = this.#calls[3 * call] as Endpoint;
    this.#counter?.add(method, 'expired');
    reject(expiryError(method.label, why, this.begun, this.#queue?.holdReason));
  }

  run(now: number): Promise<void> | undefined {
    if (this.#gate?.failure) return this.#gate.recover().then(() => this.#start(now), this.#fail);
    return this.#start(now);
  }

  #start(now: number): Promise<void> | undefined {
    this.begun = true;
    this.now = now;
    try {
      const running = this.abandoned ? undefined : this.#engine.runCalls(this);
      if (running) return running.then(this.#onRun, this.#onError);
      this.#onRun();
    } catch (error) {
      this.#onError(error);
    }
    return undefined;
  }

  readonly #onRun = (): void => {
    if (!this.#gate) return this.#answer(undefined);
    // The errors are made now, since the engine forgets what a failure means once its next batch starts.
    const errors = new Map<number, GpuActorsError>();
    let changed = false;
    this.#each((call, offset) => {
      const { method } = this.#calls[3 * call] as Endpoint;
      const failure = this.#calls[3 * call + 1] === ignore ? 0 : this.words[(offset >>> 2) + FAILURE_WORD];
      if (failure !== 0) errors.set(offset, this.#engine.callError(failure, method, this.view, offset));
      changed ||= !this.#engine.changesNothing!(method);
    });
    this.#hold(() => this.#answer(errors), changed);
  };

  readonly #onError = (error: unknown): void => {
    if (this.#gate) this.#hold(() => this.#fail(error), true);
    else this.#fail(error);
  };

  #hold(release: () => void, changed: boolean): void {
    const fail = (cause: GpuActorsError): void => {
      this.#each((call) => {
        const { method } = this.#calls[3 * call] as Endpoint;
        (this.#calls[3 * call + 2] as Settle)(
          unstoredError(method.label, cause, !this.#engine.changesNothing!(method)),
        );
      });
      this.#endRejected('refused');
    };
    this.#gate!.hold({ release, fail, cancel: (why) => this.cancel(why) }, changed);
    if (this.begun) this.startDeadline();
  }

  #answer(errors: ReadonlyMap<number, GpuActorsError> | undefined): void {
    const calls = this.#calls;
    const counter = this.#counter;
    for (let i = 0, offset = 0; i < 3 * this.count; i += 3) {
      const { method, decodeReply } = calls[i] as Endpoint;
      if (calls[i + 1] !== ignore) {
        const failure = this.words[(offset >>> 2) + FAILURE_WORD];
        counter?.add(method, failure === 0 ? 'answered' : 'failed');
        if (failure === 0) (calls[i + 1] as Settle)(decodeReply(this.view, offset + method.replyOffset));
        else
          (calls[i + 2] as Settle)(errors?.get(offset) ?? this.#engine.callError(failure, method, this.view, offset));
      }
      offset += method.recordBytes;
    }
    this.#end('answered');
  }

  readonly #fail = (error: unknown): void => {
    this.#each((call) => (this.#calls[3 * call + 2] as Settle)(error));
    this.#endRejected(this.#counter?.endingOf(error) ?? 'refused');
  };

  /** Ends a batch that was rejected as a whole. The calls that had been given up were counted then. */
  #endRejected(ending: Ending): void {
    this.#each((call) => {
      if (this.#calls[3 * call + 2] !== ignore) this.#counter?.add((this.#calls[3 * call] as Endpoint).method, ending);
    });
    this.#end(this.abandoned ? 'expired' : ending);
  }

  #end(ending: Ending): void {
    const context = this.#context;
    if (this.count > 0) this.#counter?.addBatch('single', this.count, this.#openedMs, ending);
    context.calls -= this.count;
    context.bytes -= this.byteLength;
    this.#unwatchDefault?.();
    this.#watches?.forEach((unwatch) => unwatch());
    this.#unwatchDefault = this.#watches = undefined;
    this.#onEnd?.(this);
    this.#calls = new Array(3 * Math.min(this.count, EXPECTED_CALLS));
    this.byteLength = this.count = this.#unsettled = 0;
    this.begun = false;
  }
}
