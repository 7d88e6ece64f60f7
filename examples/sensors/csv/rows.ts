import { finished } from 'node:stream/promises';
import { type CsvError, parse } from 'csv-parse';
import { parse as parseText } from 'csv-parse/sync';
import { atLine } from '../errors.js';
import { MAX_LINE_CHARACTERS } from './lines.js';

export interface Row {
  /** Where it starts, from 1. */
  line: number;
  cells: string[];
}

const OPTIONS = { record_delimiter: '\n', relax_column_count: true, trim: true };

export const isBlank = ({ cells }: Row): boolean => cells.every((cell) => cell === '');

/** The number of cells, less those that trailing separators make. */
export const widthOf = ({ cells }: Row): number => cells.findLastIndex((cell) => cell !== '') + 1;

/** Numbers the records, of which one with a quoted line break takes several lines. */
function numbering(firstLine: number) {
  return {
    next: firstLine,
    rowOf(cells: string[]): Row {
      const line = this.next++;
      for (const cell of cells) if (cell.includes('\n')) this.next += cell.split('\n').length - 1;
      return { line, cells: cells.map((cell) => cell.trim()) };
    },
  };
}

/** A forgiving reading of a file's first lines, in which to look for the table. */
export function sampleRows(lines: string[], delimiter: string): Row[] {
  const lineNumbers = numbering(1);
  const options = { ...OPTIONS, delimiter, relax_quotes: true, skip_records_with_error: true };
  return parseText(lines.join('\n'), options)
    .map((cells) => lineNumbers.rowOf(cells))
    .filter((row) => !isBlank(row));
}

/** The strict reading of a table's lines, many rows at a time. */
export async function* parseRows(
  file: string,
  pieces: AsyncIterable<string[]>,
  delimiter: string,
  firstLine: number,
): AsyncGenerator<Row[]> {
  const parser = parse({ ...OPTIONS, delimiter, max_record_size: 4 * MAX_LINE_CHARACTERS });
  const ended = finished(parser, { readable: false }).catch(() => {});
  const lineNumbers = numbering(firstLine);

  // Draining after each write costs no promise per row, and keeps the rows before a bad one, which give its line.
  function* drain(): Generator<Row[]> {
    const rows: Row[] = [];
    for (let cells; (cells = parser.read()) !== null;) rows.push(lineNumbers.rowOf(cells));
    yield rows;
    if (parser.errored) throw atLine(file, lineNumbers.next, explain(parser.errored as CsvError));
  }

  for await (const lines of pieces) {
    parser.write(`${lines.join('\n')}\n`);
    yield* drain();
  }
  parser.end();
  await ended;
  yield* drain();
}

function explain({ code }: CsvError): string {
  return code === 'CSV_QUOTE_NOT_CLOSED' || code === 'CSV_MAX_RECORD_SIZE'
    ? 'a quote opens here and does not close. Add the closing quote.'
    : 'a quote stands in the middle of a field. Put the whole field in quotes, and double each quote inside it.';
}
