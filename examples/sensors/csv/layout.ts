import { atLine } from '../errors.js';
import { counted, quoted } from '../text.js';
import { assignColumns, type ColumnChoices, columnName, type Columns, namesRole } from './columns.js';
import { isMissing, isNumber } from './numbers.js';
import { type Row, sampleRows, widthOf } from './rows.js';

/** Where a file's table is, and what its columns mean. */
export interface Layout extends Columns {
  delimiter: string;
  header: string[] | undefined;
  width: number;
  /** The line below the header. */
  firstLine: number;
  titleLines: number;
  /** The first cells of the value column. */
  sampleValues: string[];
}

/** The comma is last, since it also turns up inside the numbers and dates of other files. */
const DELIMITERS = [';', '\t', '|', ','];

/** Finds the table in a file's first lines. A file of blank rows has none. */
export function findLayout(file: string, lines: string[], choices: ColumnChoices): Layout | undefined {
  const readings = DELIMITERS.map((delimiter) => ({ delimiter, rows: sampleRows(lines, delimiter) }));
  if (lines.every((line) => /^[\s,;|]*$/.test(line))) return undefined;

  const { delimiter, rows, at } = findHeader(readings, choices) ?? findBareTable(readings);
  if (rows.length === 0) throw atLine(file, 1, 'a quote opens here and does not close. Add the closing quote.');
  const body = rows.slice(at + 1);
  const width = at >= 0 ? widthOf(rows[at]) : usualWidth(body);
  const header = rows[at]?.cells.slice(0, width);
  const cells = Array.from({ length: width }, (_, column) => body.map((row) => row.cells[column] ?? ''));
  const fail = (problem: string): never => {
    throw atLine(file, rows[Math.max(at, 0)].line, problem);
  };
  const columns = assignColumns({ header, columns: cells, fail }, choices);

  const titles = rows.slice(0, Math.max(at, 0));
  const misplaced = titles.find((row) => widthOf(row) === width && isNumber(row.cells[columns.value]));
  if (misplaced) {
    const problem = `${quoted(lines[misplaced.line - 1])} looks like a reading, but the header is on line ${rows[at].line}.`;
    throw atLine(file, misplaced.line, `${problem} Move it below the header, or remove it.`);
  }
  const firstLine = header ? rows[at].line + rows[at].cells.join('').split('\n').length : 1;
  const sampleValues = cells[columns.value];
  return { ...columns, delimiter, header, width, firstLine, titleLines: titles.length, sampleValues };
}

interface Reading {
  delimiter: string;
  rows: Row[];
}
/** `at` is the header's place in `rows`, or -1. */
type Table = Reading & { at: number };

/** The header is the first of the rows that name the most roles. */
function findHeader(readings: Reading[], choices: ColumnChoices): Table | undefined {
  let best: Table | undefined;
  let bestMerit = 0;
  for (const reading of readings) {
    for (const [at, row] of reading.rows.entries()) {
      const has = (role: 'key' | 'value' | 'time') => Number(row.cells.some((cell) => namesRole(cell, role, choices)));
      const roles = has('key') + 2 * has('value') + has('time');
      // A row with numbers is a reading whose key happens to be such a name, and a lone "Date" is a title.
      if (roles === 0 || (roles <= 2 && row.cells.some(isNumber)) || (roles === 1 && widthOf(row) === 1)) continue;
      const merit = 2 * roles + Number(row.cells.length > 1);
      if (merit > bestMerit) [best, bestMerit] = [{ ...reading, at }, merit];
    }
  }
  return best;
}

/** With no known names, the delimiter is the one that splits the rows, and a header is a full row of words. */
function findBareTable(readings: Reading[]): Table {
  const splits = ({ rows }: Reading): boolean => 2 * rows.filter((row) => row.cells.length > 1).length > rows.length;
  const { delimiter, rows } = readings.find(splits) ?? readings[0];
  const width = usualWidth(rows);
  const firstNumbers = rows.findIndex((row) => widthOf(row) === width && row.cells.some(isNumber));
  const at = firstNumbers < 0 ? 0 : firstNumbers - 1;
  const isHeader = at >= 0 && at < rows.length && widthOf(rows[at]) === width && rows[at].cells.every(isWord);
  return { delimiter, rows, at: isHeader ? at : -1 };
}

const isWord = (cell: string): boolean => !/^[+-]?\d/.test(cell) && (cell === '' || !isMissing(cell));

function usualWidth(rows: Row[]): number {
  const widths = rows.map(widthOf).sort((a, b) => a - b);
  return widths[Math.floor(0.9 * widths.length)] ?? 0;
}

/** Tells the user how the file is being read. */
export function describeLayout({ header, key, value, time, width, titleLines }: Layout): string {
  const list = (columns: number[]): string => columns.map((column) => columnName(header, column)).join(', ');
  const unused = [...Array(width).keys()].filter((column) => ![key, value, ...time].includes(column));
  return [
    key === undefined ? 'one series' : `key from ${list([key])}`,
    `value from ${list([value])}`,
    time.length > 0 && `time from ${list(time)}`,
    unused.length > 0 && `ignoring ${unused.length > 12 ? counted(unused.length, 'column') : list(unused)}`,
    titleLines > 0 && `ignoring ${counted(titleLines, 'row')} above the header`,
  ]
    .filter(Boolean)
    .join('; ');
}
