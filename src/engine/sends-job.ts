// One-way calls, which come as call records: how a large batch of them runs as rows, and what becomes of those that fail.

import type { RunFailure } from '../compiler/failure-error.js';
import { layoutOf } from '../schema/layout.js';
import { bytesOf, viewOf } from '../schema/storage.js';
import type { Analysis } from './analysis.js';
import { FAILURE_WORD, KEY_OFFSET, METHOD_WORD } from './call-record.js';
import { messageSource } from './code/row-source.js';
import { DeadLetterWriter } from './dead-letters.js';
import type { CallBatch, Engine } from './engine.js';
import type { MessageLayout } from './message-layout.js';
import { messageTypeOf } from './message-type.js';
import type { Method, Plan } from './plan.js';
import { reused } from './reuse.js';
import type { RowJob } from './row-job.js';
import { storedKeys } from './store/stored-keys.js';
import { TurnErrors } from './turn-errors.js';
import type { FailureOf } from './turn-reports.js';

/** Rows have one size, so a batch goes as rows only if padding its records takes at most this many times their bytes. */
const MAX_PADDING = 4;

/** A row that fails gets a number in its record's failure word, which `failureOf` then reads. */
export type SendsJob = RowJob & { failureOf: FailureOf };

/** The batch as a job of rows, if that suits it. */
export function sendsJob(
  analysis: Analysis,
  { words, byteLength, now }: CallBatch,
  fewestRows: number,
  signal: AbortSignal,
): SendsJob | undefined {
  const { methods } = analysis.plan;
  const [starts, isUsed]: [number[], boolean[]] = [[], []];
  for (let at = 0; 4 * at < byteLength; at += methods[words[at + METHOD_WORD]]!.recordBytes / 4) {
    starts.push(at);
    isUsed[words[at + METHOD_WORD]] = true;
  }
  const recordTypes = methods.flatMap((_, method) => (isUsed[method] ? messageTypeOf(analysis.plan, { method }) : []));
  const stride = Math.max(...recordTypes.map(({ outboxBytes }) => outboxBytes));
  if (starts.length < fewestRows || starts.length * stride > MAX_PADDING * byteLength) return undefined;

  const records = new Int32Array((starts.length * stride) / 4);
  const moves = methods.map(
    (method) =>
      method &&
      movesOf(
        method,
        recordTypes.findIndex((each) => each.method === method),
      ),
  );
  starts.forEach((at, row) => {
    const [{ tag, from, to }, target] = [moves[words[at + METHOD_WORD]]!, (row * stride) / 4];
    records[target] = tag;
    for (let i = 0; i < from.length; i++) records[target + to[i]] = words[at + from[i]];
  });
  const failures: RunFailure[] = [];
  return {
    source: reused([analysis, sendsJob, recordTypes.map(({ id }) => id).join()], () =>
      messageSource(analysis, { recordTypes, stride }),
    ),
    rows: starts.length,
    now,
    signal,
    keys: { part: records, rowBytes: stride, perRow: true },
    args: [],
    replies: [],
    columns: ([address]) => address,
    async keysOf(type, { first, rows }) {
      const own = starts.slice(first, first + rows).filter((at) => methods[words[at + METHOD_WORD]]!.type === type);
      const offsets = own.map((at) => 4 * at + KEY_OFFSET);
      return storedKeys(type, words, offsets);
    },
    onFailures(entries, failureOf) {
      for (let i = 0; i < entries.length; i += 2)
        words[starts[entries[i]] + FAILURE_WORD] = failures.push(failureOf(entries[i + 1]));
    },
    failureOf: (failure) => failures[failure - 1],
  };
}

/** Which words of a call record go to which words of a message record. */
function movesOf({ type, message, argsOffset, outboxArgsOffset }: Method, tag: number) {
  const span = (offset: number, bytes: number): number[] =>
    Array.from({ length: Math.ceil(bytes / 4) }, (_, i) => offset / 4 + i);
  const [keyBytes, argBytes] = [layoutOf(type.actor.key).bytes, layoutOf(message.args).bytes];
  return {
    tag,
    from: [...span(KEY_OFFSET, keyBytes), ...span(argsOffset, argBytes)],
    to: [...span(type.outboxKeyOffset, keyBytes), ...span(outboxArgsOffset, argBytes)],
  };
}

/** The layout of a method's call record. */
const callLayoutOf = (method: Method): MessageLayout =>
  reused([method, callLayoutOf], () => ({
    actor: method.type.actor.name,
    message: method.name,
    bytes: method.replyOffset,
    key: { shape: method.type.actor.key, offset: KEY_OFFSET },
    args: { shape: method.message.args, offset: method.argsOffset },
  }));

/** The records that have a failure, as dead letters. */
export function failedSendsOf(
  plan: Plan,
  { words, byteLength }: Pick<CallBatch, 'words' | 'byteLength'>,
  errorOf: Engine['callError'],
): DeadLetterWriter {
  const [letters, errors, bytes, view] = [new DeadLetterWriter(), new TurnErrors(), bytesOf(words), viewOf(words)];
  const layouts: MessageLayout[] = [];
  for (let at = 0, method; 4 * at < byteLength; at += method.recordBytes / 4) {
    method = plan.methods[words[at + METHOD_WORD]]!;
    const failure = words[at + FAILURE_WORD];
    if (failure === 0) continue;
    letters.add(
      (layouts[method.id] ??= callLayoutOf(method)),
      bytes,
      4 * at,
      errorOf(failure, method, view, 4 * at, errors),
    );
  }
  return letters;
}
