import type { CallCount, Counters } from '../telemetry/counters.js';
import { FAILURE_WORD, METHOD_WORD, SKIPPED } from './call-record.js';
import type { CallBatch, Engine } from './engine.js';
import type { Method, Plan } from './plan.js';

/** Wraps `runCalls` so that each batch's calls and failures are counted when it ends. */
export function countingCalls(runCalls: Engine['runCalls'], { methods }: Plan, counters: Counters): Engine['runCalls'] {
  const counts: CallCount[] = [];
  const recordWords = methods.map((method) => (method ? method.recordBytes / 4 : 0));
  const countOf = (id: number): CallCount => counters.callsTo(methods[id]!.type.actor.name, methods[id]!.name);

  function count({ words, byteLength }: CallBatch, hasFailed: boolean): void {
    let size = 0;
    for (let at = 0; 4 * at < byteLength; at += recordWords[words[at + METHOD_WORD] & ~SKIPPED]) {
      const id = words[at + METHOD_WORD];
      if (id >= SKIPPED) continue;
      const count = (counts[id] ??= countOf(id));
      count.calls++;
      if (hasFailed || words[at + FAILURE_WORD] !== 0) count.failed++;
      size++;
    }
    counters.batchSize.single.record(size);
  }

  return (batch) => {
    const running = runCalls(batch);
    if (!running) return void count(batch, false);
    return running.then(
      () => count(batch, false),
      (error) => (count(batch, true), Promise.reject(error)),
    );
  };
}

export function countRows(counters: Counters, { type, name }: Method, rows: number, failed: number): void {
  const count = counters.callsTo(type.actor.name, name);
  count.calls += rows;
  count.failed += failed;
  counters.batchSize.bulk.record(rows);
}
