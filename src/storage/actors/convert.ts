// Converts stored values from an older version's types to the present ones.

import { describe } from '../../base/describe.js';
import { GpuActorsError } from '../../base/errors.js';
import { decoderOf, encoderOf, entryEncoderOf } from '../../schema/codec.js';
import { collectionOf, entriesOf, maxOf, type Entry } from '../../schema/collections.js';
import { keyLayoutOf } from '../../schema/key-layout.js';
import { entryOf, strideOf } from '../../schema/layout.js';
import { stored } from '../../schema/place.js';
import {
  boundsOf,
  declaredOf,
  isCollection,
  isString,
  positionsOf,
  typeName,
  type ArrayShape,
  type CollectionShape,
  type ScalarShape,
  type Shape,
  type StringShape,
} from '../../schema/shape.js';
import { STORAGE, viewOf } from '../../schema/storage.js';
import { isUuid } from '../../schema/uuid.js';

export const isSameShape = (a: Shape, b: Shape): boolean => JSON.stringify(a) === JSON.stringify(b);

export const upgradeFailed = (problem: string, cause?: unknown): GpuActorsError =>
  new GpuActorsError('UPGRADE_FAILED', `${problem} What is stored has not been changed.`, { cause });

/** Reads a packed value of the old type at `from`, and writes it with the new type at `to`. */
export type Converter = (target: DataView, to: number, source: DataView, from: number) => void;

/** Whether the numbers at a path of field names may be rounded to a narrower float, and a collection there cut to its `max`. */
export type MayRound = (path: readonly string[]) => boolean;

/** Matches fields by name and elements by position. What is new is zero, and what has no place is dropped. */
export function converterOf(before: Shape, after: Shape, what: string, mayRound: MayRound = () => true): Converter {
  const [decode, fit, encode] = [decoderOf(before), fitterOf(before, after, what, mayRound), encoderOf(after, what)];
  return (target, to, source, from) => encode(target, to, fit(decode(source, from)));
}

/** Turns a decoded value of the old type into one of the new. With no old type, it gives the new one's zero. */
type Fitter = (value: unknown) => unknown;

/** Whether two types of key differ only in widths and names of `oneOf`, so that no two keys merge and none changes shard. */
function areSameKeys(...keys: Shape[]): boolean {
  const [before, after] = keys.map((key) =>
    key.kind === 'key' ? JSON.stringify(keyLayoutOf(key).fields.map(({ path, shape }) => [path, shape.kind])) : '',
  );
  return before === after;
}

export function fitterOf(before: Shape | undefined, after: Shape, what: string, mayRound: MayRound): Fitter {
  if (after.kind === 'optional') {
    const fit = before && fitterOf(before.kind === 'optional' ? before.of : before, after.of, what, mayRound);
    return (value) => (value === undefined ? undefined : fit?.(value));
  }
  if (before && (before.kind === 'key' || after.kind === 'key') && !areSameKeys(before, after)) {
    throw upgradeFailed(
      `${what} is stored as ${typeName(before)}, which cannot become ${typeName(after)}. Keep its fields, their kinds and their order, or move the actors to a new type.`,
    );
  }
  if (after.kind === 'key') return fitterOf(before && declaredOf(before), after.of, what, mayRound);
  const becomesList = before?.kind === 'array' && after.kind === 'list';
  if (before && before.kind !== after.kind && !becomesList && !(isString(before) && isString(after))) {
    throw upgradeFailed(
      `${what} is stored as ${typeName(before)}, which cannot become ${typeName(after)}. Give the new field another name.`,
    );
  }
  if (isCollection(after))
    return collectionFitterOf(before as CollectionShape | ArrayShape | undefined, after, what, mayRound);
  if (after.kind === 'struct') {
    const old = (before as typeof after | undefined)?.fields ?? {};
    const fields = Object.entries(after.fields).map(([name, shape]) => {
      const field = Object.hasOwn(old, name) ? old[name] : undefined;
      return [name, fitterOf(field, shape, `${what}.${name}`, (path) => mayRound([name, ...path]))] as const;
    });
    return (value) => {
      const fitted: Record<string, unknown> = {};
      for (const [name, fit] of fields) fitted[name] = fit((value as Record<string, unknown> | undefined)?.[name]);
      return fitted;
    };
  }
  if (after.kind === 'array') {
    const old = before as typeof after | undefined;
    const fit = fitterOf(old?.of, after.of, `${what}[…]`, mayRound);
    const zero = fitterOf(undefined, after.of, what, mayRound)(undefined);
    return (value) =>
      Array.from({ length: after.length! }, (_, i) => (i < (old?.length ?? 0) ? fit((value as unknown[])[i]) : zero));
  }
  const fit = after.kind === 'scalar' ? fitScalar(after, mayRound([])) : fitString(after);
  const zero = stored(after, undefined, what, true);
  return (value) => {
    const fitted = before ? fit(value) : zero;
    if (fitted !== undefined) return fitted;
    const remedy = isFloat(after)
      ? 'Use a wider type, or list the field in `dropped` to have it rounded'
      : after.kind === 'oneOf'
        ? 'Keep that name'
        : 'Use a wider type';
    throw upgradeFailed(`${what} is stored as ${describe(value)}, which is not ${typeName(after)}. ${remedy}.`);
  };
}

function collectionFitterOf(
  before: CollectionShape | ArrayShape | undefined,
  after: CollectionShape,
  what: string,
  mayRound: MayRound,
): Fitter {
  if (!before) return () => [];
  const begin = entryFitterOf(before, after, what, mayRound);
  return (value) => {
    const { length, keys, values } = entriesOf(before.kind === 'array' ? after : before, value)!;
    const { kept, fit } = begin(length);
    return collectionOf(after, kept, (i) => fit({ key: keys[i], value: values[i] }));
  };
}

/** Converts the packed entries of a state's collection, one at a time, since all of them as objects might not fit in memory. */
export function entriesConverterOf(
  before: CollectionShape,
  after: CollectionShape,
  what: string,
  mayRound: MayRound,
): (entries: Uint8Array) => Uint8Array {
  if (isSameShape(before, after)) return (entries) => entries;
  const begin = entryFitterOf(before, after, what, mayRound);
  const [decode, encode] = [decoderOf(entryOf(before)), entryEncoderOf(after, what)];
  const [oldStride, stride] = [strideOf(before), strideOf(after)];
  return (entries) => {
    const { kept, fit } = begin(entries.length / oldStride);
    const converted = new Uint8Array(kept * stride);
    const [source, target] = [viewOf(entries), viewOf(converted)];
    for (let i = 0; i < kept; i++) {
      const { key, value } = fit(decode(source, i * oldStride) as Entry);
      encode(target, i * stride, key, value);
    }
    return converted;
  };
}

/** Gives a function that begins on a collection of some length. That gives how many entries are kept, and what fits each. */
function entryFitterOf(
  before: CollectionShape | ArrayShape,
  after: CollectionShape,
  what: string,
  mayRound: MayRound,
): (length: number) => { kept: number; fit: (entry: Entry) => Entry } {
  const fitKey =
    'key' in after ? fitterOf((before as typeof after).key, after.key, `A key of ${what}`, mayRound) : undefined;
  const fitValue = 'of' in after ? fitterOf((before as typeof after).of, after.of, `${what}[…]`, mayRound) : undefined;
  // Only two spellings of one uuid can become one key.
  const mayMerge = 'key' in after && after.key.kind === 'uuid' && (before as typeof after).key.kind !== 'uuid';
  return (length) => {
    if (length > maxOf(after) && !mayRound([]))
      throw upgradeFailed(
        `${what} is stored with ${length} elements, which is too many for ${typeName(after)}. Raise its max, or list the field in \`dropped\` to keep only the first.`,
      );
    const seen = mayMerge ? new Set<string>() : undefined;
    const fit = (entry: Entry): Entry => {
      const key = fitKey?.(entry.key);
      if (seen && seen.size === seen.add((key as string).toLowerCase()).size)
        throw upgradeFailed(
          `${what} is stored with keys that would be one key in ${typeName(after)}. Keep their type.`,
        );
      return { key, value: fitValue?.(entry.value) };
    };
    return { kept: Math.min(length, maxOf(after)), fit };
  };
}

// These give nothing for a value that does not fit.

function fitString(shape: StringShape): Fitter {
  if (shape.kind === 'uuid') return (value) => (isUuid(value) ? value : undefined);
  if (shape.kind === 'oneOf') return (value) => (positionsOf(shape).has(value) ? value : undefined);
  return (value) => (Buffer.byteLength(value as string) <= shape.maxBytes ? value : undefined);
}

const isFloat = (shape: Shape): boolean => shape.kind === 'scalar' && ['f32', 'f64'].includes(shape.storage);

function fitScalar(shape: ScalarShape, mayRound: boolean): Fitter {
  const { kind } = STORAGE[shape.storage];
  const { min, max } = boundsOf(shape) ?? { min: 0, max: 1 };
  if (isFloat(shape)) {
    return (given) => {
      const value = shape.storage === 'f32' ? Math.fround(Number(given)) : Number(given);
      const isExact = typeof given === 'bigint' ? BigInt(value) === given : Object.is(value, Number(given));
      return isExact || mayRound ? value : undefined;
    };
  }
  return (given) => {
    const value = typeof given === 'bigint' ? given : Number(given);
    if (!Number.isInteger(Number(value)) || value < min || value > max) return undefined;
    return kind === 'bigint' ? BigInt(value) : kind === 'number' ? Number(value) : Boolean(value);
  };
}
