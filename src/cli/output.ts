// What the commands print, as text or as JSON.

/** The exit codes for a failure, and for a command line that cannot be parsed. */
export const EXIT = { failed: 1, misused: 2 };

/** Set by `--json`. */
export const output = { isJson: false };

const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Escapes control characters, so that users' text stays on one line and cannot send commands to a terminal. */
export const escaped = (text: string): string =>
  text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

const joined = (lines: readonly string[]): string => lines.map((line) => `${escaped(line)}\n`).join('');

/** Prints a result in whichever form was asked for. */
export function print(json: object, lines: readonly string[]): void {
  process.stdout.write(output.isJson ? `${JSON.stringify(json)}\n` : joined(lines));
}

export function printError({ code, message }: { code: string; message: string }): void {
  if (output.isJson) print({ error: { code, message } }, []);
  else process.stderr.write(joined(`error: ${message}`.split('\n')));
}

/** Formats rows as lines whose columns align. */
export function table(rows: readonly (readonly (string | number)[])[]): string[] {
  const cells = rows.map((row) => row.map((cell) => escaped(cell.toLocaleString('en'))));
  const widths = cells[0].map((_, column) => cells.reduce((most, row) => Math.max(most, row[column].length), 0));
  const lineOf = (row: string[]): string => row.map((cell, column) => cell.padEnd(widths[column])).join('  ');
  return cells.map((row) => lineOf(row).trimEnd());
}
