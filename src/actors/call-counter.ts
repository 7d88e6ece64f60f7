// Counts and times the calls that a client makes, as their callers see them end.

import type { Clock } from '../base/clock.js';
import { GpuActorsError } from '../base/errors.js';
import type { PendingCall } from '../base/pending-call.js';
import { METHOD_WORD } from '../engine/call-record.js';
import type { Method } from '../engine/plan.js';
import { isExpiry, type CallCount, type Counters } from '../telemetry/counters.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import type { AllCall, ManyCall } from './bulk-call.js';
import type { KeyedCall, Operation } from './operations.js';
import type { Caller } from './reference.js';
import type { Sends } from './sends.js';

/** The codes with which an engine answers a call that it has run. Any other means that its caller got no answer. */
const ANSWERS: readonly string[] = [
  'HANDLER_THREW',
  'INDEX_OUT_OF_RANGE',
  'VALUE_OUT_OF_RANGE',
  'UNDEFINED_VALUE',
  'STEP_BUDGET_EXCEEDED',
  'PARTLY_APPLIED',
];

/** How calls ended. `refused` is any error with which they got no answer, but for a deadline or a signal. */
export type Ending = 'answered' | 'failed' | 'expired' | 'refused';

export const callCounterOf = ({ clock, telemetry: { counters } }: { clock: Clock; telemetry: Telemetry }) =>
  counters && new CallCounter(counters, clock);

export class CallCounter {
  readonly #counters: Counters;
  readonly #clock: Clock;
  /** The method of the last calls, which is most often that of the next. */
  #last: { readonly method: Method; readonly count: CallCount } | undefined;

  constructor(counters: Counters, clock: Clock) {
    this.#counters = counters;
    this.#clock = clock;
  }

  /** Counts calls that have ended. In a cluster, those that were answered have been counted where they ran. */
  add(method: Method, ending: Ending, calls = 1): void {
    if (this.#counters.isClustered && (ending === 'answered' || ending === 'failed')) return;
    if (this.#last?.method !== method)
      this.#last = { method, count: this.#counters.callsTo(method.type.actor.name, method.name) };
    const { count } = this.#last;
    count.calls += calls;
    if (ending !== 'answered') count.failed += calls;
    if (ending === 'expired') count.expired += calls;
  }

  /** Counts a call that is rejected as it is made, and so reaches no engine. */
  addRefused(method: Method, error: unknown): void {
    this.add(method, isExpiry(error) ? 'expired' : 'refused');
  }

  /** How a call ended that was rejected with this error. */
  endingOf(error: unknown): Ending {
    this.#counters.health.noteError(error);
    if (isExpiry(error)) return 'expired';
    return error instanceof GpuActorsError && !ANSWERS.includes(error.code) ? 'refused' : 'failed';
  }

  /** Wraps the function that adds a one-way send, to count the sends that it refuses. */
  followSender(method: Method, send: Caller): Caller {
    return (key, options, args) => {
      try {
        return send(key, options, args, undefined);
      } catch (error) {
        this.addRefused(method, error);
        throw error;
      }
    };
  }

  /** Records a batch that has ended. One that was refused is left out, or an outage would look like a speed-up. */
  addBatch(kind: 'single' | 'bulk', size: number, startMs: number, ending: Ending): void {
    if (ending === 'refused') return;
    this.#counters.callDuration[kind].record((this.#clock.monotonicMs() - startMs) / 1000);
    this.#addSize(kind, size);
  }

  /** Gives an operation's result, which settles once its calls have been counted. */
  follow(operation: Operation, call: PendingCall): Promise<unknown> {
    const { op } = operation;
    if (op !== 'call' && op !== 'sends' && op !== 'all' && (op !== 'many' || operation.method.isLoad))
      return call.result;
    const startMs = this.#clock.monotonicMs();
    const count = (ending: Ending, result?: unknown): void =>
      op === 'sends' ? this.#addSends(operation, ending) : this.#addRows(operation, ending, startMs, result);
    return call.result.then(
      (result) => (count('answered', result), result),
      (error: unknown) => {
        count(call.signal.aborted ? 'expired' : this.endingOf(error));
        throw error;
      },
    );
  }

  #addRows(call: KeyedCall | ManyCall | AllCall, ending: Ending, startMs: number, result: unknown): void {
    const replies = call.op === 'call' ? undefined : (result as { keys?: object; errors: unknown[] } | undefined);
    const rows = call.op === 'call' ? 1 : (call.rows ?? (replies ? lengthOf(replies.keys!) : 1));
    const failed = replies?.errors.length ?? 0;
    this.add(call.method, ending, rows - failed);
    this.add(call.method, 'failed', failed);
    this.addBatch(call.op === 'call' ? 'single' : 'bulk', rows, startMs, ending);
  }

  /** Those whose turns failed are counted with their dead letters. */
  #addSends({ records: { words, byteLength }, endpoints }: Sends, ending: Ending): void {
    let size = 0;
    for (let at = 0, method; 4 * at < byteLength; at += method.recordBytes / 4, size++) {
      ({ method } = endpoints[words[at + METHOD_WORD]]);
      this.add(method, ending);
    }
    if (ending === 'answered') this.#addSize('single', size);
  }

  #addSize(kind: 'single' | 'bulk', size: number): void {
    if (!this.#counters.isClustered) this.#counters.batchSize[kind].record(size);
  }
}

/** The rows of a column of keys, which for a struct is an object of columns. */
const lengthOf = (column: { length?: unknown }): number =>
  typeof column.length === 'number' ? column.length : lengthOf(Object.values(column)[0] as object);
