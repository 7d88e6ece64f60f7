import type { Method } from '../../engine/plan.js';
import { decoderOf, encode } from '../../schema/codec.js';
import { assembleColumn, partAt, requireBelowCount, rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import type { TypedArray } from '../../schema/storage.js';
import { BulkColumns } from '../../silo/bulk-columns.js';
import type { Replies } from '../../silo/client-types.js';
import { requireSendable, type Courier } from '../links/courier.js';
import { shardName, shardsOf } from '../links/network.js';
import type { Message } from './contracts.js';
import { isOnDevice, withHostColumns } from './device-columns.js';
import { fanOut, type Work } from './fan-out.js';
import type { Order } from './order.js';
import { unpackFailures, type AllRequest, type CallRequest, type ManyRequest, type RowsValue } from './requests.js';
import { deal, joinRows, pickRows, placeRows, rank } from './rows.js';
import { shardOfKey } from './single-calls.js';

type AnyReplies = Replies<unknown, unknown>;

/** One call to a message, before its target is known. */
export interface Calling {
  readonly courier: Courier;
  readonly order: Order;
  readonly message: Message;
  readonly idempotencyKey: string | undefined;
}

const widthsOf = (shape: Shape | undefined): number[] => (shape ? layoutOf(shape).leaves.map(rowBytesOf) : []);

/** A checked copy, as plain data. */
const plainValue = (shape: Shape, value: unknown, what: string): unknown =>
  decoderOf(shape)(encode(shape, value, what), 0);

function routeOf({ courier: { network }, message }: Calling) {
  return { pool: network.poolOf('actor', message.method.type.actor.name), sends: network.sends(message.signatureHash) };
}

function failuresOf(
  values: readonly RowsValue[],
  failedSends: number,
  indexOf: (shard: number, row: number) => number,
): Omit<AnyReplies, 'values'> {
  const errors = values.flatMap(({ failures }, shard) => unpackFailures(failures, (row) => indexOf(shard, row)));
  return {
    errors: errors.sort((a, b) => a.index - b.index),
    failedSends: values.reduce((sum, value) => sum + value.failedSends, failedSends),
  };
}

/** A single call with an idempotency key. */
export function onceWork(calling: Calling, givenKey: unknown, givenArgs: unknown): Work<unknown> {
  const { courier, order, message, idempotencyKey } = calling;
  const {
    label,
    type,
    message: { args },
  } = message.method;
  const { pool, sends } = routeOf(calling);
  const shard = shardName(pool, shardOfKey(message, givenKey, pool));
  const plain = {
    key: plainValue(type.actor.key, givenKey, `${label}: the key`),
    args: plainValue(args, givenArgs, `${label}: args`),
  };
  return {
    changesState: true,
    holds: sends,
    async start(wish) {
      const batch = order.tagFor([shard], sends, idempotencyKey);
      const request: CallRequest = { op: 'call', signature: message.signature, batch, idempotencyKey, ...plain };
      return (await fanOut(courier, [[shard, request]], wish, true)).values[0];
    },
  };
}

export function manyWork(calling: Calling, keys: unknown, args: unknown, output: unknown): Work<AnyReplies> {
  const into = partAt(output, ['into']);
  if (!isOnDevice(into))
    return withHostColumns([keys, args], (inputs) => hostWork(calling, inputs[0], inputs[1], output));
  const work = withHostColumns([keys, args, into], (inputs) =>
    hostWork(calling, inputs[0], inputs[1], { into: inputs[2] }),
  );
  const store = async (replies: AnyReplies): Promise<AnyReplies> => (
    await into.write(replies.values),
    { ...replies, values: into }
  );
  return { ...work, start: (wish) => work.start(wish).then(store) };
}

function hostWork(calling: Calling, keys: unknown, args: unknown, output: unknown): Work<AnyReplies> {
  const { courier, order, message, idempotencyKey } = calling;
  const { method, signature, hashKey } = message;
  const { pool, sends } = routeOf(calling);
  const columns = new BulkColumns(undefined, method, keys, args, output);
  return {
    changesState: true,
    holds: sends || output !== undefined,
    async start(wish) {
      const { rows, replies } = columns.call;
      // Each shard would refuse only its own part.
      requireBelowCount(method.type.actor.key, columns.call.keys as TypedArray, `${method.label}: keys`);
      const hands = deal(columns.call.keys as TypedArray, rows, hashKey, pool.size)
        .map((numbers, index) => ({ numbers, shard: shardName(pool, index) }))
        .filter(({ numbers }) => numbers.length > 0);
      for (const { numbers } of hands) requireSendable(method.label, numbers.length * rowBytesIn(columns.call));
      const batch = order.tagFor(
        hands.map(({ shard }) => shard),
        sends,
        idempotencyKey,
      );
      const requests = hands.map(({ shard, numbers }): [string, ManyRequest] => [
        shard,
        { op: 'many', signature, batch, idempotencyKey, ...rowsOf(method, columns.call, numbers) },
      ]);
      const { values, failedSends } = await fanOut<RowsValue>(courier, requests, wish, true);
      if (wish.isAbandoned!()) return undefined as never;
      widthsOf(method.message.returns).forEach((width, leaf) =>
        values.forEach((value, i) =>
          placeRows(replies[leaf] as TypedArray, width, hands[i].numbers, value.replies[leaf]),
        ),
      );
      return { values: columns.values, ...failuresOf(values, failedSends, (i, row) => hands[i].numbers[row]) };
    },
  };
}

function rowBytesIn({ rows, keys, args, replies }: BulkColumns['call']): number {
  const parts = [keys, ...replies, ...args.flatMap(({ parts, perRow }) => (perRow ? parts : []))] as TypedArray[];
  return parts.reduce((sum, { byteLength }) => sum + byteLength / rows, 0);
}

function rowsOf(
  { type, message, argNames }: Method,
  call: BulkColumns['call'],
  numbers: Uint32Array,
): Pick<ManyRequest, 'rows' | 'keys' | 'args'> {
  const pick = (shape: Shape, parts: readonly unknown[]): TypedArray[] =>
    widthsOf(shape).map((width, leaf) => pickRows(parts[leaf] as TypedArray, width, numbers));
  return {
    rows: numbers.length,
    keys: pick(type.actor.key, [call.keys])[0],
    args: call.args.map(({ parts, perRow }, i) => ({
      perRow,
      parts: perRow ? pick(message.args.fields[argNames[i]], parts) : (parts as TypedArray[]),
    })),
  };
}

export function allWork(calling: Calling, given: unknown): Work<AnyReplies & { keys: object }> {
  const {
    courier,
    order,
    message: { method, signature },
    idempotencyKey,
  } = calling;
  const {
    type,
    message: { args: shape, returns },
    label,
  } = method;
  const { pool, sends } = routeOf(calling);
  const args = plainValue(shape, given, `${label}: args`);
  return {
    changesState: true,
    holds: sends,
    async start(wish) {
      const shards = shardsOf(pool);
      const request: AllRequest = {
        op: 'all',
        signature,
        args,
        idempotencyKey,
        batch: order.tagFor(shards, sends, idempotencyKey),
      };
      const { values, failedSends } = await fanOut<RowsValue>(
        courier,
        shards.map((shard) => [shard, request]),
        wish,
        true,
      );
      const [keyBytes] = widthsOf(type.actor.key);
      const { keys, positions } = rank(
        type,
        values.map((value) => value.keys!),
        keyBytes,
        Infinity,
      );
      const replies = widthsOf(returns).map((width, leaf) =>
        pickRows(joinRows(values.map((value) => value.replies[leaf])), width, positions),
      );
      let indices: Uint32Array | undefined;
      const starts = values.map((_, i) =>
        values.slice(0, i).reduce((sum, value) => sum + value.keys!.byteLength / keyBytes, 0),
      );
      const indexOf = (shard: number, row: number): number => (indices ??= inverseOf(positions))[starts[shard] + row];
      return {
        keys: assembleColumn(type.actor.key, [keys]),
        values: returns && assembleColumn(returns, replies),
        ...failuresOf(values, failedSends, indexOf),
      };
    },
  };
}

function inverseOf(positions: Float64Array): Uint32Array {
  const indices = new Uint32Array(positions.length);
  positions.forEach((position, index) => (indices[position] = index));
  return indices;
}
