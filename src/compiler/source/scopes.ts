// The variables around a function, as the inspector gives them. One whose declaration has not run throws when it is
// read. Node 20 does that only under a flag, and otherwise gives `undefined`.

import { setFlagsFromString } from 'node:v8';
import { runInThisContext } from 'node:vm';
import { Inspector } from './inspector.js';
import { stubContentsOf } from './portable/stubs.js';

/** A copy of one scope's variables, or the global object itself. */
export type Scope = Record<string, unknown>;

const FLAG = 'experimental-value-unavailable';
/** Shows whether this Node throws without the flag. It is text, so that no bundler renames its variable. */
const PROBE = '(() => { return () => late; const late = 0; })()';
let needsFlag: boolean | undefined;

/** A function's scopes, innermost first and the global object last. Native and bound functions have none. */
export function scopesOf(fn: object): Scope[] {
  const stub = stubContentsOf(fn);
  if (stub) return stub.scope ? [stub.scope] : [];
  return Inspector.withKept((inspector) => {
    const list = inspector.internalProperty(fn, '[[Scopes]]');
    if (!list) return [];
    return Array.from(inspector.resolve(list) as ArrayLike<{ object: Scope }>, (scope) => scope.object);
  });
}

export const scopeWith = (scopes: Scope[], name: string): Scope | undefined =>
  scopes.find((each) => (each === scopes.at(-1) ? name in each : Object.hasOwn(each, name)));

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
export function hidesUninitialised(fn: object, name: string): boolean {
  needsFlag ??= !throwsWhenRead(runInThisContext(PROBE) as object, 'late');
  if (!needsFlag) return false;
  setFlagsFromString(`--${FLAG}`);
  try {
    return throwsWhenRead(fn, name);
  } finally {
    setFlagsFromString(`--no-${FLAG}`);
  }
}

const throwsWhenRead = (fn: object, name: string): boolean =>
  throwsReferenceError(() => scopeWith(scopesOf(fn), name)?.[name]);
