// What DuckDB gives for each query, and a form in which whole results can be compared.
import { openDatabase } from '../../../bench/nexmark/database.js';
import { SQL } from '../../../bench/nexmark/sql.js';
import { rowsOf } from '../../../examples/nexmark/results.js';

const inOneForm = (_, value) =>
  typeof value === 'bigint'
    ? Number(value)
    : value?.constructor === Object
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;

/** A line of JSON for each row, sorted, with its fields in order of name. */
export const linesOf = (parts) =>
  parts
    .flatMap(rowsOf)
    .map((row) => JSON.stringify(row, inOneForm))
    .sort();

/** The lines of these queries' results, by name. */
export async function bySql(slices, names) {
  using database = await openDatabase(slices);
  const lines = {};
  for (const name of names) lines[name] = linesOf([(await database.runAndReadAll(SQL[name])).getRowObjectsJS()]);
  return lines;
}
