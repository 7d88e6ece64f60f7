import { resultOf, type Findings, type Query } from '../../actors/queries.js';
import { portableQuery } from '../../engine/query/portable.js';
import { valuesOf, type Selection } from '../../engine/query/select.js';
import { addSums, type ExactSum } from '../../engine/query/sum.js';
import { joinArrays, rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { RequestSender } from '../links/request-sender.js';
import { fanOut, shardsOfType, toEach, type FanOut } from './fan-out.js';
import type { QueryRequest } from './requests.js';
import { pickRows, rank } from './rows.js';
import { stateSignature } from './signatures.js';

/**
 * Asks every shard, and merges their findings. The query's functions are compiled here first,
 * which reads what they capture and gives errors their file and line.
 */
export function queryFanOut(requestSender: RequestSender, query: Query): FanOut<unknown> {
  const { kind, type, label, limit, functions, fields } = query;
  const shards = shardsOfType(requestSender.network, type);
  const code = portableQuery(type.actor, label, functions);
  const request: QueryRequest = {
    op: 'query',
    signature: stateSignature(type),
    kind,
    label,
    limit,
    code,
    fields: Object.keys(fields.fields),
  };
  return {
    async start(sendOptions) {
      const { values } = await fanOut<Findings>(
        requestSender,
        toEach(shards, request),
        { ...sendOptions, holdsLink: true },
        false,
      );
      return resultOf(query, merge(query, values));
    },
  };
}

function merge(query: Query, findings: Findings[]): Findings {
  const { kind } = query;
  if (kind === 'count') return (findings as number[]).reduce((a, b) => a + b);
  if (kind === 'sum') return (findings as ExactSum[]).reduce(addSums);
  if (kind === 'scan' || kind === 'top') return mergeSelections(query, findings as Selection[]);
  const found = findings.filter((each) => each !== undefined) as (number | bigint)[];
  if (typeof found[0] === 'number') return Math[kind](...(found as number[]));
  return found.reduce((best, each) => (each < best === (kind === 'min') ? each : best), found[0]);
}

function mergeSelections({ kind, type, limit, fields }: Query, selections: readonly Selection[]): Selection {
  const values = kind === 'top' ? selections.map((each) => each.values) : undefined;
  const picks = rank(
    type,
    selections.map(({ keys }) => keys),
    rowBytesOf(layoutOf(type.actor.key).leaves[0]),
    limit,
    values,
  );
  return {
    keys: picks.keys,
    values: valuesOf(picks, !(selections[0].values instanceof Float64Array)),
    state: layoutOf(fields).leaves.map((leaf, i) =>
      pickRows(joinArrays(selections.map(({ state }) => state[i])), rowBytesOf(leaf), picks.positions),
    ),
  };
}
