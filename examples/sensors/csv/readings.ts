import { atLine, invalid } from '../errors.js';
import { counted, quoted } from '../text.js';
import type { ColumnChoices } from './columns.js';
import { describeLayout, findLayout, type Layout } from './layout.js';
import { type InputFile, readLines } from './lines.js';
import { type DecimalMark, isMissing, NumberReader } from './numbers.js';
import { isBlank, parseRows, type Row, widthOf } from './rows.js';

export interface Reading {
  file: string;
  line: number;
  key: string;
  time: string;
  /** Absent where the row has none. */
  value: number | undefined;
}

export interface ReadOptions {
  columns: ColumnChoices;
  decimal: DecimalMark | undefined;
  note(line: string): void;
}

/** The table is looked for in this many lines. */
const SAMPLE_LINES = 500;
/** What spreadsheets call the row that they add below a table. */
const SUMMARY = /^(grand |sub)?(total|sum|average|mean)\b/i;

/** One file's readings in file order, many at a time. It reads the file once, so a pipe will do. */
export async function* readReadings(file: InputFile, options: ReadOptions): AsyncGenerator<Reading[]> {
  const pieces = readLines(file);
  try {
    let head: string[] = [];
    for (let next; head.length < SAMPLE_LINES && !(next = await pieces.next()).done;) head = head.concat(next.value);

    const layout = findLayout(file.name, head.slice(0, SAMPLE_LINES), options.columns);
    if (!layout) throw invalid(`${file.name} is empty, or starts with ${SAMPLE_LINES} empty rows. Check the file.`);
    options.note(`${file.name}: ${describeLayout(layout)}`);

    const { delimiter, firstLine } = layout;
    async function* body(): AsyncGenerator<string[]> {
      if (head.length >= firstLine) yield head.slice(firstLine - 1);
      yield* pieces;
    }
    const read = rowReader(file.name, layout, options.decimal);
    for await (const rows of parseRows(file.name, body(), delimiter, firstLine)) {
      yield rows.filter((row) => !isBlank(row) && !repeatsHeader(row, layout)).map(read);
    }
  } finally {
    await pieces.return(undefined);
  }
}

/** Files that were joined end to end have their header again in the middle. */
const repeatsHeader = ({ cells }: Row, { header }: Layout): boolean =>
  header !== undefined && header.every((name, column) => name === cells[column]);

function rowReader(file: string, layout: Layout, decimal: DecimalMark | undefined): (row: Row) => Reading {
  const { width, delimiter } = layout;
  // Spreadsheets that write 1.234 for a thousand and more separate their columns with semicolons or tabs.
  const numbers = new NumberReader(layout.sampleValues, width === 1 || !';\t'.includes(delimiter), decimal);
  const needed = 1 + Math.max(layout.key ?? 0, layout.value, ...layout.time);

  return (row) => {
    const { line, cells } = row;
    if (cells.length < needed || widthOf(row) > width) {
      const problem = `${quoted(cells.join(delimiter))} has ${counted(cells.length, 'field')}, but the table has ${width}.`;
      const remedy =
        cells.length < needed
          ? 'Complete the row, or remove it.'
          : `Quote any field that contains ${quoted(delimiter)}.`;
      throw atLine(file, line, `${problem} ${remedy}`);
    }
    const text = cells[layout.value];
    const value = isMissing(text) ? undefined : numbers.read(text);
    if (typeof value === 'string') throw atLine(file, line, value);
    const key = layout.key === undefined ? file : cells[layout.key];
    if (key === '' && value !== undefined) {
      throw atLine(file, line, `the value ${quoted(text)} has no key. Fill in the key, or remove the row.`);
    }
    const time = layout.time.map((column) => cells[column]).join(' ');
    const caption = time.trim() || (layout.key !== undefined && layout.time.length > 0 ? key : '');
    if (value !== undefined && SUMMARY.test(caption)) {
      throw atLine(file, line, `${quoted(caption)} with no time marks a summary, not a reading. Remove the row.`);
    }
    return { file, line, key, time, value };
  };
}
