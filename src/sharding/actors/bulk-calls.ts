import { createHash } from 'node:crypto';
import { BulkColumns } from '../../actors/bulk-columns.js';
import type { Replies } from '../../actors/client-types.js';
import type { WorkOrder } from '../../device/work-order.js';
import { decoderOf, encode } from '../../schema/codec.js';
import { assembleColumn, joinArrays, requireBelowCount, rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';
import { requireSendable, type Courier } from '../links/courier.js';
import { shardName, shardsOf } from '../links/network.js';
import type { Message } from './contracts.js';
import { HostColumn } from './device-columns.js';
import { fanOut, type Work } from './fan-out.js';
import type { Order } from './order.js';
import { unpackFailures, type AllRequest, type CallRequest, type ManyRequest, type RowsValue } from './requests.js';
import { deal, pickRows, placeRows, rank } from './rows.js';
import { shardOfKey } from './single-calls.js';

type AnyReplies = Replies<unknown, unknown>;

/** One call to a message, before its target is known. */
export interface Calling {
  readonly courier: Courier;
  readonly order: Order;
  /** That of the device whose arrays the caller may pass, if it has one. */
  readonly device: WorkOrder | undefined;
  readonly message: Message;
  readonly now: number;
  readonly idempotencyKey: string | undefined;
}

const widthsOf = (shape: Shape | undefined): number[] => (shape ? layoutOf(shape).leaves.map(rowBytesOf) : []);

/** A checked copy, as plain data. */
const plainValue = (shape: Shape, value: unknown, what: string): unknown =>
  decoderOf(shape)(encode(shape, value, what), 0);

function digestOf(columns: readonly HostColumn[]): string {
  const hash = createHash('sha256');
  for (const array of columns.flatMap(({ arrays }) => arrays)) hash.update(bytesOf(array));
  return hash.digest('base64').slice(0, 22);
}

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
      const batch = order.tagFor([shard], sends, calling);
      const request: CallRequest = { op: 'call', signature: message.signature, batch, idempotencyKey, ...plain };
      return (await fanOut(courier, [[shard, request]], wish, true)).values[0];
    },
  };
}

export function manyWork(calling: Calling, givenKeys: unknown, givenArgs: unknown, output: unknown): Work<AnyReplies> {
  const { courier, order, device, message, idempotencyKey } = calling;
  const { method, signature, hashKey } = message;
  const {
    type,
    message: { args: argShapes, returns },
    label,
  } = method;
  const { pool, sends } = routeOf(calling);
  const columns = new BulkColumns(device, method, givenKeys, givenArgs, output);
  const { call } = columns;
  const { rows } = call;
  const keys = new HostColumn(device, type.actor.key, [call.keys], rows);
  const replies = new HostColumn(device, returns, call.replies, rows);
  const args = Object.values(argShapes.fields).map((shape, i) => ({
    shape,
    perRow: call.args[i].perRow,
    column: new HostColumn(device, shape, call.args[i].parts, rows),
  }));
  const perRow = [keys, replies, ...args.flatMap(({ perRow, column }) => (perRow ? column : []))];
  const rowBytes = perRow.flatMap(({ arrays }) => arrays).reduce((sum, { byteLength }) => sum + byteLength / rows, 0);
  const pick = (shape: Shape, { arrays }: HostColumn, numbers: Uint32Array): TypedArray[] =>
    widthsOf(shape).map((width, leaf) => pickRows(arrays[leaf], width, numbers));
  const fetch = (): Promise<unknown> =>
    Promise.all([columns.checkDeviceArrays(), keys.fetch(), ...args.map(({ column }) => column.fetch())]);
  return {
    changesState: true,
    holds: sends || output !== undefined,
    prepare: columns.usesDeviceArrays ? fetch : undefined,
    release: () => columns.release(),
    async start(wish) {
      // Each shard would refuse only its own part.
      requireBelowCount(type.actor.key, keys.arrays[0], `${label}: keys`);
      const hands = deal(keys.arrays[0], rows, hashKey, pool.size)
        .map((numbers, index) => ({ numbers, shard: shardName(pool, index) }))
        .filter(({ numbers }) => numbers.length > 0);
      for (const { numbers } of hands) requireSendable(label, numbers.length * rowBytes);
      const batch = order.tagFor(
        hands.map(({ shard }) => shard),
        sends,
        calling,
      );
      const digest = idempotencyKey && digestOf([keys, ...args.map(({ column }) => column)]);
      const requests = hands.map(({ shard, numbers }): [string, ManyRequest] => [
        shard,
        {
          op: 'many',
          signature,
          batch,
          idempotencyKey,
          digest,
          rows: numbers.length,
          keys: pick(type.actor.key, keys, numbers)[0],
          args: args.map(({ shape, perRow, column }) => ({
            perRow,
            parts: perRow ? pick(shape, column, numbers) : column.arrays,
          })),
        },
      ]);
      const { values, failedSends } = await fanOut<RowsValue>(courier, requests, wish, true);
      // Its caller has its columns back.
      if (wish.isAbandoned!()) return undefined as never;
      widthsOf(returns).forEach((width, leaf) =>
        values.forEach((value, i) => placeRows(replies.arrays[leaf], width, hands[i].numbers, value.replies[leaf])),
      );
      await replies.store();
      return { values: columns.values, ...failuresOf(values, failedSends, (i, row) => hands[i].numbers[row]) };
    },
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
        batch: order.tagFor(shards, sends, calling),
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
        pickRows(joinArrays(values.map((value) => value.replies[leaf])), width, positions),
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
