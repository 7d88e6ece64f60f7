import type { Recorded } from './recorded.js';

/** The methods of the console that device code may call. */
export const LEVELS = ['log', 'info', 'debug', 'warn', 'error'] as const;
export type Level = (typeof LEVELS)[number];

/** One call of the console, as the host needs it to print a line. */
export interface LineFormat {
  readonly level: Level;
  recorded: readonly Recorded[];
}
