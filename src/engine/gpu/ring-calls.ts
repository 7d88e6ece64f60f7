import { systemClock } from '../../base/clock.js';
import type { Routine } from '../../device/routine.js';
import { FAILURE_WORD, METHOD_WORD, SKIPPED } from '../call-record.js';
import { hasOutput } from '../code/single-call.js';
import type { CallBatch } from '../engine.js';
import type { CallRunner, Halt, RunnerContext } from '../executor.js';
import { failuresOf, hasValues, type FailureOf } from '../turn-reports.js';
import type { Ring } from './ring.js';
import { USAGE_WORDS, UNFINISHED } from './ring-layout.js';
import { complete, spin, type Step } from './wait.js';

/** Feeds batches of single calls through the ring. */
export class RingCalls implements CallRunner {
  readonly routine: Routine;
  ranNothing = false;
  failureOf: FailureOf;
  readonly #ring: Ring;
  readonly #context: RunnerContext;
  readonly #usage = new Int32Array(USAGE_WORDS);
  #batch!: CallBatch;
  /** Word positions in the batch: the next record to write, and the next to collect. */
  #written = 0;
  #collected = 0;
  /** Whether a call has left the values of its failure on the device. */
  #hasLeftValues = false;
  #mayHaveLogged = false;
  /** The state of the entry that runs the batch's rounds. `unfinished`: the kernel has left some of them to the host. */
  #finish: 'needless' | 'due' | 'written' | 'unfinished' = 'needless';

  constructor(ring: Ring, context: RunnerContext) {
    this.routine = ring.routine;
    this.failureOf = failuresOf(ring.routine);
    this.#ring = ring;
    this.#context = context;
  }

  start(batch: CallBatch): Halt | undefined | Promise<Halt | undefined> {
    const ring = this.#ring;
    ring.noteBatch(systemClock.monotonicMs());
    // Entries are still in flight if the last batch failed at a stall.
    const renumbers = ring.inFlight > 0 || ring.needsRenumbering(batch.now);
    this.#batch = batch;
    this.#written = this.#collected = 0;
    this.#finish = 'needless';
    this.ranNothing = this.#hasLeftValues = this.#mayHaveLogged = false;
    if (!renumbers) return this.#run();
    return ring.park().then(() => {
      ring.renumber(batch.now);
      return this.#run();
    });
  }

  resume(skip: boolean): Halt | undefined | Promise<Halt | undefined> {
    if (skip) {
      this.#batch.words[this.#collected + METHOD_WORD] |= SKIPPED;
      this.#batch.words[this.#collected + FAILURE_WORD] = this.#ring.stall;
    }
    this.#ring.clearStall(skip);
    return this.#run();
  }

  pause(): Promise<void> {
    return this.#ring.park();
  }

  #run(): Promise<Halt | undefined> | undefined {
    try {
      const stopped = spin(this.#ring, this.#step);
      return stopped && !this.#halt() && !this.#hasReports ? undefined : this.#wait(stopped).catch(this.#recover);
    } catch (error) {
      return this.#recover(error);
    }
  }

  async #wait(stopped: boolean): Promise<Halt | undefined> {
    if (!stopped) await complete(this.#ring, this.#step);
    const halt = this.#halt();
    if (halt ?? this.#hasReports) await this.#ring.park();
    if (typeof halt === 'object') return halt;
    if (this.#hasLeftValues) this.failureOf = await this.#context.reports.failuresOf(this.routine);
    if (this.#mayHaveLogged) await this.#context.reports.printLines();
    return halt;
  }

  /** The host reads those only once the kernel has parked. */
  get #hasReports(): boolean {
    return this.#hasLeftValues || this.#mayHaveLogged;
  }

  #halt(): Halt | undefined {
    if (this.#ring.inFlight > 0) return { stall: this.#ring.stall, record: this.#collected };
    return this.#finish === 'unfinished' ? 'messages' : undefined;
  }

  /** Resets the ring after an error, since a launch that failed will never take the entries that are in it. */
  readonly #recover = async (error: unknown): Promise<never> => {
    await this.#ring.park().catch(() => {});
    this.ranNothing = this.#collected === 0 && this.#ring.isAllUntaken;
    this.#ring.renumber(this.#batch.now);
    throw error;
  };

  readonly #step: Step = () => {
    const ring = this.#ring;
    const collected = this.#collect();
    const published = this.#publish();
    if (ring.inFlight === 0) return 'done';
    if (this.#batch.abandoned) ring.abandon();
    ring.keepServing();
    if (ring.stall !== 0) return 'done';
    return collected || published ? 'progressed' : 'waiting';
  };

  #publish(): boolean {
    const [ring, { analysis }] = [this.#ring, this.#context];
    const { words, byteLength, now, abandoned } = this.#batch;
    const hasCalls = (): boolean => this.#written * 4 < byteLength && !abandoned;
    while (hasCalls() && ring.hasRoom) {
      const id = words[this.#written + METHOD_WORD];
      const method = analysis.plan.methods[id & ~SKIPPED]!;
      const sendsOrEmits = id < SKIPPED && hasOutput(analysis, method);
      const inOrder = sendsOrEmits || analysis.usesHeap[method.id] || analysis.logs[method.id];
      this.#mayHaveLogged ||= analysis.logs[method.id] || (sendsOrEmits && analysis.roundsLog);
      if (sendsOrEmits) this.#finish = 'due';
      if (id < SKIPPED) ring.write(id, inOrder, now, words, this.#written, method.requestWords);
      else ring.write(0, false, now);
      this.#written += method.recordBytes / 4;
    }
    if (this.#finish === 'due' && !hasCalls() && ring.hasRoom) {
      ring.write(ring.layout.finishId, true, now);
      this.#finish = 'written';
    }
    return ring.publish();
  }

  #collect(): boolean {
    const { words } = this.#batch;
    const before = this.#collected;
    while (this.#collected < this.#written) {
      const id = words[this.#collected + METHOD_WORD];
      const method = this.#context.analysis.plan.methods[id & ~SKIPPED]!;
      if (!this.#ring.collect(id < SKIPPED ? method : undefined, words, this.#collected))
        return this.#collected > before;
      this.#hasLeftValues ||= hasValues(words[this.#collected + FAILURE_WORD]);
      this.#collected += method.recordBytes / 4;
    }
    if (this.#finish === 'written') this.#collectFinish();
    return this.#collected > before;
  }

  #collectFinish(): void {
    const [ring, { sink, analysis, outboxes }] = [this.#ring, this.#context];
    const reply = ring.peek();
    if (reply < 0) return;
    const reportsUsage = reply !== UNFINISHED && ring.layout.usage !== 0;
    if (reportsUsage && !ring.receive(ring.layout.usage, this.#usage, 0, USAGE_WORDS)) return;
    if (reply > 0 && reply !== UNFINISHED && sink.listening) {
      const events = new Int32Array(reply);
      if (!ring.receive(ring.layout.events, events, 0, reply)) return;
      sink.events(analysis.events, new Uint8Array(events.buffer));
    }
    if (reportsUsage) outboxes.countUsage(this.#usage[0] >>> 0, this.#usage[1] >>> 0);
    ring.collect();
    this.#finish = reply === UNFINISHED ? 'unfinished' : 'needless';
  }
}
