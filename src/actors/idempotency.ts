// Idempotency keys: a call with a key runs once, and every retry gets its answer.

import { createHash } from 'node:crypto';
import { onAbort } from '../base/abort.js';
import { KEEP_ALIVE, type Clock } from '../base/clock.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { plainError, revivedError, type PlainError } from '../base/plain-error.js';
import type { RowFailure } from '../engine/engine.js';
import type { Method } from '../engine/plan.js';

export const MAX_NAME_BYTES = 256;

/** For an idempotency key, or the name of a consumer. */
export function checkName(name: unknown, what: string): string | undefined {
  if (name === undefined) return undefined;
  if (
    typeof name === 'string' &&
    name !== '' &&
    Buffer.byteLength(name) <= MAX_NAME_BYTES &&
    !/\p{Surrogate}/u.test(name)
  )
    return name;
  throw invalidArgument(
    `${what} is ${describe(name)}. Pass text of 1 to ${MAX_NAME_BYTES} bytes, with no lone surrogate.`,
  );
}

/** What a call came to. `parts` has the bytes of its replies. */
export interface Outcome {
  readonly parts: readonly Uint8Array[];
  readonly errors: RowFailure[];
  readonly failedSends: number;
}

/** An outcome as plain data, or else the error of a call that was partly applied. */
export interface KeptReply {
  /** A digest of its method and its bytes. */
  readonly call: string;
  /** Not every stored reply has it. */
  readonly form?: string;
  readonly parts: readonly Uint8Array[];
  readonly errors: readonly (PlainError & { rows: number[] })[];
  readonly failedSends: number;
  readonly rejection?: PlainError;
}

export const NO_REPLY: KeptReply = { call: '', parts: [], errors: [], failedSends: 0 };

/** Where replies are kept, by idempotency key. */
export interface ReplyStore {
  get(key: string): KeptReply | undefined | Promise<KeptReply | undefined>;
  /** Throws unless it can take another key. */
  requireRoom?(): void;
  set(key: string, reply: KeptReply): unknown;
}

/** What tells a call from another with the same key. */
export interface Identity {
  readonly key: string;
  readonly method: Method;
  /** How the call was made, which its bytes alone leave open. */
  readonly form: string;
  /** Each piece lasts until the next is asked for. */
  readonly bytes: Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
}

const GRACE_MS = 5000;

export const reusedKey = (label: string, key: string): GpuActorsError =>
  invalidArgument(`${label}: the idempotencyKey ${describe(key)} was used for another call. Give each call its own.`);

export const forgottenReply = (key: string): GpuActorsError =>
  new GpuActorsError(
    'REPLY_FORGOTTEN',
    `A call with the idempotencyKey ${describe(key)} has run already, and its reply was dropped to make room for ` +
      'newer ones. Do not repeat it. Read the state instead, or use `storage`, which keeps every reply.',
  );

/**
 * Runs a call, or gives what it came to before. A call that has begun outlasts its caller for a while, since once it is
 * cut short, a retry can neither run nor be answered. So `run` gets a later signal than the caller's.
 */
export async function runOnce(
  { replies, clock }: { replies: ReplyStore; clock: Clock },
  { key, method: { label, message }, form, bytes }: Identity,
  signal: AbortSignal,
  run: (signal: AbortSignal) => Promise<Outcome>,
): Promise<Outcome> {
  const hash = createHash('sha256').update(JSON.stringify([label, message.returns]));
  for await (const piece of bytes) hash.update(piece);
  const call = hash.digest('base64').slice(0, 22);
  const kept = await replies.get(key);
  if (kept) {
    if (kept.call !== call || (kept.form ?? form) !== form) throw reusedKey(label, key);
    if (kept.rejection) throw revivedError(kept.rejection);
    const errors = kept.errors.flatMap(({ rows, ...rest }) => {
      const error = revivedError(rest);
      return rows.map((index) => ({ index, error }));
    });
    return { parts: kept.parts, errors, failedSends: kept.failedSends };
  }
  replies.requireRoom?.();
  const outcome = await withGrace(clock, label, signal, run).catch((error: GpuActorsError) => {
    if (error.code === 'PARTLY_APPLIED') replies.set(key, { ...NO_REPLY, call, form, rejection: plainError(error) });
    throw error;
  });
  const rows = new Map(outcome.errors.map(({ error }) => [error, [] as number[]]));
  for (const { index, error } of outcome.errors) rows.get(error)!.push(index);
  const errors = Array.from(rows, ([error, rows]) => ({ ...plainError(error), rows }));
  replies.set(key, { ...outcome, call, form, errors });
  return outcome;
}

async function withGrace<T>(
  clock: Clock,
  label: string,
  signal: AbortSignal,
  run: (later: AbortSignal) => Promise<T>,
): Promise<T> {
  const cutOff = new AbortController();
  let cancel: (() => void) | undefined;
  const startGrace = (): void => void (cancel = clock.after(GRACE_MS, () => cutOff.abort(), KEEP_ALIVE));
  const unwatch = onAbort(signal, startGrace);
  if (signal.aborted) startGrace();
  try {
    const result = await run(cutOff.signal);
    if (!cutOff.signal.aborted) return result;
  } catch (error) {
    if (!cutOff.signal.aborted || (error as GpuActorsError).code === 'DEVICE_LOST') throw error;
  } finally {
    unwatch();
    cancel?.();
  }
  throw new GpuActorsError(
    'PARTLY_APPLIED',
    `${label} was still running ${GRACE_MS / 1000} s after its caller had given up, so the rest of it was dropped. ` +
      'Read the state, and allow such a call more time with timeoutMs.',
  );
}
