import { requireLive } from '../../actors/host-column.js';
import { requireRowNumbers } from '../../actors/table-work.js';
import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { DeviceColumn } from '../../device/device-array.js';
import type { TypePlan } from '../../engine/plan.js';
import { assembleColumn, splitColumn } from '../../schema/columns.js';
import type { ArrayShape, Shape } from '../../schema/shape.js';
import { requireSendable } from '../links/courier.js';
import { weightOf } from '../links/envelope.js';
import { shardsOf } from '../links/network.js';
import type { Calling } from './bulk-calls.js';
import { HostColumn } from './device-columns.js';
import { fanOut, requireOpen, type Work } from './fan-out.js';
import type { TableWrite } from './requests.js';
import { tablesSignature } from './signatures.js';

type Writer = Pick<Calling, 'courier' | 'order' | 'device'>;

/** Reads some tables' columns, and sends the request that is made from them. The shards refuse a name that is no table's. */
function tablesWork(
  { courier, order, device }: Writer,
  type: TypePlan,
  label: string,
  given: [name: string, column: unknown][],
  requestOf: (tables: [name: string, column: unknown][]) => TableWrite,
): Work<void> {
  const { fields } = type.actor.tables;
  const loans: Disposable[] = [];
  const release = (): void => loans.forEach((loan) => loan[Symbol.dispose]());
  const read = (shape: Shape, column: unknown, what: string): HostColumn => {
    if (!(column instanceof DeviceColumn)) {
      const { arrays, rows } = splitColumn(shape, column, what);
      for (const array of arrays) requireLive(array, what);
      return new HostColumn(device, shape, arrays, rows);
    }
    const loan = column.lend(device!, shape, what);
    loans.push(loan);
    return new HostColumn(device, shape, loan.addresses, loan.rows);
  };
  try {
    const tables = given.map(([name, column]) => {
      const shape = Object.hasOwn(fields, name) ? (fields[name] as ArrayShape).of : undefined;
      return { name, shape, column: shape && read(shape, column, `${label}: ${name}`) };
    });
    return {
      changesState: true,
      // No link orders it against this caller's other batches, since it reaches most shards by way of the first.
      holds: true,
      prepare: () => Promise.all(tables.map(({ column }) => column?.fetch())),
      release,
      async start(wish) {
        const copies = tables.map(({ name, shape, column }): [string, unknown] => [
          name,
          shape
            ? assembleColumn(
                shape,
                column!.arrays.map((array) => array.slice()),
              )
            : null,
        ]);
        const shards = shardsOf(courier.network.poolOf('actor', type.actor.name));
        const request = { ...requestOf(copies), batch: order.tagFor([], false, { now: order.now() }) };
        requireSendable(label, weightOf(request));
        requireOpen(courier, shards);
        await fanOut(courier, [[shards[0], request]], wish, true);
      },
    };
  } catch (error) {
    release();
    throw error;
  }
}

export function setTablesWork(caller: Writer, type: TypePlan, given: unknown): Work<void> {
  const label = `setTables(${type.actor.name})`;
  if (typeof given !== 'object' || given === null)
    throw invalidArgument(`${label} got ${describe(given)}. Pass an object of columns.`);
  const columns = Object.entries(given).filter(([, column]) => column !== undefined);
  return tablesWork(caller, type, label, columns, (tables) => ({
    op: 'setTables',
    signature: tablesSignature(type),
    tables: Object.fromEntries(tables),
  }));
}

export function patchTableWork(
  caller: Writer,
  type: TypePlan,
  table: unknown,
  given: unknown,
  column: unknown,
): Work<void> {
  const label = `patchTable(${type.actor.name})`;
  const rows = requireRowNumbers(given, label);
  return tablesWork(caller, type, label, [[String(table), column]], ([[name, values]]) => ({
    op: 'patchTable',
    signature: tablesSignature(type),
    name,
    rows,
    values,
  }));
}
