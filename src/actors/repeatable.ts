import { createHash } from 'node:crypto';
import { clearTimeout, setTimeout } from 'node:timers';
import { onAbort } from '../base/abort.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { FAILURE_WORD, KEY_OFFSET, METHOD_WORD } from '../engine/call-record.js';
import type { Engine, RowFailure } from '../engine/engine.js';
import type { Method } from '../engine/plan.js';
import { bytesOf } from '../schema/storage.js';
import type { Endpoint } from './call-batch.js';
import type { Work } from './task.js';

const MAX_NAME_BYTES = 256;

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

type KeptError = Pick<GpuActorsError, 'code' | 'message' | 'reason'>;

/** An outcome as plain data, or else the error of a call that was partly applied. */
export interface KeptReply {
  /** A digest of its method and its bytes. */
  readonly call: string;
  /** Not every stored reply has it. */
  readonly form?: string;
  readonly parts: readonly Uint8Array[];
  readonly errors: readonly (KeptError & { rows: number[] })[];
  readonly failedSends: number;
  readonly rejection?: KeptError;
}

export interface ReplyKeeper {
  get(key: string): KeptReply | undefined | Promise<KeptReply | undefined>;
  /** Throws unless it can take another key. */
  requireRoom?(): void;
  set(key: string, reply: KeptReply): unknown;
}

/** What tells a call from another with the same key. */
export interface Identity {
  readonly method: Method;
  /** How the call was made, which its bytes alone leave open. */
  readonly form: string;
  /** Each piece lasts until the next is asked for. */
  readonly bytes: Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
}

/**
 * Runs a call, or gives what it came to before. A call that has begun outlasts its caller for a while, since once it is
 * cut short, a retry can neither run nor be answered. So `run` gets a later signal than the caller's.
 */
export type Once = (
  identity: Identity,
  signal: AbortSignal,
  run: (signal: AbortSignal) => Promise<Outcome>,
) => Promise<Outcome>;

const GRACE_MS = 5000;

const keptError = ({ code, message, reason }: KeptError): KeptError => ({
  code,
  message,
  ...(reason !== undefined && { reason }),
});
const revived = ({ code, message, reason }: KeptError): GpuActorsError => new GpuActorsError(code, message, { reason });

export function onceFor(keeper: ReplyKeeper, key: string): Once {
  return async ({ method: { label, message }, form, bytes }, signal, run) => {
    const hash = createHash('sha256').update(JSON.stringify([label, message.returns]));
    for await (const piece of bytes) hash.update(piece);
    const call = hash.digest('base64').slice(0, 22);
    const kept = await keeper.get(key);
    if (kept) {
      if (kept.call !== call || (kept.form ?? form) !== form)
        throw invalidArgument(
          `${label}: the idempotencyKey ${describe(key)} was used for another call. Give each call its own.`,
        );
      if (kept.rejection) throw revived(kept.rejection);
      const errors = kept.errors.flatMap(({ rows, ...rest }) => {
        const error = revived(rest);
        return rows.map((index) => ({ index, error }));
      });
      return { parts: kept.parts, errors, failedSends: kept.failedSends };
    }
    keeper.requireRoom?.();
    const outcome = await withGrace(label, signal, run).catch((error: GpuActorsError) => {
      if (error.code === 'PARTLY_APPLIED')
        keeper.set(key, { call, form, parts: [], errors: [], failedSends: 0, rejection: keptError(error) });
      throw error;
    });
    const rows = new Map(outcome.errors.map(({ error }) => [error, [] as number[]]));
    for (const { index, error } of outcome.errors) rows.get(error)!.push(index);
    keeper.set(key, {
      ...outcome,
      call,
      form,
      errors: Array.from(rows, ([error, rows]) => ({ ...keptError(error), rows })),
    });
    return outcome;
  };
}

async function withGrace<T>(label: string, signal: AbortSignal, run: (later: AbortSignal) => Promise<T>): Promise<T> {
  const cutOff = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const startGrace = (): void => void (timer = setTimeout(() => cutOff.abort(), GRACE_MS));
  const unwatch = onAbort(signal, startGrace);
  if (signal.aborted) startGrace();
  try {
    const result = await run(cutOff.signal);
    if (!cutOff.signal.aborted) return result;
  } catch (error) {
    if (!cutOff.signal.aborted || (error as GpuActorsError).code === 'DEVICE_LOST') throw error;
  } finally {
    unwatch();
    clearTimeout(timer);
  }
  throw new GpuActorsError(
    'PARTLY_APPLIED',
    `${label} was still running ${GRACE_MS / 1000} s after its caller had given up, so the rest of it was dropped. ` +
      'Read the state, and allow such a call more time with timeoutMs.',
  );
}

/** A single call with an idempotency key, which is a batch of its own. It throws at once if an argument is wrong. */
export function singleWork(engine: Engine, endpoint: Endpoint, key: unknown, args: unknown, once: Once): Work<unknown> {
  const { method } = endpoint;
  const words = new Int32Array(method.recordBytes / 4);
  const [view, bytes] = [new DataView(words.buffer), bytesOf(words)];
  words[METHOD_WORD] = method.id;
  endpoint.encodeKey(view, KEY_OFFSET, key);
  endpoint.encodeArgs(view, method.argsOffset, args);
  return {
    label: method.label,
    changesState: true,
    async run(now, signal) {
      const identity = { method, form: 'get', bytes: [bytes.subarray(KEY_OFFSET, method.replyOffset)] };
      const { parts, errors } = await once(identity, signal, async (later) => {
        await engine.runCalls({
          words,
          byteLength: words.byteLength,
          now,
          get abandoned() {
            return later.aborted;
          },
        });
        const error = words[FAILURE_WORD] !== 0 && engine.callError(words[FAILURE_WORD], method);
        // A retry may find room.
        if (error && error.code === 'OUT_OF_MEMORY') throw error;
        return { parts: [bytes.slice(method.replyOffset)], errors: error ? [{ index: 0, error }] : [], failedSends: 0 };
      });
      if (errors.length > 0) throw errors[0].error;
      bytes.set(parts[0], method.replyOffset);
      return endpoint.decodeReply(view, method.replyOffset);
    },
  };
}
