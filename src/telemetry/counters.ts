import { GpuActorsError } from '../base/errors.js';
import { Health } from './health.js';
import { Histogram } from './histogram.js';
import { SILO_METRICS } from './metrics.js';

export interface CallCount {
  readonly type: string;
  readonly method: string;
  calls: number;
  /** Those that ended in an error of any kind. */
  failed: number;
  /** Those of the failed that their callers gave up. */
  expired: number;
}

/** Some dead letters of one message or timer. */
export interface DeadLetterCount {
  readonly type: string;
  readonly method: string;
  count: number;
}

/** Whether an error says that a call passed its deadline or was aborted. */
export function isExpiry(error: unknown): boolean {
  if (!(error instanceof GpuActorsError)) return false;
  return error.code === 'OUTCOME_UNKNOWN' ? isExpiry(error.cause) : ['TIMEOUT', 'ABORTED'].includes(error.code);
}

/** The memory that holds the actors of one type. */
export interface StateMemory {
  readonly type: string;
  readonly deviceBytes: number;
  /** For the actors that have moved from the device to the host. */
  readonly hostBytes: number;
}

const durationOf = (kind: string): Histogram => new Histogram(SILO_METRICS.callDuration, { kind });
const sizeOf = (kind: string): Histogram => new Histogram(SILO_METRICS.batchSize, { kind });

/** The totals of one silo. All its engines and grain hosts share them, so they keep what a departed shard counted. */
export class Counters {
  /**
   * A call to an actor is counted by its caller, who sees every way in which it can end. A cluster's callers may have no
   * counters, so there the engine counts the calls that it runs, and a caller only those that get no answer.
   */
  readonly isClustered: boolean;
  readonly health: Health;
  rounds = 0;
  sends = 0;
  parks = 0;
  failedCommits = 0;
  shardMoves = 0;
  readonly callDuration = { single: durationOf('single'), bulk: durationOf('bulk'), grain: durationOf('grain') };
  readonly batchSize = { single: sizeOf('single'), bulk: sizeOf('bulk') };
  readonly commitDuration = new Histogram(SILO_METRICS.commitDuration);
  /** The engines that are running. */
  readonly engines = new Set<{ stateMemory(): StateMemory[] }>();
  readonly #calls = new Map<string, Map<string, CallCount>>();
  readonly #deadLetters = new Map<string, DeadLetterCount>();

  constructor(isClustered = false) {
    this.isClustered = isClustered;
    this.health = new Health(isClustered);
  }

  callsTo(type: string, method: string): CallCount {
    let methods = this.#calls.get(type);
    if (!methods) this.#calls.set(type, (methods = new Map()));
    let count = methods.get(method);
    if (!count) methods.set(method, (count = { type, method, calls: 0, failed: 0, expired: 0 }));
    return count;
  }

  addCall(type: string, method: string, hasFailed: boolean, isExpired: boolean): void {
    const count = this.callsTo(type, method);
    count.calls++;
    if (hasFailed) count.failed++;
    if (isExpired) count.expired++;
  }

  calls(): CallCount[] {
    return [...this.#calls.values()].flatMap((methods) => [...methods.values()]);
  }

  addDeadLetters({ type, method, count }: DeadLetterCount, isFromActor: boolean): void {
    const name = JSON.stringify([type, method]);
    this.#deadLetters.set(name, { type, method, count: count + (this.#deadLetters.get(name)?.count ?? 0) });
    // This is all that the caller of a one-way send hears of its failure. A timer cannot be called, and so has no count.
    const calls = isFromActor || this.isClustered ? undefined : this.#calls.get(type)?.get(method);
    if (calls) calls.failed += count;
  }

  deadLetters(): DeadLetterCount[] {
    return [...this.#deadLetters.values()];
  }

  /** The memory of each type, summed over the engines. */
  stateMemory(): StateMemory[] {
    const totals = new Map<string, StateMemory>();
    for (const { type, deviceBytes, hostBytes } of [...this.engines].flatMap((engine) => engine.stateMemory())) {
      const sum = totals.get(type) ?? { deviceBytes: 0, hostBytes: 0 };
      totals.set(type, { type, deviceBytes: sum.deviceBytes + deviceBytes, hostBytes: sum.hostBytes + hostBytes });
    }
    return [...totals.values()];
  }
}
