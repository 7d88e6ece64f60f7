import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { DeviceColumn } from '../device/device-array.js';
import type { WorkOrder } from '../device/work-order.js';
import type { Engine } from '../engine/engine.js';
import type { TypePlan } from '../engine/plan.js';
import type { TableRows, Tables } from '../engine/store/tables.js';
import { requireBelowCount, requireCount, splitColumn } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import type { ArrayShape } from '../schema/shape.js';
import { requireLive } from './host-column.js';
import type { Work } from './task.js';

const MAX_ROWS = 2 ** 32 - 1;

/** Checks a column for a table, and borrows it if it is on the device. */
type ReadRows = (name: unknown, column: unknown) => TableRows & { shape: ArrayShape; what: string };

function tableWork(
  engine: Engine,
  order: WorkOrder,
  type: TypePlan,
  label: string,
  plan: (read: ReadRows) => (tables: Tables) => Promise<void>,
): Work<void> {
  const { fields } = type.actor.tables;
  const loans: Disposable[] = [];
  const release = (): void => loans.forEach((loan) => loan[Symbol.dispose]());

  const read: ReadRows = (name, column) => {
    if (typeof name !== 'string' || !Object.hasOwn(fields, name)) {
      throw invalidArgument(
        `${label}: there is no table ${describe(name)}. The tables are: ${Object.keys(fields).join(', ') || 'none'}.`,
      );
    }
    const [shape, what] = [fields[name] as ArrayShape, `${label}: ${name}`];
    if (column instanceof DeviceColumn) {
      const loan = column.lend(order, shape.of, what);
      loans.push(loan);
      return { parts: loan.addresses, rows: loan.rows, shape, what };
    }
    const { arrays, rows } = splitColumn(shape.of, column, what);
    layoutOf(shape.of).leaves.forEach(({ scalar }, i) => {
      requireLive(arrays[i], what);
      requireBelowCount(scalar, arrays[i], what);
    });
    return { parts: arrays, rows: requireCount(rows, `The length of ${what}`, MAX_ROWS), shape, what };
  };

  try {
    const change = plan(read);
    const written = order.idle;
    return {
      label,
      changesState: true,
      prepare: () => written,
      run: async () => change((await engine.open(type)).tables),
      release,
    };
  } catch (error) {
    release();
    throw error;
  }
}

export function setTablesWork(engine: Engine, order: WorkOrder, type: TypePlan, given: unknown): Work<void> {
  const label = `setTables(${type.actor.name})`;
  if (typeof given !== 'object' || given === null)
    throw invalidArgument(`${label} got ${describe(given)}. Pass an object of columns.`);
  return tableWork(engine, order, type, label, (read) => {
    const columns = new Map<string, TableRows>();
    for (const [name, column] of Object.entries(given).filter(([, each]) => each !== undefined)) {
      const { shape, what, ...rows } = read(name, column);
      if (shape.length !== undefined && rows.rows !== shape.length) {
        throw invalidArgument(`${what} has ${rows.rows} rows, but is declared with ${shape.length}. Pass that many.`);
      }
      columns.set(name, rows);
    }
    return (tables) => tables.set(columns);
  });
}

export function requireRowNumbers(given: unknown, label: string): number[] {
  if (!Array.isArray(given) && !ArrayBuffer.isView(given))
    throw invalidArgument(`${label}: the rows are ${describe(given)}. Pass an array of row numbers.`);
  return Array.from(given as ArrayLike<unknown>, (row, i) => requireCount(row, `${label}: rows[${i}]`, MAX_ROWS));
}

export function patchTableWork(
  engine: Engine,
  order: WorkOrder,
  type: TypePlan,
  name: unknown,
  given: unknown,
  column: unknown,
): Work<void> {
  const label = `patchTable(${type.actor.name})`;
  const rows = requireRowNumbers(given, label);
  return tableWork(engine, order, type, label, (read) => {
    const values = read(name, column);
    if (values.rows !== rows.length)
      throw invalidArgument(`${values.what} has ${values.rows} values for ${rows.length} rows. Give one for each.`);
    return (tables) => tables.patch(name as string, rows, values);
  });
}
