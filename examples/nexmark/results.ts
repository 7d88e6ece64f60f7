/** Some of a query's results: an object of columns, which may be nested, or an array with an object for each row. */
export type Results = object;

const isColumn = (part: object): part is ArrayLike<unknown> => Array.isArray(part) || ArrayBuffer.isView(part);

export const countOf = (results: Results): number =>
  isColumn(results) ? results.length : countOf(Object.values(results)[0]);

export function rowOf(results: Results, row: number): unknown {
  if (isColumn(results)) return results[row];
  const fields: Record<string, unknown> = {};
  for (const name in results) fields[name] = rowOf(results[name as keyof Results], row);
  return fields;
}

export const rowsOf = (results: Results): unknown[] =>
  Array.from({ length: countOf(results) }, (_, row) => rowOf(results, row));
