import type { WorkOrder } from '../device/work-order.js';
import type { BulkCall, Engine } from '../engine/engine.js';
import type { Method } from '../engine/plan.js';
import { encode } from '../schema/codec.js';
import { assembleColumn, newArrays, partAt, rowBytesOf } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import type { Shape } from '../schema/shape.js';
import { bytesOf, columnClass, STORAGE, type TypedArray } from '../schema/storage.js';
import { BulkColumns, oneForAll } from './bulk-columns.js';
import type { Replies } from './client-types.js';
import type { Once } from './repeatable.js';
import type { Work } from './task.js';

type AnyReplies = Replies<unknown, unknown>;

type Failures = Omit<AnyReplies, 'values'>;

const inRowOrder = ({ errors, failedSends }: Failures): Failures => ({
  errors: errors.sort((a, b) => a.index - b.index),
  failedSends,
});

const runRows = async (engine: Engine, call: BulkCall): Promise<Failures> =>
  call.rows === 0 ? { errors: [], failedSends: 0 } : inRowOrder(await engine.runBulk(call));

const PIECE_BYTES = 8 << 20;

/** All of a call's inputs, which are the same bytes whether they are on the host or on the device. */
async function* inputsOf(order: WorkOrder, { method, rows, keys, args }: BulkCall): AsyncIterable<Uint8Array> {
  yield bytesOf(Float64Array.of(rows));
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

async function runRowsOnce(engine: Engine, order: WorkOrder, call: BulkCall, once: Once): Promise<Failures> {
  const { method, rows, args, replies } = call;
  const form = `many ${args.map(({ perRow }) => Number(perRow)).join('')}`;
  let hasRun = false;
  const outcome = await once({ method, form, bytes: inputsOf(order, call) }, call.signal, async (signal) => {
    const failures = await runRows(engine, { ...call, signal });
    hasRun = true;
    const parts = replies.map((_, i) => new Uint8Array(rows * rowBytesOf(layoutOf(method.message.returns!).leaves[i])));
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

export const runBulkCall = (engine: Engine, order: WorkOrder, call: BulkCall, once?: Once): Promise<Failures> =>
  once ? runRowsOnce(engine, order, call, once) : runRows(engine, call);

/** One message for each row of `keys`. It throws at once if a column is wrong. */
export function manyWork(
  engine: Engine,
  order: WorkOrder,
  method: Method,
  keys: unknown,
  args: unknown,
  output: unknown,
  once?: Once,
): Work<AnyReplies> {
  const columns = new BulkColumns(order, method, keys, args, output);
  // The writes to device arrays that were asked for before the call.
  const written = columns.usesDeviceArrays ? order.idle : undefined;
  return {
    label: method.label,
    changesState: true,
    prepare: () => written?.then(() => columns.checkDeviceArrays()),
    async run(now, signal) {
      const outcome = await runBulkCall(engine, order, { ...columns.call, now, signal }, once);
      return { values: columns.values, ...outcome };
    },
    release: () => columns.release(),
  };
}

/** From this size, copying the keys is a large part of a call to all actors, and most callers never read them. */
const LARGE_KEY_BYTES = 1 << 16;

/** Gives a result its own copy of the engine's keys. A large one is made when it is first read. */
function withKeys<T extends object>(shape: Shape, kept: TypedArray, result: T): T & { keys: object } {
  const copy = (): object => assembleColumn(shape, [shape.kind === 'text' ? kept : kept.slice()]);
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

/** One message for each actor that exists when its turn in the order comes. */
export function allWork(
  engine: Engine,
  method: Method,
  given: unknown,
  once?: Once,
): Work<AnyReplies & { keys: object }> {
  const { type, message, label } = method;
  encode(message.args, given, `${label}: args`);
  const args = Object.entries(message.args.fields).map(([name, shape]) =>
    oneForAll(shape, partAt(given, [name]), name),
  );
  async function runAll(now: number, signal: AbortSignal): Promise<Failures & { arrays: TypedArray[] }> {
    const { count: rows, keys, part } = await engine.keysOf(type);
    const replies = message.returns ? newArrays(message.returns, rows) : [];
    return {
      arrays: [keys, ...replies],
      ...(await runRows(engine, { method, rows, keys: part, isToAll: true, args, replies, now, signal })),
    };
  }
  async function runAllOnce(now: number, signal: AbortSignal, once: Once): ReturnType<typeof runAll> {
    const bytes = [Float64Array.of(-1), ...args.flatMap(({ parts }) => parts as TypedArray[])].map(bytesOf);
    const outcome = await once({ method, form: 'all', bytes }, signal, async (later) => {
      const { arrays, ...failures } = await runAll(now, later);
      return { ...failures, parts: arrays.map(bytesOf) };
    });
    const leaves = [type.actor.key, message.returns].flatMap((shape) => (shape ? layoutOf(shape).leaves : []));
    const arrays = leaves.map(({ scalar }, i) => {
      const { buffer, length } = new Uint8Array(outcome.parts[i]);
      return new (columnClass(scalar.storage))(buffer, 0, length / STORAGE[scalar.storage].bytes);
    });
    return { ...inRowOrder(outcome), arrays };
  }
  return {
    label,
    changesState: true,
    async run(now, signal) {
      const { arrays, ...failures } = await (once ? runAllOnce(now, signal, once) : runAll(now, signal));
      const values = message.returns && assembleColumn(message.returns, arrays.slice(1));
      return withKeys(type.actor.key, arrays[0], { values, ...failures });
    },
  };
}
