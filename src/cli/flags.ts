// What several commands' flags and arguments share.

import { readFile } from 'node:fs/promises';
import { InvalidArgumentError } from 'commander';
import { invalidArgument } from '../base/errors.js';

export function wholeNumber(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number.');
}

/** Gathers the values of a flag that may be given several times. */
export const repeated = (text: string, earlier: string[] = []): string[] => [...earlier, text];

/** Reads a text file that a flag names. A byte order mark is left out. */
export async function readText(path: string, remedy = 'Check its path and permissions'): Promise<string> {
  const bytes = await readFile(path).catch((cause: Error) => {
    throw invalidArgument(`Cannot read ${path} (${cause.message}). ${remedy}.`);
  });
  return new TextDecoder().decode(bytes);
}
