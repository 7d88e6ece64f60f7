// Users' text on its way to a terminal or a spreadsheet.

export const grouped = (count: number): string => Math.round(count).toLocaleString('en-US');

export const counted = (count: number, noun: string): string => `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;

/** Spells out the characters that could move the cursor, reorder a line or hide in it. */
export const printable = (text: string): string =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => `\\u{${character.codePointAt(0)!.toString(16)}}`);

export const shortened = (text: string): string => (text.length > 60 ? `${text.slice(0, 59)}…` : text);

export const quoted = (text: string): string => `"${shortened(text)}"`;

/** A CSV field. Text that a spreadsheet would run as a formula gets an apostrophe in front. */
export function csvField(text: string): string {
  const inert = /^\s*[=+\-@]/.test(text) && !/^[+-]\d+(\.\d+)?$/.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
