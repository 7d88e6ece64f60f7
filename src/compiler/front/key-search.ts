// Finds a value among a captured list of keys, as a `Map` does: NaN finds NaN, and -0 finds 0.

import { typeName } from '../../schema/shape.js';
import { constant, MAX_BIGINT, MIN_BIGINT, type Primitive, type Scalar, type Temp } from '../ir/typed.js';
import { getOrAdd } from '../maps.js';
import { join } from './cell.js';
import type { Context } from './context.js';
import { TRUSTED } from './mode.js';
import { findRow } from './prelude/search.js';
import { compare } from './scalars.js';
import { wordsAs } from './strings.js';
import { describeValue, fromHost, native, UNDEFINED, type Definite, type Text, type Value } from './values.js';

/** Up to this many keys are compared one by one. More go in a sorted table. */
const MAX_CHAINED_KEYS = 8;

const NOT_FOUND = constant(-1);
const SORTED = Symbol('sorted');

/** The keys of one type in ascending order, each as `width` scalars: itself, or the words of a text. */
interface SortedKeys {
  readonly width: number;
  readonly parts: Primitive[];
  /** Where each is in the list that it came from. */
  readonly positions: number[];
}

/** The key's position in the list, or -1. */
export function findKey(context: Context, keys: readonly unknown[], key: Definite): Scalar {
  const { ir, captures } = context;
  if (key.is === 'constant' || key.is === 'host') {
    // The compiler knows a captured array by its copy.
    const known = (each: unknown, i: number): unknown => (Array.isArray(each) ? captures.read(keys, i) : each);
    return constant(keys.findIndex((each, i) => [known(each, i)].includes(key.value)));
  }
  if (key.is !== 'temp' && key.is !== 'text') {
    context.error(`This uses ${describeValue(key)} as a key.`, 'Use a number, a bigint, text or a captured object.');
  }
  const byType = captures.once(keys, SORTED, () => new Map<unknown, SortedKeys>());
  const sorted = getOrAdd(byType, key.is === 'text' ? typeName(key.shape) : key.kind, () => sortedKeys(keys, key));
  const { width, parts, positions } = sorted;
  const wanted = key.is === 'text' ? key.words.slice(0, width) : [key];

  return join(context, (arrive) =>
    ir.block((end) => {
      const findIf = (condition: Scalar, position: number): void =>
        ir.branch(condition, () => (arrive(constant(position)), ir.jump(end)));
      const nan = key.is === 'temp' && key.kind === 'number' ? keys.findIndex(Number.isNaN) : -1;
      if (nan >= 0) findIf(ir.not(compare(context, 'eq', wanted[0], wanted[0])), nan);
      if (positions.length > MAX_CHAINED_KEYS) return arrive(searchTable(context, sorted, wanted));
      positions.forEach((position, row) => {
        const equal = wanted.map((part, i) => compare(context, 'eq', part, constant(parts[row * width + i])));
        findIf(ir.all(...equal), position);
      });
      arrive(NOT_FOUND);
    }),
  ) as Scalar;
}

function sortedKeys(keys: readonly unknown[], like: Temp | Text): SortedKeys {
  const rows = keys.flatMap((key, position) => {
    const parts = partsOf(key, like);
    return parts ? [{ parts, position }] : [];
  });
  // Nothing follows a word of padding, so one word past the longest key decides.
  const longest = rows.reduce((most, { parts }) => Math.max(most, parts.length), 0);
  const width = like.is === 'text' ? Math.min(longest + 1, like.words.length) : 1;
  for (const { parts } of rows) while (parts.length < width) parts.push(0);
  rows.sort((a, b) => {
    const at = a.parts.findIndex((part, i) => part !== b.parts[i]);
    return at < 0 ? 0 : a.parts[at] < b.parts[at] ? -1 : 1;
  });
  return { width, parts: rows.flatMap(({ parts }) => parts), positions: rows.map(({ position }) => position) };
}

/** A key as scalars, if it is in order with the values of a type and one of those can equal it. */
function partsOf(key: unknown, like: Temp | Text): Primitive[] | undefined {
  if (like.is === 'text') {
    return typeof key === 'string' ? wordsAs(like.shape, key) : undefined;
  }
  if (typeof key !== like.kind || Number.isNaN(key)) return undefined;
  return typeof key === 'bigint' && (key < MIN_BIGINT || key > MAX_BIGINT) ? undefined : [key as Primitive];
}

/** A binary search, whose few steps need no checks and do not count against a budget. */
function searchTable(context: Context, { width, parts, positions }: SortedKeys, wanted: readonly Scalar[]): Value {
  const eachPart = native(([visit]) => {
    wanted.forEach((part, i) => context.call(visit, [part, constant(i)]));
    return UNDEFINED;
  });
  return context.within({ mode: TRUSTED }, () =>
    context.callPrelude(findRow, [fromHost(parts), fromHost(width), fromHost(positions), eachPart]),
  );
}
