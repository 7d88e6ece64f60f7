import type { TypePlan } from '../../engine/plan.js';
import { invalidArgument } from '../../schema/codec.js';
import { assembleColumn, splitColumn } from '../../schema/columns.js';
import { describe } from '../../schema/describe.js';
import type { ArrayShape } from '../../schema/shape.js';
import { requireLive } from '../../silo/host-column.js';
import { requireRowNumbers } from '../../silo/table-work.js';
import { requireSendable, type Courier } from '../links/courier.js';
import { weightOf } from '../links/envelope.js';
import { shardsOf } from '../links/network.js';
import { withHostColumns } from './device-columns.js';
import { fanOut, type Work } from './fan-out.js';
import type { ReplaceRequest, TablesRequest } from './requests.js';
import { tablesSignature } from './signatures.js';

/** Every shard has its own copy of a type's tables and handlers. Each checks the request as a lone silo would. */
export function everyShardWork(
  courier: Courier,
  type: TypePlan,
  label: string,
  request: TablesRequest | ReplaceRequest,
): Work<void> {
  const shards = shardsOf(courier.network.poolOf('actor', type.actor.name));
  if (request.op !== 'replace') requireSendable(label, weightOf(request));
  return {
    changesState: true,
    start: async (wish) =>
      void (await fanOut(
        courier,
        shards.map((shard) => [shard, request]),
        wish,
        true,
      )),
  };
}

/** A copy, as plain data. The shards refuse a name that is no table's. */
function plainTable({ actor: { tables } }: TypePlan, label: string, name: unknown, column: unknown): unknown {
  if (column === undefined) return undefined;
  if (typeof name !== 'string' || !Object.hasOwn(tables.fields, name)) return null;
  const { of } = tables.fields[name] as ArrayShape;
  const { arrays } = splitColumn(of, column, `${label}: ${name}`);
  for (const array of arrays) requireLive(array, `${label}: ${name}`);
  return assembleColumn(
    of,
    arrays.map((array) => array.slice()),
  );
}

export function setTablesWork(courier: Courier, type: TypePlan, given: unknown): Work<void> {
  const label = `setTables(${type.actor.name})`;
  if (typeof given !== 'object' || given === null)
    throw invalidArgument(`${label} got ${describe(given)}. Pass an object of columns.`);
  return withHostColumns([{ ...given }], ([columns]) => {
    const tables = Object.entries(columns as object).map(([name, column]) => [
      name,
      plainTable(type, label, name, column),
    ]);
    return everyShardWork(courier, type, label, {
      op: 'setTables',
      signature: tablesSignature(type),
      tables: Object.fromEntries(tables),
    });
  });
}

export function patchTableWork(
  courier: Courier,
  type: TypePlan,
  name: unknown,
  given: unknown,
  column: unknown,
): Work<void> {
  const label = `patchTable(${type.actor.name})`;
  const rows = requireRowNumbers(given, label);
  return withHostColumns([column], ([read]) => {
    const values = plainTable(type, label, name, read);
    return everyShardWork(courier, type, label, {
      op: 'patchTable',
      signature: tablesSignature(type),
      name: typeof name === 'string' ? name : describe(name),
      rows,
      values,
    });
  });
}
