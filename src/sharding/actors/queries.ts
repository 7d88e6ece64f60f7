import { resultOf, type Findings, type Peek, type Query } from '../../actors/queries.js';
import { GpuActorsError } from '../../base/errors.js';
import { withOwnPlace } from '../../compiler/source/places.js';
import { portableQuery } from '../../engine/query/portable.js';
import { valuesOf, type Selection } from '../../engine/query/select.js';
import { addSums, type ExactSum } from '../../engine/query/sum.js';
import { encode } from '../../schema/codec.js';
import { splitState } from '../../schema/collections.js';
import type { RequestSender } from '../links/request-sender.js';
import { mergeCollections } from './collection-rows.js';
import { fanOut, shardsOfType, toEach, type FanOut } from './fan-out.js';
import { hasherOf, shardOf } from './keys.js';
import type { PeekRequest, QueryRequest } from './requests.js';
import { mergeRows, rank } from './rows.js';
import { keyedStateSignature, stateSignature } from './signatures.js';

/**
 * Asks every shard, and merges their findings. The query's functions are compiled here first,
 * which reads what they capture and gives errors their file and line.
 */
export function queryFanOut(requestSender: RequestSender, query: Query): FanOut<unknown> {
  const { kind, type, label, limit, after, functions, fields } = query;
  const shards = shardsOfType(requestSender.network, type);
  const code = portableQuery(type.actor, label, functions);
  const [signature, names] = [
    (after === undefined ? stateSignature : keyedStateSignature)(type),
    Object.keys(fields.fields),
  ];
  const request: QueryRequest = { op: 'query', signature, kind, label, limit, after, code, fields: names };
  const requests = toEach(shards, request);
  return {
    async start(sendOptions) {
      const asking = fanOut<Findings>(requestSender, requests, { ...sendOptions, holdsLink: true }, false);
      const { values } = await asking.catch((error: GpuActorsError) => {
        const message = withOwnPlace(error.message);
        throw message === error.message ? error : new GpuActorsError(error.code, message, error);
      });
      return resultOf(query, await merge(query, values));
    },
  };
}

/** Asks the one shard that has the key. */
export function peekFanOut(requestSender: RequestSender, { type, key, maxEntries }: Peek): FanOut<unknown> {
  const { actor } = type;
  const shards = shardsOfType(requestSender.network, type);
  const shard = shards[shardOf(hasherOf(actor.key)(encode(actor.key, key, 'The key'), 0), shards.length)];
  const request: PeekRequest = { op: 'query', kind: 'peek', signature: keyedStateSignature(type), key, maxEntries };
  return {
    start: async (sendOptions) =>
      (await fanOut(requestSender, [[shard, request]], { ...sendOptions, holdsLink: true }, false)).values[0],
  };
}

function merge(query: Query, findings: Findings[]): Findings | Promise<Findings> {
  const { kind } = query;
  if (kind === 'count') return (findings as number[]).reduce((a, b) => a + b);
  if (kind === 'sum') return (findings as ExactSum[]).reduce(addSums);
  if (kind === 'scan' || kind === 'top') return mergeSelections(query, findings as Selection[]);
  const found = findings.filter((each) => each !== undefined) as (number | bigint)[];
  if (typeof found[0] === 'number') return Math[kind](...(found as number[]));
  return found.reduce((best, each) => (each < best === (kind === 'min') ? each : best), found[0]);
}

async function mergeSelections(
  { kind, type, limit, fields }: Query,
  selections: readonly Selection[],
): Promise<Selection> {
  const values = kind === 'top' ? selections.map((each) => each.values) : undefined;
  const keys = selections.map((each) => each.keys);
  const states = selections.map((each) => each.state);
  const collections = selections.map((each) => each.collections);
  const picks = await rank(type, keys, limit, values);
  return {
    keys: picks.keys,
    values: valuesOf(picks),
    state: mergeRows(splitState(fields).fixed, states, picks.positions),
    collections: mergeCollections(fields, collections, picks.positions),
  };
}
