// Checks the arguments of `setTables()` and `patchTable()`.

import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import type { TypePlan } from '../engine/plan.js';
import { requireCount } from '../schema/columns.js';
import type { ArrayShape } from '../schema/shape.js';
import type { BorrowedColumns, CheckedColumn } from './borrowed-columns.js';

const MAX_ROWS = 2 ** 32 - 1;

export interface TableColumn extends CheckedColumn {
  readonly name: string;
  readonly shape: ArrayShape;
  /** The column as the caller passed it. */
  readonly given: unknown;
}

export interface TableWrite {
  readonly op: 'tables';
  readonly type: TypePlan;
  readonly tables: readonly TableColumn[];
  /** With it, there is one table, and only these of its rows are set. */
  readonly rows?: number[];
}

export function checkSetTables(columns: BorrowedColumns, type: TypePlan, given: unknown): TableWrite {
  const label = `setTables(${type.actor.name})`;
  if (typeof given !== 'object' || given === null)
    throw invalidArgument(`${label} got ${describe(given)}. Pass an object of columns.`);
  const tables = Object.entries(given)
    .filter(([, column]) => column !== undefined)
    .map(([name, column]) => checkTable(columns, type, label, name, column));
  for (const { name, rows, shape } of tables) {
    if (shape.length !== undefined && rows !== shape.length)
      throw invalidArgument(
        `${label}: ${name} has ${rows} rows, but is declared with ${shape.length}. Pass that many.`,
      );
  }
  return { op: 'tables', type, tables };
}

export function checkPatchTable(
  columns: BorrowedColumns,
  type: TypePlan,
  { name, rows: given, values }: { name: unknown; rows: unknown; values: unknown },
): TableWrite {
  const label = `patchTable(${type.actor.name})`;
  if (!Array.isArray(given) && !ArrayBuffer.isView(given))
    throw invalidArgument(`${label}: the rows are ${describe(given)}. Pass an array of row numbers.`);
  const rows = Array.from(given as ArrayLike<unknown>, (row, i) => requireCount(row, `${label}: rows[${i}]`, MAX_ROWS));
  const table = checkTable(columns, type, label, name, values);
  if (table.rows !== rows.length)
    throw invalidArgument(
      `${label}: ${table.name} has ${table.rows} values for ${rows.length} rows. Give one for each.`,
    );
  return { op: 'tables', type, tables: [table], rows };
}

function checkTable(columns: BorrowedColumns, type: TypePlan, label: string, name: unknown, given: unknown) {
  const { fields } = type.actor.tables;
  if (typeof name !== 'string' || !Object.hasOwn(fields, name)) {
    throw invalidArgument(
      `${label}: there is no table ${describe(name)}. The tables are: ${Object.keys(fields).join(', ') || 'none'}.`,
    );
  }
  const [shape, what] = [fields[name] as ArrayShape, `${label}: ${name}`];
  const column = columns.borrow(shape.of, given, what);
  columns.requireInRange(shape.of, column, what);
  requireCount(column.rows, `The length of ${what}`, MAX_ROWS);
  return { ...column, name, shape, given };
}
