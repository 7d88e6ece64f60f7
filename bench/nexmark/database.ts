// The events as tables of an in-memory DuckDB.
import { DuckDBInstance, type DuckDBConnection } from '@duckdb/node-api';
import type { Slice } from '../../examples/nexmark/model.js';
import { LABELS } from '../../examples/nexmark/rules.js';

type Table = Record<string, readonly string[] | Float64Array | Uint32Array | Uint8Array>;

export async function openDatabase(slices: readonly Slice[]): Promise<DuckDBConnection & Disposable> {
  const instance = await DuckDBInstance.create(':memory:');
  const connection = await instance.connect();
  for (const name of ['people', 'auctions', 'bids'] as const) {
    const parts = slices.map((slice) => slice[name]);
    await load(connection, name, parts);
  }
  await load(connection, 'labels', [{ label: LABELS }]);
  return Object.assign(connection, {
    [Symbol.dispose]() {
      connection.closeSync();
      instance.closeSync();
    },
  });
}

async function load(connection: DuckDBConnection, name: string, parts: readonly Table[]): Promise<void> {
  const typeOf = (column: Table[string]): string =>
    Array.isArray(column) ? 'VARCHAR' : column instanceof Float64Array ? 'DOUBLE' : 'INTEGER';
  const declared = Object.entries(parts[0]).map(([field, column]) => `${field} ${typeOf(column)}`);
  await connection.run(`CREATE TABLE ${name} (place INTEGER, ${declared.join(', ')})`);

  const appender = await connection.createAppender(name);
  let place = 0;
  for (const part of parts) {
    const columns = Object.values(part);
    for (let row = 0; row < columns[0].length; row++) {
      appender.appendInteger(place++);
      for (const column of columns) {
        const value = column[row];
        if (typeof value === 'string') appender.appendVarchar(value);
        else if (column instanceof Float64Array) appender.appendDouble(value);
        else appender.appendInteger(value);
      }
      appender.endRow();
    }
  }
  appender.closeSync();
}
