import { createHash } from 'node:crypto';
import type { BorrowedColumns } from '../../actors/borrowed-columns.js';
import { newReplies, valuesOf, type AllCall, type ManyCall } from '../../actors/bulk-call.js';
import { inputOf, type KeyedCall } from '../../actors/operations.js';
import type { Replies } from '../../actors/types.js';
import { KEY_OFFSET } from '../../engine/call-record.js';
import { decoderOf, encode } from '../../schema/codec.js';
import { arraysIn } from '../../schema/collection-column.js';
import { assembleColumn, requireBelowCount } from '../../schema/columns.js';
import type { Shape } from '../../schema/shape.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';
import { requireSendable, type SendOptions } from '../links/request-sender.js';
import { shardName, shardsOf } from '../links/network.js';
import { splitCollections } from './collection-rows.js';
import { HostColumn } from './host-column.js';
import { fanOut, toEach, type FanOut, type ShardCaller } from './fan-out.js';
import { hasherOf, hashOfText, shardOf } from './keys.js';
import type { AllRequest, CallRequest, ClaimRequest, ManyRequest, RowsValue } from './requests.js';
import { unpackFailures } from './requests.js';
import { mergeRows, rank, RowSplit, widthsOf } from './rows.js';
import { hashIn, messageSignature } from './signatures.js';

type AnyReplies = Replies<unknown, unknown>;

const NO_ROWS = new Uint8Array(0);

function digestOf(arrays: readonly TypedArray[]): string {
  const hash = createHash('sha256');
  for (const array of arrays) hash.update(bytesOf(array));
  return hash.digest('base64').slice(0, 22);
}

/** Where a call goes, and what all its requests carry. `inputs` gives a digest of its keys and arguments. */
function routeOf(
  { requestSender, order }: ShardCaller,
  { op, method, idempotencyKey }: KeyedCall | ManyCall | AllCall,
  inputs: () => string,
) {
  const signature = messageSignature(method);
  const group = requestSender.network.groupOf('actor', method.type.actor.name);
  const sends = requestSender.network.sends(hashIn(signature));
  const now = order.now();
  const headOf = (shards: readonly string[]) => ({
    signature,
    idempotencyKey,
    batch: order.tagFor(shards, sends, { now, idempotencyKey }),
  });
  if (idempotencyKey === undefined) return { group, sends, headOf };
  // A shard sees only the calls that have rows for it. So each idempotency key has a home shard, which sees them all.
  const home = shardName(group, shardOf(hashOfText(idempotencyKey), group.size));
  const claim = async (sendOptions: SendOptions): Promise<unknown> => {
    const { label } = method;
    const request: ClaimRequest = { op: 'claim', idempotencyKey, label, call: `${op} ${label} ${inputs()}` };
    return fanOut(requestSender, [[home, request]], { ...sendOptions, onSent: undefined }, false);
  };
  return { group, sends, headOf, claim };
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

export function keyedFanOut(caller: ShardCaller, call: KeyedCall): FanOut<unknown> {
  const { type, message, argsOffset } = call.method;
  const { group, sends, headOf, claim } = routeOf(caller, call, () => digestOf([inputOf(call)]));
  const view = new DataView(call.words.buffer);
  const shard = shardName(group, shardOf(hasherOf(type.actor.key)(view, KEY_OFFSET), group.size));
  const [key, args] = [decoderOf(type.actor.key)(view, KEY_OFFSET), decoderOf(message.args)(view, argsOffset)];
  return {
    holds: sends,
    claim,
    async start(sendOptions) {
      const request: CallRequest = { op: 'call', ...headOf([shard]), key, args };
      return (await fanOut(caller.requestSender, [[shard, request]], sendOptions, true)).values[0];
    },
  };
}

export function manyFanOut(caller: ShardCaller, call: ManyCall, columns: BorrowedColumns): FanOut<AnyReplies> {
  const { requestSender, device } = caller;
  const { method, rows, into, idempotencyKey } = call;
  const { type, label } = method;
  const { returns } = method.message;
  const keys = new HostColumn(device, type.actor.key, [call.keys], rows);
  const replies = new HostColumn(device, returns, into ?? newReplies(method, rows), rows);
  const args = Object.values(method.message.args.fields).map((shape, i) => ({
    shape,
    perRow: call.args[i].perRow,
    column: new HostColumn(device, shape, call.args[i].parts, rows),
  }));
  const inputs = [keys, ...args.map(({ column }) => column)];
  let digest: string | undefined;
  const { group, sends, headOf, claim } = routeOf(caller, call, () => {
    digest = digestOf([...inputs.flatMap(({ arrays }) => arrays), ...arraysIn(call.collections)]);
    return `${args.map(({ perRow }) => Number(perRow)).join('')} ${digest}`;
  });
  const perRow = [keys, replies, ...args.flatMap(({ perRow, column }) => (perRow ? column : []))];
  const rowBytes = perRow.flatMap(({ arrays }) => arrays).reduce((sum, { byteLength }) => sum + byteLength / rows, 0);
  /** Each shard's request. */
  function requestsFor(split: RowSplit): Omit<ManyRequest, 'signature' | 'batch'>[] {
    const leavesOf = (shape: Shape, { arrays }: HostColumn): TypedArray[][] =>
      widthsOf(shape).map((width, leaf) => split.split(arrays[leaf], width));
    const [keyParts] = leavesOf(type.actor.key, keys);
    const argParts = args.map(({ shape, perRow, column }) => (perRow ? leavesOf(shape, column) : undefined));
    const collections = call.collections && splitCollections(type.actor.state, call.collections, split.rowNumbers());
    return Array.from(split.counts, (count, shard) => ({
      op: 'many',
      digest,
      rows: count,
      keys: keyParts[shard],
      args: args.map(({ perRow, column }, i) => ({
        perRow,
        parts: argParts[i]?.map((leaf) => leaf[shard]) ?? column.arrays,
      })),
      ...(collections && { collections: collections[shard] }),
    }));
  }
  const fetch = (): Promise<unknown> =>
    Promise.all([columns.checkOnDevice(device!), ...inputs.map((column) => column.fetch())]);
  // Each shard would refuse only its own part, and a call that is refused must not use up its key.
  const checkKeys = (): void => requireBelowCount(type.actor.key, keys.arrays[0], `${label}: keys`);
  return {
    holds: sends || into !== undefined,
    prepare: columns.usesDevice ? fetch : undefined,
    claim: claim && (async (sendOptions) => (checkKeys(), claim(sendOptions))),
    async start(sendOptions) {
      if (idempotencyKey === undefined) checkKeys();
      const split = new RowSplit(keys.arrays[0], rows, hasherOf(type.actor.key), group.size);
      const reached = [...split.counts.keys()].filter((index) => split.counts[index] > 0);
      requireSendable(label, Math.max(...split.counts) * rowBytes);
      const shards = reached.map((index) => shardName(group, index));
      const parts = requestsFor(split);
      for (const { rows, collections } of call.collections ? parts : [])
        requireSendable(
          label,
          arraysIn(collections).reduce((sum, { byteLength }) => sum + byteLength, rows && rows * rowBytes),
        );
      const head = headOf(shards);
      const requests = reached.map((index, i) => [shards[i], { ...head, ...parts[index] }] as const);
      const { values, failedSends } = await fanOut<RowsValue>(requestSender, requests, sendOptions, true);
      // A caller who has given up may be using its columns again.
      if (sendOptions.isAbandoned!()) return undefined as never;
      const byShard = new Map(reached.map((index, i) => [index, values[i].replies]));
      for (const [leaf, width] of widthsOf(returns).entries()) {
        const leaves = Array.from(split.counts, (_, index) => byShard.get(index)?.[leaf] ?? NO_ROWS);
        split.merge(replies.arrays[leaf], width, leaves);
      }
      let numbers: Uint32Array[] | undefined;
      await replies.store();
      return {
        values: valuesOf(call, into ?? replies.arrays),
        ...failuresOf(values, failedSends, (i, row) => (numbers ??= split.rowNumbers())[reached[i]][row]),
      };
    },
  };
}

export function allFanOut(caller: ShardCaller, call: AllCall): FanOut<AnyReplies & { keys: object }> {
  const { type, message, label } = call.method;
  const { returns } = message;
  const encoded = encode(message.args, call.given.args, label);
  const args = decoderOf(message.args)(encoded, 0);
  const { group, sends, headOf, claim } = routeOf(caller, call, () => digestOf([new Uint8Array(encoded.buffer)]));
  return {
    holds: sends,
    claim,
    async start(sendOptions) {
      const shards = shardsOf(group);
      const request: AllRequest = { op: 'all', ...headOf(shards), args };
      const requests = toEach(shards, request);
      const { values, failedSends } = await fanOut<RowsValue>(caller.requestSender, requests, sendOptions, true);
      const shardKeys = values.map((value) => value.keys!);
      const replies = values.map((value) => value.replies);
      const { keys, positions } = await rank(type, shardKeys, Infinity);
      const [keyBytes] = widthsOf(type.actor.key);
      const starts = shardKeys.map((_, i) => shardKeys.slice(0, i).reduce((sum, each) => sum + each.byteLength, 0));
      let indices: Uint32Array | undefined;
      const indexOf = (shard: number, row: number): number =>
        (indices ??= inverseOf(positions))[starts[shard] / keyBytes + row];
      return {
        keys: assembleColumn(type.actor.key, [keys]),
        values: returns && assembleColumn(returns, mergeRows(returns, replies, positions)),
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
