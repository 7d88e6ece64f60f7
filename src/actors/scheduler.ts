import { setImmediate } from 'node:timers';
import type { Expiry } from '../base/deadline.js';
import { GpuActorsError } from '../base/errors.js';

/** A batch, or anything else that has to keep its place among them. */
export interface Job {
  next?: Job;
  /** The scheduler sets it, so that a job which expires can say what it was waiting for. */
  scheduler?: Pick<Scheduler, 'holdReason'>;
  /** It runs even while the scheduler is held. */
  readonly isUrgent?: boolean;
  /** Settles the job's own promises, and never throws or rejects. It gives a promise if it goes on after returning. */
  run(now: number): Promise<void> | undefined;
  /** Says that the job will not be over within this turn of the event loop. It may be called more than once. */
  linger(): void;
  /** Rejects whatever has not settled yet. */
  cancel(why: Expiry): void;
}

/** The most that may wait in a silo: batches of any kind, single calls, and the bytes of those. */
export const QUEUE_LIMITS = { batches: 1 << 20, calls: 1 << 23, bytes: 1 << 30 };
export type QueueLimits = typeof QUEUE_LIMITS;

export const overloaded = (what: string): GpuActorsError =>
  new GpuActorsError(
    'OVERLOADED',
    `This silo has ${what} waiting already. Await some calls before making more, or use many().`,
  );

const settled = Promise.resolve();

/** Runs jobs one at a time in the order added, and lets timers and I/O have a turn every millisecond. */
export class Scheduler {
  readonly limits: QueueLimits;
  /** Gives batches their time, if that is not the system's. */
  readonly #now: (() => number) | undefined;
  readonly #holders = new Map<object, string>();
  #first: Job | undefined;
  #last: Job | undefined;
  #waiting = 0;
  #current: Job | undefined;
  /** `due`: a microtask will run the jobs. `paused`: they wait for a job that is running, or for the event loop. */
  #state: 'idle' | 'due' | 'paused' = 'idle';
  /** When jobs first ran since the event loop last had a turn. */
  #busySince: number | undefined;
  #waitsForLoop = false;
  /** `waiting`: it is held, and has jobs to run once it is not. */
  #hold: 'none' | 'held' | 'waiting' = 'none';

  constructor(limits: QueueLimits, now?: () => number) {
    this.#now = now;
    this.limits = limits;
  }

  get isIdle(): boolean {
    return this.#state === 'idle';
  }

  /** A sentence on why it starts no job, while that is so. */
  get holdReason(): string | undefined {
    return this.#holders.values().next().value;
  }

  requireRoom(): void {
    if (this.#waiting >= this.limits.batches) throw overloaded(`${this.limits.batches} batches`);
  }

  add(job: Job): void {
    if (this.#last) this.#last.next = job;
    else this.#first = job;
    this.#last = job;
    this.#onAdded(job);
  }

  /** Runs `action` as soon as no job is running, ahead of those that wait and even if it is held. It never rejects. */
  next(action: () => Promise<void> | undefined): void {
    const job = { next: this.#first, isUrgent: true, run: action, linger() {}, cancel() {} };
    this.#first = job;
    this.#last ??= job;
    this.#onAdded(job);
    if (this.#hold !== 'waiting') return;
    this.#hold = 'held';
    void settled.then(this.#runJobs);
  }

  #onAdded(job: Job): void {
    this.#waiting++;
    job.scheduler = this;
    if (this.#state === 'paused') {
      job.linger();
    } else if (this.#state === 'idle') {
      this.#state = 'due';
      // Cheaper than queueMicrotask, which makes an async resource.
      void settled.then(this.#runJobs);
    }
  }

  /** Calls `action` once all the jobs so far are over. */
  after(action: () => void): void {
    this.add({ run: () => void action(), linger() {}, cancel() {} });
  }

  /** While anyone holds it, it starts no job. With no reason, the holder lets go. */
  hold(holder: object, reason: string | undefined): void {
    if (reason) this.#holders.set(holder, reason);
    else this.#holders.delete(holder);
    const held = this.#holders.size > 0;
    const before = this.#hold;
    this.#hold = !held ? 'none' : before === 'none' ? 'held' : before;
    if (!held && before === 'waiting') void settled.then(this.#runJobs);
  }

  cancelAll(why: Expiry): void {
    this.#current?.cancel(why);
    for (let job = this.#first; job; job = job.next) job.cancel(why);
  }

  readonly #runJobs = (): void => {
    this.#current = undefined;
    for (let job = this.#first; job; job = this.#first) {
      if (this.#hold !== 'none' && !job.isUrgent) {
        this.#hold = 'waiting';
        return this.#pause();
      }
      const now = Date.now();
      if (this.#busySince === undefined) {
        this.#busySince = now;
        setImmediate(this.#onLoopTurn);
      } else if (now !== this.#busySince) {
        this.#waitsForLoop = true;
        return this.#pause();
      }
      this.#first = job.next;
      job.next = undefined;
      if (!this.#first) this.#last = undefined;
      this.#waiting--;
      const running = job.run(this.#now?.() ?? now);
      if (running) {
        this.#current = job;
        job.linger();
        void running.then(this.#runJobs);
        return this.#pause();
      }
    }
    this.#state = 'idle';
  };

  #pause(): void {
    if (this.#state !== 'paused') for (let job = this.#first; job; job = job.next) job.linger();
    this.#state = 'paused';
  }

  readonly #onLoopTurn = (): void => {
    this.#busySince = undefined;
    if (!this.#waitsForLoop) return;
    this.#waitsForLoop = false;
    this.#runJobs();
  };
}
