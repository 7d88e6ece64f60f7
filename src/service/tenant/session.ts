import { setImmediate } from 'node:timers/promises';
import { systemClock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { randomId, systemRandom } from '../../base/random.js';
import { decodeHead } from '../protocol/decode.js';
import type { Frame } from '../protocol/frames.js';
import { protocolError, type Fields } from '../protocol/definitions.js';
import { DEVICE_OPERATIONS } from './device-operations.js';
import { SessionResources, type Operation } from './resources.js';
import { hungError, overrunError } from './overrun-errors.js';
import { BATCH_OPERATIONS, SILO_OPERATIONS } from './silo-operations.js';
import { failProcess, type TenantContext } from './context.js';

/** Where the replies to a request go. */
interface Responder {
  send(head: Fields): void;
  /** Gives a promise, to wait for before sending more, if the client has much left to read. */
  room(): Promise<void> | undefined;
  /** Called once the request has left the session's queue. */
  done?(frame: Frame): void;
}

export interface SessionConnection extends Responder {
  /** It has nothing left to send, and no transfer is coming in. */
  readonly isQuiet: boolean;
  /** The client has much left to read. */
  readonly isBehind: boolean;
  /** With an error, it first tells the client that the session is over. */
  close(error?: GpuActorsError): void;
}

/** A request in a session's queue. */
interface Job {
  readonly frame: Frame;
  readonly responder: Responder;
  readonly arrivedMs: number;
  isDropped?: boolean;
  /** The time limit, once it has been aborted for running past that. */
  overranMs?: number;
}

const OPERATIONS = new Map<unknown, Operation>(
  Object.entries({ ...DEVICE_OPERATIONS, ...SILO_OPERATIONS, ...BATCH_OPERATIONS }),
);
const BATCHES = new Set<unknown>(Object.keys(BATCH_OPERATIONS));

/** The request that a session makes of itself when a timer is due, and where its reply goes. */
const WAKE: Frame = { head: { op: 'wake' }, parts: [], byteLength: 0 };
const NO_ONE: Responder = { send() {}, room: () => undefined };
const WAKE_RETRY_MS = 100;

const onFault = (): void => failProcess('faulted the device');

const asError = (error: unknown): GpuActorsError =>
  error instanceof GpuActorsError ? error : protocolError(`A request could not be understood (${String(error)})`);

/** The service's side of one remote device or silo. It runs requests one by one, and outlives its connection. */
export class Session {
  readonly id = randomId(systemRandom);
  connection: SessionConnection | undefined;
  readonly #context: TenantContext;
  readonly #resources: SessionResources;
  readonly #lifecycle = new Lifecycle();
  readonly #jobs: Job[] = [];
  #working: Promise<void> | undefined;
  /** When it last had a connection or work. */
  #usedAtMs = systemClock.monotonicMs();
  #isHung = false;
  /** Times the running job, against the limit that it began with. There is none while the job waits. */
  #timer: { readonly startMs: number; readonly limitMs: number; blockedMs: number } | undefined;
  /** Aborts the running job. Jobs share it until it has fired, since making one costs as much as a call. */
  #abort = new AbortController();

  constructor(context: TenantContext) {
    context.meter.takeDevice();
    this.#context = context;
    this.#resources = new SessionResources(context, {
      notify: (head) => this.connection?.send(head),
      room: () => this.connection?.room(),
      isBehind: this.#isBehind,
      timers: { wake: this.#wake, isBlocked: this.#areTimersBlocked, isAbandoned: () => this.#abort.signal.aborted },
    });
    this.#lifecycle.defer(() => context.meter.returnDevice());
    this.#lifecycle.defer(() => this.#resources.close().catch(onFault));
  }

  /** It has no work, and nothing is on its way to or from the client. */
  get isQuiet(): boolean {
    return !this.#working && (this.connection?.isQuiet ?? true);
  }

  /** It has no work, and has been stopped or has been without its client for the grace period. */
  get isOver(): boolean {
    const isExpired = !this.connection && systemClock.monotonicMs() - this.#usedAtMs > this.#context.settings.graceMs;
    return !this.#working && (!this.isRunning || isExpired);
  }

  get isRunning(): boolean {
    return this.#lifecycle.isRunning;
  }

  submit(frame: Frame, responder: Responder): void {
    this.#jobs.push({ frame, responder, arrivedMs: systemClock.monotonicMs() });
    this.#working ??= this.#work();
  }

  /** Cancels a request. One that has not begun is answered at once, and one that has is aborted if it can be. */
  cancel(id: unknown): void {
    const job = this.#jobs.find(({ frame }) => frame.head.id === id);
    if (!job || job.isDropped) return;
    if (job === this.#jobs[0] && this.#timer) return this.#abort.abort();
    job.isDropped = true;
    const error = new GpuActorsError('ABORTED', 'The call was aborted before it began, and changed nothing.');
    job.responder.send({ id, error });
  }

  /** Handles a lost connection. The client rejects its calls then, so only those that free memory still run. */
  detach(): void {
    this.connection = undefined;
    this.#usedAtMs = systemClock.monotonicMs();
    this.#resources.hosted?.unsubscribeAll();
    for (const job of this.#jobs) job.isDropped ||= job.frame.head.op !== 'free' && job.frame !== WAKE;
    // Other work runs to its end, so that it has all of its effect or none.
    if (this.#jobs[0]?.frame.head.cancellable) this.#abort.abort();
  }

  /** Aborts a batch that is past its limit, and reports a hang. `blockedMs` is how long the thread was just blocked. */
  checkTime(blockedMs: number): void {
    // The client could not have reconnected while the thread was blocked, so that is not part of its grace period.
    this.#usedAtMs = Math.min(systemClock.monotonicMs(), this.#usedAtMs + Math.max(0, blockedMs));
    const [[job], timer] = [this.#jobs, this.#timer];
    if (!timer) return;
    const elapsedMs = systemClock.monotonicMs() - timer.startMs;
    // The longest block is taken to be compiling, and does not count. Missing heartbeats show a thread that is stuck.
    timer.blockedMs = Math.max(timer.blockedMs, Math.min(blockedMs, elapsedMs));
    const overrunMs = elapsedMs - timer.blockedMs - timer.limitMs;
    // A kernel applies the limit itself, so that its build does not count.
    if (overrunMs >= 0 && BATCHES.has(job.frame.head.op) && !this.#abort.signal.aborted) {
      job.overranMs = timer.limitMs;
      this.#abort.abort();
    }
    if (overrunMs < this.#context.settings.hangMs) return;
    this.#isHung = true;
    failProcess('hung in work that could not be stopped');
  }

  /** Answers every job now, the running one included, since the process is about to end. */
  close(error: GpuActorsError): void {
    for (const [position, { frame, responder }] of this.#jobs.entries())
      responder.send({ id: frame.head.id, error: position === 0 && this.#isHung ? hungError() : error });
    this.connection?.close(error);
  }

  /** Frees everything, once the requests so far have run. */
  stop(): Promise<void> {
    return this.#lifecycle.stop(() => this.#working);
  }

  readonly #isBehind = (): boolean => this.connection?.isBehind ?? true;

  /** Timers fire only as part of a batch, which has its share and its time limit, and in a wake only while their events are read. */
  readonly #areTimersBlocked = (): boolean => {
    const frame = this.#timer && this.#jobs[0].frame;
    return !BATCHES.has(frame?.head.op) || this.#abort.signal.aborted || (frame === WAKE && this.#isBehind());
  };

  /** Timers wait while there is no client or the service is stopping, or they would keep the session from ever ending. */
  readonly #wake = (): void => {
    if (!this.isRunning || this.#context.refusal) return;
    if (this.connection) this.submit(WAKE, NO_ONE);
    else systemClock.after(WAKE_RETRY_MS, this.#wake);
  };

  readonly #startTimer = (): void => {
    const limitMs = this.#context.settings.quota.runTimeMs;
    this.#timer = { startMs: systemClock.monotonicMs(), limitMs, blockedMs: 0 };
  };

  async #work(): Promise<void> {
    const { meter } = this.#context;
    while (this.#jobs.length > 0) {
      const [job] = this.#jobs;
      const usesDevice = job.frame.head.op === 'run' || BATCHES.has(job.frame.head.op);
      await job.responder.room();
      const waiting = usesDevice && meter.enter();
      if (waiting) await waiting;
      if (!job.isDropped) await this.#run(job);
      if (usesDevice) meter.leave();
      this.#jobs.shift();
      job.responder.done?.(job.frame);
    }
    this.#working = undefined;
    this.#usedAtMs = systemClock.monotonicMs();
  }

  async #run(job: Job): Promise<void> {
    const { frame, responder } = job;
    const { id, op } = frame.head;
    const operation = OPERATIONS.get(op);
    if (this.#abort.signal.aborted) this.#abort = new AbortController();
    const { signal } = this.#abort;
    const sendPiece = (piece: unknown): Promise<void> | undefined => {
      if (job.isDropped) throw new GpuActorsError('ABORTED', 'No one is waiting for the rest of this reply.');
      responder.send({ id, piece });
      this.#timer = undefined;
      return responder.room()?.then(this.#startTimer) ?? void this.#startTimer();
    };
    let code: string | undefined;
    try {
      this.#startTimer();
      if (!operation) throw protocolError('A request names no known operation');
      const fields = decodeHead(frame, this.#resources.arrayOf);
      let value: unknown;
      try {
        value = await operation(this.#resources, fields, { signal, sendPiece });
      } finally {
        // This lets the feeds send a batch's events before its reply.
        if (BATCHES.has(op) && this.#resources.hosted?.feeds.size) await setImmediate();
      }
      responder.send({ id, value });
    } catch (cause) {
      const error = job.overranMs
        ? overrunError(asError(cause), job.overranMs)
        : this.#resources.reword(asError(cause));
      ({ code } = error);
      if (code === 'DEVICE_LOST') onFault();
      responder.send({ id, error });
    }
    if (operation && frame !== WAKE) this.#context.requests?.record(frame.head, job.arrivedMs, code);
    // A silo rejects an aborted call at once, and its engine stops afterwards. That still counts as this job's time.
    if (signal.aborted) await this.#resources.hosted?.idle();
    this.#timer = undefined;
  }
}
