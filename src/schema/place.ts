// The state that a handler gets when it is called as a function, by `testTurn` or the `js` device: objects and arrays that
// round, check and copy as the device does. They are proxies, so they compare and print as plain data.

import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { failedAt } from '../base/run-failure.js';
import { collectionPlaceOf, requireRoom } from './collection-place.js';
import { entriesOf } from './collections.js';
import * as problems from './problems.js';
import { boundsOf, isAtom, isCollection, mapFields } from './shape.js';
import type { ArrayShape, CollectionShape, ScalarShape, Shape, StructShape } from './shape.js';
import { STORAGE } from './storage.js';
import { utf8Length } from './text.js';
import { isUuid, NIL_UUID } from './uuid.js';

type Data = Record<string, unknown>;

const FIXED_LENGTH = 'has a fixed length. Assign to its elements, or change a copy';

/** `given` as it would be stored. With `partial`, what it leaves out is zero. `what` names it for errors. */
export function stored(shape: Shape, given: unknown, what: string, partial = false): unknown {
  if (shape.kind === 'key') return stored(shape.of, given, what, partial);
  if (shape.kind === 'optional')
    return given === undefined || (partial && given === null) ? undefined : stored(shape.of, given, what, partial);
  if (given === undefined && !partial) throw new GpuActorsError('UNDEFINED_VALUE', `${what} cannot be undefined.`);
  if (shape.kind === 'scalar') return given === undefined ? zeroOf(shape) : storedScalar(shape, given, what);
  if (shape.kind === 'text') {
    if (given === undefined) return '';
    if (typeof given === 'string' && utf8Length(given) <= shape.maxBytes) return given;
    throw doesNotFit(shape, given, what);
  }
  if (shape.kind === 'oneOf') {
    if (given === undefined || shape.names.includes(given as string)) return given ?? shape.names[0];
    throw doesNotFit(shape, given, what);
  }
  if (shape.kind === 'uuid') {
    if (given === undefined) return NIL_UUID;
    if (isUuid(given) && (partial || given === given.toLowerCase())) return given.toLowerCase();
    throw doesNotFit(shape, given, what);
  }
  if (given !== undefined && (typeof given !== 'object' || given === null)) throw doesNotFit(shape, given, what);
  if (isCollection(shape)) return storedCollection(shape, given ?? [], what, partial);
  if (shape.kind === 'array') {
    const elements = (given ?? []) as ArrayLike<unknown>;
    const length = shape.length ?? elements.length;
    if (!(partial ? elements.length <= length : elements.length === length)) throw doesNotFit(shape, given, what);
    return Array.from({ length }, (_, index) =>
      stored(shape.of, index < elements.length ? elements[index] : undefined, `${what}[${index}]`, partial),
    );
  }
  const fields = (given ?? {}) as Data;
  // A misspelt field would otherwise pass as one that was left out.
  if (partial) for (const name of Object.keys(fields)) fieldOf(shape, name, what);
  const own = (name: string): unknown => (partial && !Object.hasOwn(fields, name) ? undefined : fields[name]);
  return Object.fromEntries(mapFields(shape, (field, name) => stored(field, own(name), `${what}.${name}`, partial)));
}

function storedCollection(shape: CollectionShape, given: unknown, what: string, partial: boolean): unknown {
  const entries = entriesOf(shape, given);
  if (!entries) throw doesNotFit(shape, given, what);
  requireRoom(shape, entries.length, what);
  if (shape.kind === 'list') return entries.values.map((value, i) => stored(shape.of, value, `${what}[${i}]`, partial));
  const keys = entries.keys.map((key) => stored(shape.key, key, `A key of ${what}`));
  if (shape.kind === 'set') return new Set(keys);
  return new Map(entries.values.map((value, i) => [keys[i], stored(shape.of, value, `${what}[…]`, partial)]));
}

const zeroOf = ({ storage }: ScalarShape): unknown =>
  ({ boolean: false, number: 0, bigint: 0n })[STORAGE[storage].kind];

function storedScalar(shape: ScalarShape, given: unknown, what: string): unknown {
  if (typeof given !== STORAGE[shape.storage].kind) throw doesNotFit(shape, given, what);
  const bounds = boundsOf(shape);
  if (!bounds) return shape.storage === 'f32' ? Math.fround(given as number) : given;
  const value = given as number | bigint;
  const whole = typeof value === 'bigint' || Number.isInteger(value);
  if (!whole || value < bounds.min || value > bounds.max) throw doesNotFit(shape, given, what);
  return Object.is(value, -0) ? 0 : value;
}

/** Wraps a result of `stored` so that every access to it is checked. It changes `value` in place, and then calls `onWrite`. */
export function placeOf(shape: Shape, value: unknown, what: string, writable: boolean, onWrite?: () => void): unknown {
  if (isCollection(shape))
    return collectionPlaceOf(shape, value, what, (part, given, name, onPartWrite) =>
      placeOf(part, stored(part, given, name), name, writable, onPartWrite),
    );
  if ('of' in shape && isAtom(shape)) return value === undefined ? value : placeOf(shape.of, value, what, false);
  if (isAtom(shape)) return value;
  const data = value as Data;
  const partOf = (key: string): [Shape, string] =>
    shape.kind === 'struct'
      ? [fieldOf(shape, key, what), `${what}.${key}`]
      : [shape.of, `${what}[${checkIndex(Number(key), data.length as number, what)}]`];

  if (shape.kind === 'struct' || !isAtom(shape.of) || shape.of.kind === 'optional') {
    for (const key of Object.keys(data)) {
      const [part, name] = partOf(key);
      data[key] = placeOf(part, data[key], name, writable, onWrite);
    }
  }

  const refuse = (problem: string): never => {
    throw invalidArgument(`${what} ${problem}.`);
  };
  const place: Data = new Proxy(data, {
    get(_, key) {
      if (shape.kind === 'array') {
        if (isNumeric(key)) checkIndex(Number(key), data.length as number, what);
        else if (key === 'at' || key === 'set') return methods![key];
        // These would move elements before they found that the length cannot change.
        else if (key === 'pop' || key === 'shift' || key === 'splice') return () => refuse(FIXED_LENGTH);
      }
      return Reflect.get(data, key);
    },
    set(_, key, given) {
      if (!writable) refuse('is read-only. Keep what changes in the state, and assign an optional whole');
      if (shape.kind === 'array' && !isNumeric(key)) refuse(FIXED_LENGTH);
      const [part, name] = partOf(String(key));
      data[String(key)] = placeOf(part, stored(part, given, name), name, writable, onWrite);
      onWrite?.();
      return true;
    },
    deleteProperty: () => refuse('has a fixed layout. Assign zeros instead of deleting'),
  });
  const methods = shape.kind === 'array' ? arrayMethods(shape, place as unknown as unknown[], what) : undefined;
  return place;
}

/** The two array methods in which the device differs from `Array`. */
function arrayMethods(shape: ArrayShape, place: unknown[], what: string) {
  return {
    at(index: number): unknown {
      const whole = Math.trunc(index) || 0;
      return place[whole < 0 && whole >= -place.length ? whole + place.length : whole];
    },
    set(source: ArrayLike<unknown>, offset = 0): void {
      const start = Math.trunc(offset) || 0;
      if (start < 0 || start + source.length > place.length) {
        throw outOfRange(start < 0 ? start : start + source.length - 1, place.length, what);
      }
      // All is read before any is written, since the two may overlap.
      const values = Array.from(source, (value, index) => stored(shape.of, value, `${what}[${start + index}]`));
      values.forEach((value, index) => (place[start + index] = value));
    },
  };
}

export const isNumeric = (key: string | symbol): boolean => typeof key === 'string' && String(Number(key)) === key;

export function checkIndex(index: number, length: number, what: string): number {
  if (Number.isInteger(index) && index >= 0 && index < length) return index;
  throw outOfRange(index, length, what);
}

function fieldOf({ fields }: StructShape, name: string, what: string): Shape {
  if (Object.hasOwn(fields, name)) return fields[name];
  throw invalidArgument(`${what} has no field ${describe(name)}. The fields are: ${Object.keys(fields).join(', ')}.`);
}

const outOfRange = (index: number, length: number, what: string): GpuActorsError =>
  failedAt(what, problems.outsideArray(index, length, what));

const doesNotFit = (shape: Shape, given: unknown, what: string): GpuActorsError =>
  failedAt(what, problems.doesNotFit(given, shape));
