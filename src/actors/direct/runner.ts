import type { WorkOrder } from '../../device/work-order.js';
import { FAILURE_WORD } from '../../engine/call-record.js';
import type { BulkCall, CallBatch, RowFailure } from '../../engine/engine.js';
import { arraysIn } from '../../schema/collection-column.js';
import { assembleColumn, rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import { bytesOf, columnClass, STORAGE, viewOf, type TypedArray } from '../../schema/storage.js';
import { newReplies, valuesOf, type AllCall, type ManyCall } from '../bulk-call.js';
import { runOnce, type Identity, type Outcome } from '../idempotency.js';
import { inputOf, replyOf, type KeyedCall, type Operation } from '../operations.js';
import { prepareQuery } from '../queries.js';
import { requirePeekSize } from '../result-policy.js';
import type { Core } from './core.js';

/** Whoever waits for an operation. Once its signal fires, no one wants the rest. */
export interface Waiter {
  readonly signal: AbortSignal;
}

/** Runs an operation as one batch. It gives a promise only if it could not finish at once. */
export type Run = (now: number, waiter: Waiter) => unknown;

/** What a `Run` gives if it has done a part of its work, and has to be run again before any later call. */
export const UNFINISHED_RUN = Symbol('unfinished');

/** A bulk call that asks for its signal only if it turns out to need one. */
class LazyBulkCall implements BulkCall {
  readonly method: BulkCall['method'];
  readonly rows: number;
  readonly keys: BulkCall['keys'];
  readonly args: BulkCall['args'];
  readonly collections: BulkCall['collections'];
  readonly replies: BulkCall['replies'];
  readonly now: number;
  readonly done: BulkCall['done'];
  readonly #waiter: Waiter;

  constructor(
    { method, rows, keys, args, collections, done }: ManyCall,
    replies: BulkCall['replies'],
    now: number,
    waiter: Waiter,
  ) {
    this.method = method;
    this.rows = rows;
    this.keys = keys;
    this.args = args;
    this.collections = collections;
    this.replies = replies;
    this.done = done;
    this.now = now;
    this.#waiter = waiter;
  }

  get signal(): AbortSignal {
    return this.#waiter.signal;
  }
}

/** One-way calls, as the engine takes them. */
class SendBatch implements CallBatch {
  readonly isOneWay = true;
  readonly words: Int32Array;
  readonly byteLength: number;
  readonly now: number;
  readonly #waiter: Waiter;

  constructor(words: Int32Array, byteLength: number, now: number, waiter: Waiter) {
    this.words = words;
    this.byteLength = byteLength;
    this.now = now;
    this.#waiter = waiter;
  }

  get abandoned(): boolean {
    return this.#waiter.signal.aborted;
  }
}

type Failures = Omit<Outcome, 'parts'>;

const inRowOrder = ({ errors, failedSends }: Failures): Failures => ({
  errors: errors.sort((a, b) => a.index - b.index),
  failedSends,
});

/** Runs operations on one engine, for the direct port and for a shard. */
export class OperationRunner {
  readonly #core: Core;
  readonly #order: WorkOrder;

  constructor(core: Core, order: WorkOrder) {
    this.#core = core;
    this.#order = order;
  }

  /** Does now what cannot wait for the operation's turn, such as reading what its functions capture. */
  prepare(operation: Operation): Run {
    const { engine } = this.#core;
    switch (operation.op) {
      case 'call':
        return (now, { signal }) => this.#runKeyed(operation, now, signal);
      case 'sends': {
        const { records } = operation;
        return (now, waiter) =>
          this.runSends(records.words, records.byteLength, records.hasBegun ? records.now! : now, waiter);
      }
      case 'many': {
        const replies = operation.done?.replies ?? operation.into ?? newReplies(operation.method, operation.rows);
        const resultOf = ({ errors, failedSends }: Failures) => ({
          values: valuesOf(operation, replies),
          errors,
          failedSends,
        });
        return (now, waiter) => {
          const running = this.runMany(new LazyBulkCall(operation, replies, now, waiter), operation.idempotencyKey);
          return running instanceof Promise ? running.then(resultOf) : resultOf(running);
        };
      }
      case 'all':
        return async (now, { signal }) => {
          const { type, message } = operation.method;
          const { arrays, ...failures } = await this.runAll(operation, now, signal);
          const values = message.returns && assembleColumn(message.returns, arrays.slice(1));
          return withKeys(type.actor.key, arrays[0], { values, ...failures });
        };
      case 'query':
        return prepareQuery(operation, engine, this.#core.results);
      case 'peek':
        return async () => {
          const [{ key, maxEntries }, store] = [operation, await engine.open(operation.type)];
          if (maxEntries !== undefined) return store.previewOf(key, maxEntries);
          if (this.#core.results) await requirePeekSize(this.#core.results, store, key);
          return store.stateOf(key);
        };
      case 'snapshot':
        // If the commit fails, the operation itself is rejected, as it waits behind this.
        return () => this.#core.durability!.gate.hold({ release: operation.take, fail() {} }, false);
      case 'tables':
        return async () => {
          const [{ tables }, { tables: columns, rows }] = [await engine.open(operation.type), operation];
          if (rows) return tables.patch(columns[0].name, rows, columns[0]);
          return tables.set(new Map(columns.map((column) => [column.name, column])));
        };
      case 'replace':
        return engine.prepareReplacement(operation.type, operation.behaviour);
      case 'advance': {
        const outcomeOf = (hasArrived: boolean): unknown => (hasArrived ? undefined : UNFINISHED_RUN);
        return (_, waiter) => {
          const running = this.#core.timers.advance(operation.toMs, waiter);
          return running instanceof Promise ? running.then(outcomeOf) : outcomeOf(running);
        };
      }
    }
  }

  /** Fills in `call.replies`. `digest` is that of the whole call, if this is one shard's part of it. */
  runMany(call: BulkCall, idempotencyKey: string | undefined, digest?: string): Failures | Promise<Failures> {
    return idempotencyKey === undefined ? this.#runRows(call) : this.#runManyOnce(call, idempotencyKey, digest);
  }

  runSends(words: Int32Array, byteLength: number, now: number, waiter: Waiter): number | Promise<number> {
    return this.#core.engine.runSends(new SendBatch(words, byteLength, now, waiter));
  }

  async #runManyOnce(call: BulkCall, idempotencyKey: string, digest: string | undefined): Promise<Failures> {
    const { method, rows, args, replies } = call;
    const order = this.#order;
    const form = `many ${args.map(({ perRow }) => Number(perRow)).join('')}${digest ? ` ${digest}` : ''}`;
    const identity = { key: idempotencyKey, method, form, bytes: inputsOf(order, call) };
    let hasRun = false;
    const outcome = await runOnce(this.#core, identity, call.signal, async (signal) => {
      const failures = await this.#runRows({ ...call, signal });
      hasRun = true;
      const leaves = method.message.returns ? layoutOf(method.message.returns).leaves : [];
      const parts = leaves.map((leaf) => new Uint8Array(rows * rowBytesOf(leaf)));
      for (const [i, reply] of replies.entries()) {
        if (typeof reply === 'number') await order.run((queue) => queue.read(parts[i], reply));
        else parts[i].set(bytesOf(reply));
      }
      return { ...failures, parts };
    });
    for (const [i, reply] of hasRun ? [] : replies.entries()) {
      if (typeof reply === 'number') await order.run((queue) => queue.write(reply, outcome.parts[i]));
      else bytesOf(reply).set(outcome.parts[i]);
    }
    return inRowOrder(outcome);
  }

  /** `arrays` has the keys, which no one may change, and then each leaf of the replies. */
  async runAll(call: AllCall, now: number, signal: AbortSignal): Promise<Failures & { arrays: TypedArray[] }> {
    const { method, args, idempotencyKey } = call;
    const run = async (signal: AbortSignal) => {
      const { count: rows, keys, part } = await this.#core.engine.keysOf(method.type);
      const replies = newReplies(method, (call.rows = rows));
      const failures = await this.#runRows({ method, rows, keys: part, isToAll: true, args, replies, now, signal });
      return { arrays: [keys, ...replies], ...failures };
    };
    if (idempotencyKey === undefined) return run(signal);
    const bytes = [Float64Array.of(-1), ...args.flatMap(({ parts }) => parts as TypedArray[])].map(bytesOf);
    const identity = { key: idempotencyKey, method, form: 'all', bytes };
    const outcome = await runOnce(this.#core, identity, signal, async (later) => {
      const { arrays, ...failures } = await run(later);
      return { ...failures, parts: arrays.map(bytesOf) };
    });
    const shapes = [method.type.actor.key, method.message.returns];
    const arrays = shapes
      .flatMap((shape) => (shape ? layoutOf(shape).leaves : []))
      .map(({ scalar }, i) => {
        const { buffer, length } = new Uint8Array(outcome.parts[i]);
        return new (columnClass(scalar.storage))(buffer, 0, length / STORAGE[scalar.storage].bytes);
      });
    return { ...inRowOrder(outcome), arrays };
  }

  #runRows(call: BulkCall): Failures | Promise<Failures> {
    const running = call.rows === 0 ? { errors: [], failedSends: 0 } : this.#core.engine.runBulk(call);
    return running instanceof Promise ? running.then(inRowOrder) : running;
  }

  async #runKeyed(call: KeyedCall, now: number, signal: AbortSignal): Promise<unknown> {
    const { engine } = this.#core;
    const { method, words } = call;
    const identity: Identity = { key: call.idempotencyKey, method, form: 'get', bytes: [inputOf(call)] };
    const { parts, errors } = await runOnce(this.#core, identity, signal, async (later) => {
      await engine.runCalls({
        words,
        byteLength: words.byteLength,
        now,
        get abandoned() {
          return later.aborted;
        },
      });
      const errors: RowFailure[] = [];
      if (words[FAILURE_WORD] !== 0)
        errors.push({ index: 0, error: engine.callError(words[FAILURE_WORD], method, viewOf(words), 0) });
      // It is not kept as the answer, since a retry may find room.
      if (errors[0]?.error.code === 'OUT_OF_MEMORY') throw errors[0].error;
      return { parts: [bytesOf(words).slice(method.replyOffset)], errors, failedSends: 0 };
    });
    if (errors.length > 0) throw errors[0].error;
    bytesOf(words).set(parts[0], method.replyOffset);
    return replyOf(call);
  }
}

const PIECE_BYTES = 8 << 20;

/** All of a call's inputs, which are the same bytes whether they are on the host or on the device. */
async function* inputsOf(
  order: WorkOrder,
  { method, rows, keys, args, collections }: BulkCall,
): AsyncIterable<Uint8Array> {
  yield bytesOf(Float64Array.of(rows));
  yield* arraysIn(collections).map(bytesOf);
  const shapes = [method.type.actor.key, ...Object.values(method.message.args.fields)];
  const leaves = shapes.flatMap((shape) => layoutOf(shape).leaves);
  for (const [i, part] of [keys, ...args.flatMap(({ parts }) => parts)].entries()) {
    if (typeof part !== 'number') {
      yield bytesOf(part);
      continue;
    }
    const byteLength = rows * rowBytesOf(leaves[i]);
    for (let at = 0; at < byteLength; at += PIECE_BYTES) {
      const piece = new Uint8Array(Math.min(PIECE_BYTES, byteLength - at));
      await order.run((queue) => queue.read(piece, part + at));
      yield piece;
    }
  }
}

/** From this size, copying the keys is a large part of a call to all actors, and most callers never read them. */
const LARGE_KEY_BYTES = 1 << 16;

/** Gives a result its own copy of the engine's keys. A large one is made when it is first read. */
function withKeys<T extends object>(shape: Shape, kept: TypedArray, result: T): T & { keys: object } {
  const copy = (): object => assembleColumn(shape, [shape.kind === 'scalar' ? kept.slice() : kept]);
  if (kept.byteLength < LARGE_KEY_BYTES) return { keys: copy(), ...result };
  let keys: object | undefined;
  return {
    get keys() {
      return (keys ??= copy());
    },
    set keys(other) {
      keys = other;
    },
    ...result,
  };
}
