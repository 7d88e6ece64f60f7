// In the scopes that the inspector gives, a variable whose declaration has not run throws when it is read. Node 20 does
// that only under a flag, and otherwise gives `undefined`.

import { setFlagsFromString } from 'node:v8';
import { runInThisContext } from 'node:vm';

const FLAG = 'experimental-value-unavailable';

/** Reads one free variable of a function, from a new copy of its scopes. */
type ReadAfresh = (fn: object, name: string) => unknown;

let needsFlag: boolean | undefined;

export function throwsReferenceError(read: () => unknown): boolean {
  try {
    read();
    return false;
  } catch (error) {
    // The error may be of another realm.
    if ((error as Error | undefined)?.name === 'ReferenceError') return true;
    throw error;
  }
}

/** Whether a variable that reads as `undefined` is in truth a `const`, `let` or `class` that is yet to be declared. */
export function hidesUninitialised(fn: object, name: string, readAfresh: ReadAfresh): boolean {
  needsFlag ??= !showsUninitialised(readAfresh);
  if (!needsFlag) return false;
  setFlagsFromString(`--${FLAG}`);
  try {
    return throwsReferenceError(() => readAfresh(fn, name));
  } finally {
    setFlagsFromString(`--no-${FLAG}`);
  }
}

/** Whether this Node throws without the flag. The probe is text, so that no bundler renames its variable. */
function showsUninitialised(readAfresh: ReadAfresh): boolean {
  const probe = runInThisContext('(() => { return () => late; const late = 0; })()') as object;
  return throwsReferenceError(() => readAfresh(probe, 'late'));
}
