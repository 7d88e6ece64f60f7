import type { Clock } from '../../base/clock.js';
import type { Expiry } from '../../base/deadline.js';
import { overloaded, type QueueLimits } from '../limits.js';
import { SiloTime } from './time.js';

/** An entry in the scheduler's queue: a batch, or anything else that has to keep its place among batches. */
export interface Job {
  next?: Job;
  /** Whether it runs even while the scheduler is held. */
  readonly isUrgent?: boolean;
  /** Whether it runs even if timers are due: it is no batch, or is the rest of one. */
  skipsTimers?: boolean;
  /** Settles the job's own promises, and never throws or rejects. It gives a promise if it goes on after returning. */
  run(now: number): Promise<void> | undefined;
  /** Called, perhaps more than once, if the job will outlast this turn of the event loop and so needs its timer. */
  startDeadline?(): void;
  /** Rejects whatever has not settled yet. */
  cancel?(why: Expiry): void;
}

/** The timers, which go ahead of any batch once they are due. `run` fires some of them. */
export interface OverdueWork {
  /** By the time of the last batch, and by the clock at this moment. */
  readonly isDue: boolean;
  readonly isDueNow: boolean;
  run(): Promise<void>;
  /** Called whenever the scheduler goes idle. */
  review(): void;
}

const settled = Promise.resolve();

/** Reading the clock costs half as much as a short call. So work outside the queue reads it after 16 of those, or one longer. */
const [CREDIT, COST_OF_A_RUN] = [4096, 256];

/** Runs jobs one at a time in the order added, and lets timers and I/O have a turn every millisecond. */
export class Scheduler {
  readonly limits: QueueLimits;
  /** Left out if no type has a timer. */
  timers: OverdueWork | undefined;
  readonly #clock: Clock;
  readonly #time: SiloTime;
  /** Set while timers fire ahead of a job. Time stands still for that job, or it might never get its turn. */
  #isCatchingUp = false;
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
  /** How much more work may run outside the queue before the clock is read again. */
  #credit = 0;
  /** `waiting`: it is held, and has jobs to run once it is not. */
  #hold: 'none' | 'held' | 'waiting' = 'none';

  constructor(limits: QueueLimits, clock: Clock, time: SiloTime) {
    this.#clock = clock;
    this.#time = time;
    this.limits = limits;
  }

  get isIdle(): boolean {
    return this.#state === 'idle';
  }

  /** Whether some job is waiting, and would run next. */
  get hasBacklog(): boolean {
    return this.#first !== undefined && this.#hold === 'none';
  }

  /** Whether a job that was added now would be the next to run, with nothing to hold it up. */
  get isFree(): boolean {
    return this.#state === 'idle' && this.#hold === 'none';
  }

  /** Whether work may run at once, outside the queue. It may not when the event loop is due a turn, or a timer is due. Call `charge` after it. */
  mayRunNow(): boolean {
    if (!this.isFree || this.timers?.isDueNow) return false;
    if (this.#credit <= 0 && !this.#isLoopDue(this.#clock.now())) this.#credit = CREDIT;
    return this.#credit > 0;
  }

  /** `work` is in turns and loop iterations. */
  charge(work: number): void {
    this.#credit -= COST_OF_A_RUN + work;
  }

  /** While it is held, a sentence on why, for the errors of calls that time out. */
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
    const job: Job = { next: this.#first, isUrgent: true, skipsTimers: true, run: action };
    this.#first = job;
    this.#last ??= job;
    this.#onAdded(job);
    if (this.#hold !== 'waiting') return;
    this.#hold = 'held';
    void settled.then(this.#runJobs);
  }

  /** Has the job that is running run again, once any urgent ones have. */
  again(job: Job): void {
    let before: Job | undefined;
    for (let each = this.#first; each?.isUrgent; each = each.next) before = each;
    job.next = before ? before.next : this.#first;
    if (before) before.next = job;
    else this.#first = job;
    if (!job.next) this.#last = job;
    this.#waiting++;
  }

  #onAdded(job: Job): void {
    this.#waiting++;
    if (this.#state === 'paused') {
      job.startDeadline?.();
    } else if (this.#state === 'idle') {
      this.#state = 'due';
      // Cheaper than queueMicrotask, which makes an async resource.
      void settled.then(this.#runJobs);
    }
  }

  /** Calls `action` once all the jobs so far are over. */
  after(action: () => void): void {
    this.add({ skipsTimers: true, run: () => void action() });
  }

  /** Keeps jobs from starting, for a reason that errors will give. With no reason, the holder lets go. */
  hold(holder: object, reason: string | undefined): void {
    if (reason) this.#holders.set(holder, reason);
    else this.#holders.delete(holder);
    const held = this.#holders.size > 0;
    const before = this.#hold;
    this.#hold = !held ? 'none' : before === 'none' ? 'held' : before;
    if (!held && before === 'waiting') void settled.then(this.#runJobs);
  }

  isHeldBy(holder: object): boolean {
    return this.#holders.has(holder);
  }

  cancelAll(why: Expiry): void {
    this.#current?.cancel?.(why);
    for (let job = this.#first; job; job = job.next) job.cancel?.(why);
  }

  readonly #runJobs = (): void => {
    this.#current = undefined;
    for (let job = this.#first; job; job = this.#first) {
      if (this.#hold !== 'none' && !job.isUrgent) {
        this.#hold = 'waiting';
        return this.#pause();
      }
      const wallMs = this.#clock.now();
      if (this.#isLoopDue(wallMs)) {
        this.#waitsForLoop = true;
        return this.#pause();
      }
      const now = this.#isCatchingUp ? this.#time.nowMs : this.#time.read(wallMs);
      if (this.timers && !job.skipsTimers && (this.#isCatchingUp = this.timers.isDue)) {
        void this.timers.run().then(this.#runJobs);
        return this.#pause();
      }
      this.#first = job.next;
      job.next = undefined;
      if (!this.#first) this.#last = undefined;
      this.#waiting--;
      const running = job.run(now);
      if (running) {
        this.#current = job;
        job.startDeadline?.();
        void running.then(this.#runJobs);
        return this.#pause();
      }
    }
    this.#state = 'idle';
    this.timers?.review();
  };

  #isLoopDue(now: number): boolean {
    if (this.#busySince !== undefined) return now !== this.#busySince;
    this.#busySince = now;
    this.#clock.immediate(this.#onLoopTurn);
    return false;
  }

  #pause(): void {
    if (this.#state !== 'paused') for (let job = this.#first; job; job = job.next) job.startDeadline?.();
    this.#state = 'paused';
  }

  readonly #onLoopTurn = (): void => {
    this.#busySince = undefined;
    if (!this.#waitsForLoop) return;
    this.#waitsForLoop = false;
    this.#runJobs();
  };
}
