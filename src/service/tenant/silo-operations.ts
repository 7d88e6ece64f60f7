// The protocol's operations on a silo.

import { startDirectSilo } from '../../actors/direct/start.js';
import type { PortClient } from '../../actors/client.js';
import { checkProgram } from '../../actors/program.js';
import type { ResultPolicy } from '../../actors/result-policy.js';
import type { Replies } from '../../actors/types.js';
import type { GpuActorsError } from '../../base/errors.js';
import { fromPortable } from '../../compiler/source/portable/import.js';
import { actorShapeOf } from '../../schema/actor.js';
import { isCollectionColumn } from '../../schema/collection-column.js';
import { splitState } from '../../schema/collections.js';
import type { ActorShape } from '../../schema/contract.js';
import { layoutOf, strideOf } from '../../schema/layout.js';
import { storageOf } from '../../schema/storage.js';
import { NO_TELEMETRY } from '../../telemetry/telemetry.js';
import { PackedCollections, withPacked } from '../protocol/collections.js';
import { encodeFrame } from '../protocol/encode.js';
import { packFailures } from '../protocol/failures.js';
import { lengthOf } from '../protocol/frames.js';
import { rowsIn } from '../protocol/key-rows.js';
import { isFields, protocolError, type Fields } from '../protocol/definitions.js';
import type { Operation } from './resources.js';
import { HostedSilo, NO_DEADLINE, type Reference } from './hosted-silo.js';
import { METERED_DEVICE } from './context.js';
import { verifyImplementation } from './verify.js';

/** The operations that start at once. */
export const SILO_OPERATIONS: Record<string, Operation> = {
  async startSilo(resources, { actors, seed, limits = {}, clock, deadLetters }) {
    if (resources.device) throw protocolError('A silo is started after its session has opened a device');
    if (!Array.isArray(actors) || !isFields(limits)) throw protocolError('A silo needs a list of actors');
    const implementations = actors.map(verifyImplementation);
    const program = checkProgram(
      implementations,
      seed,
      {
        ...limits,
        deviceBytes: Math.min((limits.deviceBytes ?? Infinity) as number, resources.context.description.memoryBytes),
        // Actors that moved to the server's own memory would be outside the quota.
        hostBytes: 0,
      },
      clock,
    );
    resources.isLimitQuota = program.limits.deviceBytes === resources.context.description.memoryBytes;
    const results: ResultPolicy = {
      requireSize: (byteLength) => resources.context.meter.requireSize(byteLength),
      wrap: (shape, column) => new PackedCollections(shape, column, 'column'),
    };
    const note = (letter: { error: GpuActorsError }): void =>
      resources.link.notify({ feed: deadLetters, value: { ...letter, error: resources.reword(letter.error) } });
    const telemetry = Number.isSafeInteger(deadLetters)
      ? { ...NO_TELEMETRY, deadLetters: { note, latest: () => [] } }
      : undefined;
    const { silo } = await startDirectSilo(
      program,
      { device: METERED_DEVICE },
      { telemetry, results, timers: resources.link.timers },
    );
    resources.adopt(silo.device);
    resources.hosted = new HostedSilo(silo, implementations, resources.reword);
  },

  replace: (resources, { actor }) => resources.requireSilo().silo.replace(verifyImplementation(actor), NO_DEADLINE),
  subscribe: (resources, fields) => resources.requireSilo().subscribe(fields, resources.link),
  unsubscribe: (resources, { feed }) => resources.requireSilo().unsubscribe(feed),
};

/** The size of the collections that a load gives once for every row, of which the silo makes a copy for each. */
function repeatedBytes({ key, state }: ActorShape, keys: unknown, columns: unknown): number {
  const sizes = splitState(state).collections.map(([name, shape]) => {
    const given = (columns as Fields)?.[name] as { length?: number; size?: number } | undefined;
    return isCollectionColumn(shape, given) ? 0 : (Number(given?.length ?? given?.size) || 0) * strideOf(shape);
  });
  return rowsIn(key, keys) * sizes.reduce((sum, size) => sum + Math.max(0, size), 0);
}

const bulkCall: Operation = async (resources, { op, method: id, keys, args, into, idempotencyKey }, { signal }) => {
  const hosted = resources.requireSilo();
  const [{ silo }, { method, type }] = [hosted, hosted.receiverOf(id)];
  const replyBytes = method.message.returns && !into ? layoutOf(method.message.returns).bytes : 0;
  const rows =
    op === 'all' && replyBytes ? await silo.count(type, undefined, NO_DEADLINE) : rowsIn(actorShapeOf(type).key, keys);
  resources.context.meter.requireSize(replyBytes * rows);
  const options = { ...NO_DEADLINE, signal, idempotencyKey: idempotencyKey as string };
  const reference = op === 'all' ? silo.all(type, options) : silo.many(type, keys, options);
  const replies = await (reference as Reference)[method.name](args, into ? { into } : undefined);
  const { values, errors, ...rest } = replies as Replies<unknown>;
  const packed = into ? undefined : withPacked(method.message.returns, values, 'column');
  const failures = packFailures(errors);
  return {
    ...rest,
    values: packed,
    failures: failures && { ...failures, errors: failures.errors.map(resources.reword) },
  };
};

/** An operation that reads state, and is refused if its answer is larger than the quota allows. */
const reading =
  (read: typeof query): Operation =>
  async (resources, fields, { signal }) => {
    const value = await read(resources.requireSilo(), fields, signal);
    resources.context.meter.requireSize(lengthOf(encodeFrame({ value })));
    return value;
  };

/** The operations that wait for the tenant's share of the device, and that the session aborts at the time limit. */
export const BATCH_OPERATIONS: Record<string, Operation> = {
  async calls(resources, { records, idempotencyKey }, { signal }) {
    const hosted = resources.requireSilo();
    const options = { ...NO_DEADLINE, signal, idempotencyKey: idempotencyKey as string };
    return { errors: (await hosted.runCalls(callRecords(records), options)).map(resources.reword), records };
  },

  sends: (resources, { records }, { signal }) =>
    resources.requireSilo().runSends(callRecords(records), { ...NO_DEADLINE, signal }),

  many: bulkCall,
  advance: (resources, { toMs }, { signal }) =>
    resources.requireSilo().advance(toMs as number, { ...NO_DEADLINE, signal }),
  // The session asks this of itself. Timers that are due fire ahead of any job.
  wake: (resources) => resources.requireSilo().idle(),
  all: bulkCall,

  query: reading(query),
  peek: reading(async (hosted, { type: position, key, maxEntries }, signal) => {
    const type = hosted.typeAt(position);
    if (maxEntries !== undefined) return preview(hosted, type, key, maxEntries as number, signal);
    return withPacked(actorShapeOf(type).state, await hosted.silo.peek(type, key, { ...NO_DEADLINE, signal }), 'value');
  }),

  load(resources, { type: position, keys, state, idempotencyKey }, { signal }) {
    const hosted = resources.requireSilo();
    const type = hosted.typeAt(position);
    resources.context.meter.requireSize(repeatedBytes(actorShapeOf(type), keys, state));
    const options = { ...NO_DEADLINE, signal, idempotencyKey: idempotencyKey as string };
    return hosted.silo.load(type, { keys, state } as never, options);
  },

  setTables(resources, { type, tables }) {
    const hosted = resources.requireSilo();
    return hosted.silo.setTables(hosted.typeAt(type), tables as never, NO_DEADLINE);
  },

  patchTable(resources, { type, name, rows, values }) {
    const hosted = resources.requireSilo();
    return hosted.silo.patchTable(hosted.typeAt(type), name as never, rows as never, values as never, NO_DEADLINE);
  },
};

function callRecords(records: unknown): Int32Array {
  if (storageOf(records) !== 'i32') throw protocolError('Call records are not an array of i32');
  return records as Int32Array;
}

function query(hosted: HostedSilo, request: Fields, signal: AbortSignal): Promise<unknown> {
  const { name, code, fields, limit, k, after } = request;
  const [{ silo }, type] = [hosted, hosted.typeAt(request.type)];
  const [where, value] = fromPortable(code) as never[];
  const options = { ...NO_DEADLINE, signal };
  if (name === 'count') return silo.count(type, where, options);
  if (name === 'scan' || name === 'scanAfter')
    return silo.scan(type, where, { ...options, after, fields: fields as never, limit: limit as number });
  if (name === 'top') return silo.top(type, k as number, value, { ...options, fields: fields as never, where });
  if (name === 'sum') return silo.sum(type, value, { ...options, where });
  if (name === 'min' || name === 'max') return silo[name](type, value, { ...options, where });
  throw protocolError('A silo has no such query');
}

async function preview({ silo }: HostedSilo, type: object, key: unknown, maxEntries: number, signal: AbortSignal) {
  const found = await (silo as unknown as PortClient).preview(type, key, maxEntries, { ...NO_DEADLINE, signal });
  return found && { ...found, state: withPacked(actorShapeOf(type).state, found.state, 'value') };
}
