import { systemClock } from '../../base/clock.js';
import { GpuActorsError } from '../../base/errors.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { randomId, systemRandom } from '../../base/random.js';
import { decodeHead } from '../protocol/decode.js';
import type { Frame } from '../protocol/frames.js';
import { protocolError, type Fields } from '../protocol/definitions.js';
import { DEVICE_OPERATIONS } from './device-operations.js';
import { SessionResources, type Operation } from './resources.js';
import { JobTimer, overrunError } from './job-timer.js';
import { SILO_OPERATIONS } from './silo-operations.js';
import type { TenantContext } from './context.js';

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
  /** With an error, it first tells the client that the session is over. */
  close(error?: GpuActorsError): void;
}

/** A request in a session's queue. */
interface Job {
  readonly frame: Frame;
  readonly responder: Responder;
  readonly arrivedMs: number;
  isDropped?: boolean;
  /** Set once it has begun. */
  operation?: Operation;
  /** The time limit, once it has been aborted for running past that. */
  overranMs?: number;
}

const OPERATIONS = new Map<unknown, Operation>(Object.entries({ ...DEVICE_OPERATIONS, ...SILO_OPERATIONS }));

const asError = (error: unknown): GpuActorsError =>
  error instanceof GpuActorsError ? error : protocolError(`A request could not be understood (${String(error)})`);

/** The service's side of one remote device or silo. It runs requests one by one, and outlives its connection. */
export class Session {
  readonly id = randomId(systemRandom);
  connection: SessionConnection | undefined;
  /** When it last had a connection or work. */
  usedAtMs = systemClock.monotonicMs();
  readonly #context: TenantContext;
  readonly #resources: SessionResources;
  readonly #onFault: () => void;
  readonly #lifecycle = new Lifecycle();
  readonly #jobs: Job[] = [];
  #working: Promise<void> | undefined;
  /** Times the running job. There is none while that waits for a turn or for its client. */
  #timer: JobTimer | undefined;
  /** Aborts the running job. Jobs share it until it has fired, since making one costs as much as a call. */
  #abort = new AbortController();

  /** `onFault` is called if the device is lost, after which the process cannot go on. */
  constructor(context: TenantContext, onFault: () => void) {
    context.meter.takeDevice();
    this.#context = context;
    this.#resources = new SessionResources(context, (head) => this.connection?.send(head));
    this.#onFault = onFault;
    this.#lifecycle.defer(() => context.meter.returnDevice());
    this.#lifecycle.defer(() => this.#resources.close().catch(onFault));
  }

  get isIdle(): boolean {
    return !this.#working;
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
    this.usedAtMs = systemClock.monotonicMs();
    this.#resources.hosted?.unsubscribeAll();
    for (const job of this.#jobs) job.isDropped ||= job.frame.head.op !== 'free';
    // Other work runs to its end, so that it has all of its effect or none.
    if (this.#jobs[0]?.frame.head.cancellable) this.#abort.abort();
  }

  /** Aborts a batch or a query that is past its limit. Each heartbeat gives it how long the thread was blocked. */
  checkTime(blockedMs: number): 'hung' | undefined {
    // The client could not have reconnected while the thread was blocked, so that is not part of its grace period.
    this.usedAtMs = Math.min(systemClock.monotonicMs(), this.usedAtMs + Math.max(0, blockedMs));
    const [[job], timer] = [this.#jobs, this.#timer];
    if (!timer) return undefined;
    const overrunMs = timer.overrunMs(blockedMs);
    if (overrunMs >= 0 && job.operation?.kind === 'batch' && !this.#abort.signal.aborted) {
      job.overranMs = timer.limitMs;
      this.#abort.abort();
    }
    return overrunMs >= this.#context.settings.hangMs ? 'hung' : undefined;
  }

  /** Answers the running job without waiting for it, and all the others, since the process is about to end. */
  abandon(running: GpuActorsError, rest: GpuActorsError): void {
    this.#jobs.forEach(({ frame, responder }, i) => responder.send({ id: frame.head.id, error: i ? rest : running }));
  }

  /** Frees everything, once the requests so far have run. */
  stop(): Promise<void> {
    return this.#lifecycle.stop(() => this.#working);
  }

  async #work(): Promise<void> {
    const { meter } = this.#context;
    while (this.#jobs.length > 0) {
      const [job] = this.#jobs;
      const operation = OPERATIONS.get(job.frame.head.op);
      const takesTurn = operation?.kind !== undefined;
      await job.responder.room();
      const turn = takesTurn && meter.enter();
      if (turn) await turn;
      if (!job.isDropped) await this.#run(job, operation);
      if (takesTurn) meter.leave();
      this.#jobs.shift();
      job.responder.done?.(job.frame);
    }
    this.#working = undefined;
    this.usedAtMs = systemClock.monotonicMs();
  }

  async #run(job: Job, operation: Operation | undefined): Promise<void> {
    const { frame, responder } = job;
    const { id } = frame.head;
    if (this.#abort.signal.aborted) this.#abort = new AbortController();
    const { signal } = this.#abort;
    const startTimer = (): void => void (this.#timer = new JobTimer(this.#context.settings.quota.runTimeMs));
    job.operation = operation;
    const sendPiece = (piece: unknown): Promise<void> | undefined => {
      if (job.isDropped) throw new GpuActorsError('ABORTED', 'No one is waiting for the rest of this reply.');
      responder.send({ id, piece });
      this.#timer = undefined;
      return responder.room()?.then(startTimer) ?? void startTimer();
    };
    let code: string | undefined;
    try {
      startTimer();
      if (!operation) throw protocolError('A request names no known operation');
      const fields = decodeHead(frame, this.#resources.arrayOf);
      const value = await operation.run(this.#resources, { fields, signal, sendPiece });
      responder.send({ id, value });
    } catch (cause) {
      const error = job.overranMs ? overrunError(asError(cause), job.overranMs) : asError(cause);
      ({ code } = error);
      if (code === 'DEVICE_LOST') this.#onFault();
      responder.send({ id, error });
    }
    if (operation) this.#context.requests?.record(frame.head, job.arrivedMs, code);
    // A silo rejects an aborted call at once, and its engine stops afterwards. That still counts as this job's time.
    if (signal.aborted) await this.#resources.hosted?.idle();
    this.#timer = undefined;
  }
}
