import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { FAILURE_WORD, KEY_OFFSET, METHOD_WORD } from '../engine/call-record.js';
import type { ColumnPart, Engine, RowFailure } from '../engine/engine.js';
import type { Method } from '../engine/plan.js';
import { invalidArgument } from '../schema/codec.js';
import { describe } from '../schema/describe.js';
import { GpuActorsError } from '../schema/errors.js';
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
  readonly call: string;
  readonly parts: readonly Uint8Array[];
  readonly errors: readonly (KeptError & { rows: number[] })[];
  readonly failedSends: number;
  readonly rejection?: KeptError;
}

export interface ReplyKeeper {
  get(key: string): KeptReply | undefined | Promise<KeptReply | undefined>;
  set(key: string, reply: KeptReply): unknown;
}

const RECENT_BYTES = 256 << 20;

/** Where a silo with no storage keeps them. */
export const recentReplies = (): ReplyKeeper =>
  new LRUCache<string, KeptReply>({
    maxSize: RECENT_BYTES,
    sizeCalculation: ({ parts, errors }) =>
      parts.reduce((sum, part) => sum + part.length, 1024) +
      errors.reduce((sum, { rows }) => sum + 256 + 8 * rows.length, 0),
  });

/** Runs a call, or gives what it came to before. `inputs` tell it from another call with the same key. */
export type Once = (method: Method, inputs: readonly ColumnPart[], run: () => Promise<Outcome>) => Promise<Outcome>;

const keptError = ({ code, message, reason }: KeptError): KeptError => ({
  code,
  message,
  ...(reason !== undefined && { reason }),
});
const revived = ({ code, message, reason }: KeptError): GpuActorsError => new GpuActorsError(code, message, { reason });

export function onceFor(keeper: ReplyKeeper, key: string): Once {
  return async ({ label, message }, inputs, run) => {
    const hash = createHash('sha256').update(JSON.stringify([label, message.returns]));
    for (const input of inputs) hash.update(typeof input === 'number' ? 'device' : bytesOf(input));
    const call = hash.digest('base64').slice(0, 22);
    const kept = await keeper.get(key);
    if (kept) {
      if (kept.call !== call)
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
    const outcome = await run().catch((error: GpuActorsError) => {
      if (error.code === 'PARTLY_APPLIED')
        keeper.set(key, { call, parts: [], errors: [], failedSends: 0, rejection: keptError(error) });
      throw error;
    });
    const rows = new Map(outcome.errors.map(({ error }) => [error, [] as number[]]));
    for (const { index, error } of outcome.errors) rows.get(error)!.push(index);
    keeper.set(key, { ...outcome, call, errors: Array.from(rows, ([error, rows]) => ({ ...keptError(error), rows })) });
    return outcome;
  };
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
    async run(now) {
      const { parts, errors } = await once(method, [bytes.subarray(KEY_OFFSET, method.replyOffset)], async () => {
        await engine.runCalls({ words, byteLength: words.byteLength, now, abandoned: false });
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
