import { randomUUID } from 'node:crypto';
import { GpuActorsError } from '../../schema/errors.js';
import { decodeHead } from '../protocol/decode.js';
import type { Frame } from '../protocol/frames.js';
import { protocolError, type Fields } from '../protocol/terms.js';
import type { Connection } from './connection.js';
import { DEVICE_OPERATIONS } from './device-operations.js';
import { Holdings, type Operation } from './holdings.js';
import { PULSE_MS } from './messages.js';
import { SILO_OPERATIONS } from './silo-operations.js';
import type { Tenancy } from './tenancy.js';

/** Where the replies to a request go. */
export interface Responder {
  send(head: Fields): void;
  /** Gives a promise if the client has much left to read. */
  room(): Promise<void> | undefined;
  /** The request has left the queue. */
  done?(frame: Frame): void;
}

interface Job {
  readonly frame: Frame;
  readonly responder: Responder;
  readonly arrivedMs: number;
  cancellation?: AbortController;
  isDropped?: boolean;
}

const OPERATIONS = new Map<unknown, Operation>(Object.entries({ ...DEVICE_OPERATIONS, ...SILO_OPERATIONS }));

const asError = (error: unknown): GpuActorsError =>
  error instanceof GpuActorsError ? error : protocolError(`A request could not be understood (${String(error)})`);

/** What one remote device or silo is to the service. It runs requests one at a time, in order, and outlives its connection. */
export class Session {
  readonly id = randomUUID();
  connection: Connection | undefined;
  /** When it last had a connection or work. */
  usedAt = performance.now();
  readonly #tenancy: Tenancy;
  readonly #holdings: Holdings;
  readonly #onFault: () => void;
  readonly #jobs: Job[] = [];
  #working: Promise<void> | undefined;
  #closing: Promise<void> | undefined;
  /** For the job that is running, unless it waits for a turn or for its client. */
  #clock: { startMs: number; blockedMs: number; limitMs: number } | undefined;

  constructor(tenancy: Tenancy, onFault: () => void) {
    tenancy.meter.takeDevice();
    this.#tenancy = tenancy;
    this.#holdings = new Holdings(tenancy, (head) => this.connection?.send(head));
    this.#onFault = onFault;
  }

  get isIdle(): boolean {
    return !this.#working;
  }

  get isClosed(): boolean {
    return this.#closing !== undefined;
  }

  submit(frame: Frame, responder: Responder): void {
    const cancellation = frame.head.cancellable ? new AbortController() : undefined;
    this.#jobs.push({ frame, responder, cancellation, arrivedMs: performance.now() });
    this.#working ??= this.#work();
  }

  /** A request that has not begun is answered at once. One that has is stopped, if it can be. */
  cancel(id: unknown): void {
    const job = this.#jobs.find(({ frame }) => frame.head.id === id);
    if (!job || job.isDropped) return;
    if (job === this.#jobs[0] && this.#clock) return job.cancellation?.abort();
    job.isDropped = true;
    const error = new GpuActorsError('ABORTED', 'The call was aborted before it began, and changed nothing.');
    job.responder.send({ id, error });
  }

  /** Its client has been told that what it was waiting for is lost, so only what frees memory is still worth doing. */
  detach(): void {
    this.connection = undefined;
    this.usedAt = performance.now();
    this.#holdings.hosted?.unsubscribeAll();
    for (const job of this.#jobs) job.isDropped ||= job.frame.head.op !== 'free';
    this.#jobs[0]?.cancellation?.abort();
  }

  /**
   * Gives the limit that the running job will have passed by the next pulse, if it will. Compiling blocks the thread,
   * so the longest time for which it was blocked does not count. The service watches that from outside.
   */
  overrunMs(blockedMs: number): number | undefined {
    const clock = this.#clock;
    if (!clock) return undefined;
    const { limitMs } = clock;
    const elapsedMs = performance.now() - clock.startMs;
    clock.blockedMs = Math.max(clock.blockedMs, Math.min(blockedMs, elapsedMs));
    return elapsedMs - clock.blockedMs + Math.min(PULSE_MS, limitMs / 20) >= limitMs ? limitMs : undefined;
  }

  /** Answers the running job without waiting for it, and all the others, since the process is about to end. */
  abandon(running: GpuActorsError, rest: GpuActorsError): void {
    this.#jobs.forEach(({ frame, responder }, i) => responder.send({ id: frame.head.id, error: i ? rest : running }));
  }

  /** Frees everything, once the requests so far have run. */
  close(): Promise<void> {
    return (this.#closing ??= (async () => {
      await this.#working;
      await this.#holdings.release().catch(() => this.#onFault());
      this.#tenancy.meter.giveDevice();
    })());
  }

  async #work(): Promise<void> {
    const { meter } = this.#tenancy;
    while (this.#jobs.length > 0) {
      const [job] = this.#jobs;
      const operation = OPERATIONS.get(job.frame.head.op);
      const takesTurn = operation?.kind === 'runs';
      await job.responder.room();
      const turn = takesTurn && meter.enter();
      if (turn) await turn;
      if (!job.isDropped) await this.#run(job, operation);
      if (takesTurn) meter.leave();
      this.#jobs.shift();
      job.responder.done?.(job.frame);
    }
    this.#working = undefined;
    this.usedAt = performance.now();
  }

  async #run(job: Job, operation: Operation | undefined): Promise<void> {
    const { frame, responder, cancellation } = job;
    const { id } = frame.head;
    const startClock = (): void => {
      // It keeps the limit that it began with, since that is when its kernel was told to stop.
      const { quota, compileMs } = this.#tenancy.settings;
      const limitMs = Math.max(quota.runTimeMs, operation?.kind === 'compiles' ? compileMs : 0);
      this.#clock = { startMs: performance.now(), blockedMs: 0, limitMs };
    };
    const sendPiece = (piece: unknown): Promise<void> | undefined => {
      if (job.isDropped) throw new GpuActorsError('ABORTED', 'No one is waiting for the rest of this reply.');
      responder.send({ id, piece });
      this.#clock = undefined;
      return responder.room()?.then(startClock) ?? void startClock();
    };
    let code: string | undefined;
    try {
      startClock();
      if (!operation) throw protocolError('A request names no known operation');
      const fields = decodeHead(frame, this.#holdings.arrayOf);
      const value = await operation.run(this.#holdings, { fields, signal: cancellation?.signal, sendPiece });
      responder.send({ id, value });
    } catch (cause) {
      const error = asError(cause);
      ({ code } = error);
      if (code === 'DEVICE_LOST') this.#onFault();
      responder.send({ id, error });
    }
    if (operation) this.#tenancy.requests?.note(frame.head, job.arrivedMs, code);
    this.#clock = undefined;
  }
}
