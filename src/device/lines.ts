// The lines that device code logs: how lanes write them to an `EntryBuffer`, and how the host puts them in order.

import type { LineFormat } from '../compiler/line-format.js';
import { compileTime, recordAt, relaxed, type Reporter } from '../compiler/intrinsics.js';
import { readAll, sizeOfAll } from '../compiler/recorded.js';
import type { View } from '../schema/value-types.js';
import type { Line } from './console.js';
import { HEADER, NO_ROOM, takeEntry, type Room } from './entry-buffer.js';
import { WORDS } from './routine.js';

export const LINE_ROOM: Room = { main: 1 << 18, spare: 1 << 16 };

/** An entry's words before its values. Lines go by `row`, then by `step`, and then in the order written. */
const ENTRY = { words: 4, format: 0, row: 1, step: 2, previous: 3 };
/** In place of `previous`, which links the lines of one turn. */
const TAKEN_BACK = 1;

/** Every format that some kernels' lines can have. A line's entry has its place here, counted from 1. */
export type LineFormats = LineFormat[];

const numberOf = ({ formats }: { formats: LineFormats }, format: LineFormat): number => formats.push(format);

/** Device code that writes the lines of one turn or lane. */
export function openLines(known: { formats: LineFormats }, buffer: View<number>, row: number, step: number) {
  let [last, dropped] = [NO_ROOM, 0];
  const line: Reporter['line'] = (format, words, write) => {
    const entry = takeEntry(buffer, LINE_ROOM, row, ENTRY.words + words);
    if (entry === NO_ROOM) {
      relaxed.add(buffer, HEADER.dropped, 1);
      dropped = (dropped + 1) >>> 0;
      return;
    }
    const head = recordAt<View<number>>(buffer, 4 * entry, WORDS);
    head[ENTRY.format] = compileTime(numberOf, known, format);
    [head[ENTRY.row], head[ENTRY.step], head[ENTRY.previous], last] = [row, step, last, entry];
    write(recordAt(buffer, 4 * (entry + ENTRY.words), WORDS));
  };
  return {
    line,
    /** For a turn that will run again. */
    takeBack(): void {
      while (last !== NO_ROOM) {
        const link = last + ENTRY.previous;
        last = buffer[link];
        buffer[link] = TAKEN_BACK;
      }
      if (dropped > 0) relaxed.add(buffer, HEADER.dropped, -dropped >>> 0);
    },
  };
}

/** The lines among what a buffer's `take` gave, in order, and how many more had no room. */
export function linesIn(words: Uint32Array, formats: LineFormats): { lines: Line[]; dropped: number } {
  const entries: number[] = [];
  for (let at = HEADER.words; at < words.length;) {
    const format = formats[words[at + ENTRY.format] - 1];
    if (format && words[at + ENTRY.previous] !== TAKEN_BACK) entries.push(at);
    at += format ? ENTRY.words + sizeOfAll(format.recorded) : 1;
  }
  entries.sort((a, b) => words[a + ENTRY.row] - words[b + ENTRY.row] || words[a + ENTRY.step] - words[b + ENTRY.step]);
  const lines = entries.map((at): Line => {
    const { level, recorded } = formats[words[at + ENTRY.format] - 1];
    return { level, values: () => readAll(recorded, words, at + ENTRY.words) };
  });
  return { lines, dropped: words[HEADER.dropped] };
}
