import { randomUUID } from 'node:crypto';
import { GpuActorsError } from '../../base/errors.js';
import { decodeHead } from '../protocol/decode.js';
import type { Frame } from '../protocol/frames.js';
import { protocolError, type Fields } from '../protocol/terms.js';
import type { Connection } from './connection.js';
import { DEVICE_OPERATIONS } from './device-operations.js';
import { Holdings, type Operation } from './holdings.js';
import { JobClock, overrunError } from './job-clock.js';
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
  isDropped?: boolean;
  /** Set once it has begun. */
  operation?: Operation;
  /** Set once it has been told to stop for running past this limit. */
  overranMs?: number;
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
  #clock: JobClock | undefined;
  /** Stops the job that is running. Jobs share it until it has been used, since making one costs as much as a call. */
  #stopping = new AbortController();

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
    this.#jobs.push({ frame, responder, arrivedMs: performance.now() });
    this.#working ??= this.#work();
  }

  /** A request that has not begun is answered at once. One that has is stopped, if it can be. */
  cancel(id: unknown): void {
    const job = this.#jobs.find(({ frame }) => frame.head.id === id);
    if (!job || job.isDropped) return;
    if (job === this.#jobs[0] && this.#clock) return this.#stopping.abort();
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
    // Other work runs to its end, so that it has all of its effect or none.
    if (this.#jobs[0]?.frame.head.cancellable) this.#stopping.abort();
  }

  /** To be called at every pulse, with how long the thread was blocked. It stops a batch or a query that is past its limit. */
  checkTime(blockedMs: number): 'hung' | undefined {
    // Its client could not have come back in that time.
    this.usedAt = Math.min(performance.now(), this.usedAt + Math.max(0, blockedMs));
    const [[job], clock] = [this.#jobs, this.#clock];
    if (!clock) return undefined;
    const overrunMs = clock.overrunMs(blockedMs);
    if (overrunMs >= 0 && job.operation?.kind === 'batch' && !this.#stopping.signal.aborted) {
      job.overranMs = clock.limitMs;
      this.#stopping.abort();
    }
    return overrunMs >= this.#tenancy.settings.hangMs ? 'hung' : undefined;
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
    this.usedAt = performance.now();
  }

  async #run(job: Job, operation: Operation | undefined): Promise<void> {
    const { frame, responder } = job;
    const { id } = frame.head;
    if (this.#stopping.signal.aborted) this.#stopping = new AbortController();
    const { signal } = this.#stopping;
    const startClock = (): void => void (this.#clock = new JobClock(this.#tenancy.settings.quota.runTimeMs));
    job.operation = operation;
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
      const value = await operation.run(this.#holdings, { fields, signal, sendPiece });
      responder.send({ id, value });
    } catch (cause) {
      const error = job.overranMs ? overrunError(asError(cause), job.overranMs) : asError(cause);
      ({ code } = error);
      if (code === 'DEVICE_LOST') this.#onFault();
      responder.send({ id, error });
    }
    if (operation) this.#tenancy.requests?.note(frame.head, job.arrivedMs, code);
    // A silo answers a stopped call at once, and winds it down afterwards. That is still this job's time.
    if (signal.aborted) await this.#holdings.hosted?.idle();
    this.#clock = undefined;
  }
}
