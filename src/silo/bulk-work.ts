import type { WorkOrder } from '../device/work-order.js';
import type { BulkCall, Engine } from '../engine/engine.js';
import type { Method } from '../engine/plan.js';
import { liveKeys } from '../engine/query/select.js';
import { encode } from '../schema/codec.js';
import { assembleColumn, newArrays, partAt } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import { BulkColumns, oneForAll } from './bulk-columns.js';
import type { Replies } from './client-types.js';
import type { Work } from './task.js';

type AnyReplies = Replies<unknown, unknown>;

async function runRows(engine: Engine, call: BulkCall): Promise<Omit<AnyReplies, 'values'>> {
  if (call.rows === 0) return { errors: [], failedSends: 0 };
  const { errors, failedSends } = await engine.runBulk(call);
  return { errors: errors.sort((a, b) => a.index - b.index), failedSends };
}

/** One message for each row of `keys`. It throws at once if a column is wrong. */
export function manyWork(
  engine: Engine,
  order: WorkOrder,
  method: Method,
  keys: unknown,
  args: unknown,
  output: unknown,
): Work<AnyReplies> {
  const columns = new BulkColumns(order, method, keys, args, output);
  // The writes to device arrays that were asked for before the call.
  const written = columns.usesDeviceArrays ? order.idle : undefined;
  return {
    label: method.label,
    changesState: true,
    prepare: () => written?.then(() => columns.checkDeviceArrays()),
    async run(now, signal) {
      const outcome = await runRows(engine, { ...columns.call, now, signal });
      return { values: columns.values, ...outcome };
    },
    release: () => columns.release(),
  };
}

/** One message for each actor that exists when its turn in the order comes. */
export function allWork(engine: Engine, method: Method, given: unknown): Work<AnyReplies & { keys: object }> {
  const { type, message, label } = method;
  encode(message.args, given, `${label}: args`);
  const args = Object.entries(message.args.fields).map(([name, shape]) =>
    oneForAll(shape, partAt(given, [name]), name),
  );
  return {
    label,
    changesState: true,
    async run(now, signal) {
      const keys = await liveKeys(await engine.open(type));
      const rows = keys.length / layoutOf(type.actor.key).leaves[0].count;
      const replies = message.returns ? newArrays(message.returns, rows) : [];
      const outcome = await runRows(engine, { method, rows, keys, args, replies, now, signal });
      return {
        keys: assembleColumn(type.actor.key, [keys]),
        values: message.returns && assembleColumn(message.returns, replies),
        ...outcome,
      };
    },
  };
}
