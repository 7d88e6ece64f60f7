import { Histogram } from './histogram.js';
import { SILO_METRICS } from './metrics.js';

export interface CallCount {
  readonly type: string;
  readonly method: string;
  calls: number;
  failed: number;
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
  expiredCalls = 0;
  rounds = 0;
  sends = 0;
  deadLetters = 0;
  parks = 0;
  failedCommits = 0;
  shardMoves = 0;
  readonly callDuration = { single: durationOf('single'), bulk: durationOf('bulk'), grain: durationOf('grain') };
  readonly batchSize = { single: sizeOf('single'), bulk: sizeOf('bulk') };
  readonly commitDuration = new Histogram(SILO_METRICS.commitDuration);
  /** The engines that are running. */
  readonly engines = new Set<{ stateMemory(): StateMemory[] }>();
  readonly #calls = new Map<string, Map<string, CallCount>>();

  callsTo(type: string, method: string): CallCount {
    let methods = this.#calls.get(type);
    if (!methods) this.#calls.set(type, (methods = new Map()));
    let count = methods.get(method);
    if (!count) methods.set(method, (count = { type, method, calls: 0, failed: 0 }));
    return count;
  }

  calls(): CallCount[] {
    return [...this.#calls.values()].flatMap((methods) => [...methods.values()]);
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
