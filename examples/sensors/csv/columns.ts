import { quoted } from '../text.js';
import { isMissing, isNumber } from './numbers.js';

type Role = 'key' | 'value' | 'time';

/** What the user asked for: a name in the header, a position from 1, or "none". */
export type ColumnChoices = Partial<Record<Role, string>>;

/** Positions from 0. A date and a time in separate columns make one label. */
export interface Columns {
  key: number | undefined;
  value: number;
  time: number[];
}

export interface Sample {
  header: string[] | undefined;
  /** The cells of the first rows, by column. */
  columns: string[][];
  fail(problem: string): never;
}

const USUAL_NAMES: Record<Role, RegExp> = {
  key: /^(key|id|(sensor|series|device|metric)(id|name)?)$/,
  value: /^(value|reading|measurement)s?$/,
  time: /^(time|timestamp|date|datetime|ts)$/,
};

const MONTH = /\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*\b\d{4}\b/i;
const DATE_OR_CLOCK = /^(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{2,4}|\d\d?:\d\d(:\d\d([.,]\d+)?)?)($|[ T,])/;

const folded = (name: string): string => name.toLowerCase().replace(/[\s_-]/g, '');
const isPosition = (choice: string): boolean => /^\d+$/.test(choice);
const present = (cells: string[]): string[] => cells.filter((cell) => !isMissing(cell));
const repeats = (cells: string[]): boolean => new Set(cells).size < cells.length;

/** Whether a header cell names the role. A unit in brackets does not count. */
export function namesRole(cell: string, role: Role, choices: ColumnChoices): boolean {
  const choice = choices[role];
  if (choice !== undefined && folded(cell) === folded(choice) && !isPosition(choice)) return true;
  return USUAL_NAMES[role].test(folded(cell.replace(/[([][^([]*[)\]]$/, '')));
}

/** What a column's cells look like. Text with digits that never repeats might be a key or a time, and is neither. */
function roleByContent(column: string[]): Role | undefined {
  const cells = present(column);
  const most = (test: (cell: string) => boolean): boolean => 2 * cells.filter(test).length > cells.length;
  if (most(isNumber)) return 'value';
  if (most((cell) => DATE_OR_CLOCK.test(cell) || MONTH.test(cell))) return 'time';
  return repeats(cells) || most((cell) => !/\d/.test(cell)) ? 'key' : undefined;
}

export const columnName = (header: string[] | undefined, column: number): string =>
  header?.[column] ? quoted(header[column]) : `column ${column + 1}`;

/** Gives each role its column: the one asked for, else by name, else by content where that leaves no doubt. */
export function assignColumns({ header, columns, fail }: Sample, choices: ColumnChoices): Columns {
  const all = columns.map((_, column) => column);
  const show = (column: number): string =>
    header ? columnName(header, column) : `column ${column + 1} (${quoted(columns[column][0])})`;
  const list = (some: number[]): string => some.slice(0, 12).map(show).join(', ') + (some.length > 12 ? ', …' : '');
  const how = (role: Role): string => `--${role} ${header ? 'NAME' : 'POSITION'}`;

  const found: Record<Role, number[]> = { key: [], value: [], time: [] };
  const roles = Object.keys(found) as Role[];
  const free = (): number[] => all.filter((column) => roles.every((role) => !found[role].includes(column)));

  for (const role of roles) {
    const choice = choices[role];
    if (choice === undefined || (choice === 'none' && role !== 'value')) continue;
    const matches = all.filter((column) =>
      isPosition(choice) ? column + 1 === Number(choice) : header && folded(header[column]) === folded(choice),
    );
    if (matches.length === 0) fail(`--${role} ${quoted(choice)} matches no column. Choose one of ${list(all)}.`);
    if (matches.length > 1) fail(`several columns are called ${quoted(choice)}. Give --${role} a position from 1.`);
    if (!free().includes(matches[0])) fail(`two options name ${show(matches[0])}. Give each its own column.`);
    found[role] = matches;
  }

  const open = roles.filter((role) => choices[role] === undefined);
  for (const role of open) {
    found[role] = free().filter((column) =>
      header ? namesRole(header[column], role, {}) : roleByContent(columns[column]) === role,
    );
  }
  if (found.value.length === 0) {
    found.value = free().filter((column) => header?.[column] && roleByContent(columns[column]) === 'value');
  }
  if (found.value.length === 0) fail(`no column of values is among ${list(all)}. Choose one with ${how('value')}.`);
  for (const role of ['value', 'key'] as const) {
    if (found[role].length > 1) fail(`the ${role} could be any of ${list(found[role])}. Choose one with ${how(role)}.`);
  }

  // Missing a key would mix the sensors' readings and still give plausible scores.
  if (open.includes('key') && found.key.length === 0) {
    const suspects = free().filter(
      (column) => !header || (roleByContent(columns[column]) === 'key' && new Set(present(columns[column])).size > 1),
    );
    if (suspects.length > 0) {
      fail(`${list(suspects)} may hold keys. Say so with ${how('key')}, or read one series with --key none.`);
    }
  }
  if (open.includes('time') && found.time.length === 0) {
    found.time = free()
      .filter((column) => roleByContent(columns[column]) === 'time')
      .slice(0, 1);
  }
  return { key: found.key.at(0), value: found.value[0], time: found.time };
}
