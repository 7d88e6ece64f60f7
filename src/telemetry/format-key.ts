import { inspect } from 'node:util';

/** Text that could not be seen as it is: none at all, white space at an end, or a control character. */
const HARD_TO_SEE = /^$|^\s|\s$|[\p{Cc}\p{Cf}]/u;

/** An actor's key as a person types it: a struct is its fields with commas between them. Odd text is quoted. */
export function formatKey(key: unknown): string {
  if (typeof key === 'object') return Object.values(key!).map(formatKey).join(', ');
  return typeof key === 'string' && HARD_TO_SEE.test(key) ? inspect(key, { breakLength: Infinity }) : String(key);
}
