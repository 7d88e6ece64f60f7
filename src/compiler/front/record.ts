// Compiles code that writes any value as words, for the host to read with `recorded.ts`.

import { wordsOfScalar } from '../ir/builder.js';
import { constant, type Scalar, type Statement } from '../ir/typed.js';
import { printedAs, type CollectionKind } from '../printable.js';
import { sizeOf, type Recorded } from '../recorded.js';
import { typedAs } from './array-methods.js';
import { capturedKindOf } from './collections.js';
import type { Context } from './context.js';
import { iterationOf } from './iteration.js';
import { reaches } from './iterators.js';
import { getMember, getProperty } from './members.js';
import { multiplyAdd } from './places.js';
import { numeric } from './scalars.js';
import { fromHost, isNullish, isUnfilled, lengthOf, ownKeys, typeOf } from './values.js';
import type { Definite, Iteration, Value } from './values.js';

/** Node prints this deep, and this many elements. */
const [MAX_DEPTH, MAX_ELEMENTS] = [2, 100];
/** A collection of large elements is cut shorter, to about this size. */
const COLLECTION_WORDS = 1024;

/** Where words go. */
export interface Sink {
  put(at: number, word: Scalar): void;
  /** The sink that starts at a word known only at run time. Without it, values are kept for a program rather than to be printed. */
  from?(at: Scalar): Sink;
  /** Set once something has been left out. */
  isPartial?: boolean;
}

/** Records values one after another. */
export function recordAll(context: Context, values: readonly Value[], sink: Sink, at = 0, depth = 0): Recorded[] {
  return values.map((value) => {
    const recorded = record(context, value, sink, at, depth);
    at += sizeOf(recorded);
    return recorded;
  });
}

function record(context: Context, value: Value, sink: Sink, at: number, depth: number): Recorded {
  const putAll = (words: readonly Scalar[]): void => words.forEach((word, i) => sink.put(at + i, word));
  switch (value.is) {
    case 'constant':
      return { is: 'constant', value: value.value };
    case 'temp':
      putAll(value.kind === 'boolean' ? [numeric(context, value)] : wordsOfScalar(context.ir, 'exactWord', value));
      return { is: value.kind };
    case 'text':
      putAll(value.words);
      return { is: 'text', shape: value.shape };
    case 'template': {
      const parts = value.parts.map((part) => part.read());
      return { is: 'template', parts: recordAll(context, parts, sink, at), digits: value.digits };
    }
    case 'choice': {
      const options = value.options.map((): Recorded => ({ is: 'constant', value: undefined }));
      context.ir.dispatch(value.selector, options.length, (i) => {
        sink.put(at, constant(i));
        options[i] = record(context, value.options[i], sink, at + 1, depth);
      });
      return { is: 'choice', options };
    }
    default:
      if (value.is === 'host' && (!sink.from || Object(value.value) !== value.value))
        return { is: 'constant', value: value.value };
      return recordObject(context, value, sink, at, depth);
  }
}

function leftOut(sink: Sink, text: string): Recorded {
  sink.isPartial = true;
  return { is: 'constant', value: printedAs(text) };
}

function recordObject(context: Context, value: Definite, sink: Sink, at: number, depth: number): Recorded {
  if (typeOf(value) === 'function') return leftOut(sink, '[Function]');
  if (isUnfilled(value)) return leftOut(sink, '[Array]');
  if (value.is === 'object' && (value.iterator ?? value.newCollection)) return leftOut(sink, '[Object]');
  const kind = collectionKindOf(context, value);
  if (kind) return recordCollection(context, value, kind, sink, at, depth);
  const [className, keys] = [classNameOf(context, value), ownKeys(value) ?? []];
  if (depth > MAX_DEPTH && keys.length > 0) {
    // Another process gets only the fields that were read, and has to see that there are some.
    if (value.is === 'host') context.captures.read(value.value, keys[0]);
    return leftOut(sink, `[${className}]`);
  }
  if (className !== 'Object') sink.isPartial = true;
  const names = value.is === 'object' && value.errorName ? ['message', ...keys] : keys;
  const fields = names.map((name) => getMember(context, value, fromHost(name)));
  return { is: 'object', className, names, parts: recordAll(context, fields, sink, at, depth + 1) };
}

/** The name of an object's class, which is "Object" for a literal or a struct. */
export function classNameOf(context: Context, value: Definite): string {
  if (value.is !== 'host' && !(value.is === 'object' && value.members))
    return (value.is === 'object' && value.errorName) || 'Object';
  const type = getProperty(context, value, 'constructor');
  const name = type.is === 'host' && !isNullish(type) && context.captures.read(type.value, 'name');
  return typeof name === 'string' ? name : 'Object';
}

function collectionKindOf(context: Context, value: Definite): CollectionKind | undefined {
  if (value.is === 'object' && value.collection && value.collection.shape.kind !== 'list')
    return value.collection.shape.kind;
  if (!lengthOf(value)) return capturedKindOf(context, value)?.toLowerCase() as CollectionKind | undefined;
  return typedAs(context, value) ?? 'array';
}

function recordCollection(
  context: Context,
  value: Definite,
  kind: CollectionKind,
  sink: Sink,
  at: number,
  depth: number,
): Recorded {
  if (depth > MAX_DEPTH) return leftOut(sink, kind === 'map' ? '[Map]' : kind === 'set' ? '[Set]' : '[Array]');
  const isInMemory = value.is === 'place' || (value.is === 'object' && Boolean(value.memory ?? value.collection));
  if (isInMemory && !sink.from) return leftOut(sink, '[Array]');
  const values = iterationOf(context, value);
  // A map's entry is a pair, which Node does not count as a level.
  const inner = kind === 'map' ? depth : depth + 1;
  if (isInMemory) return recordInLoop(context, values, kind, sink, at, inner);
  const length = Number((values.length() as Scalar & { value: number }).value);
  const elements = Array.from({ length: Math.min(length, MAX_ELEMENTS) }, (_, i) => values.at(constant(i)));
  if (length > MAX_ELEMENTS) sink.isPartial = true;
  return { is: 'listed', kind, length, parts: recordAll(context, elements, sink, at, inner) };
}

/** A count that the code needs before it is known. `settle` puts it in. */
export function countToCome({ ir }: Context): { value: Scalar; settle(count: number): void } {
  const set = { kind: 'set', variable: ir.variable('number'), value: constant(0) } satisfies Statement;
  ir.emit(set);
  return { value: ir.get(set.variable), settle: (count) => void (set.value = constant(count)) };
}

function recordInLoop(
  context: Context,
  values: Iteration,
  kind: CollectionKind,
  sink: Sink,
  at: number,
  depth: number,
): Recorded {
  const { ir } = context;
  const [limit, stride] = [countToCome(context), countToCome(context)];
  let element: Recorded = { is: 'constant', value: undefined };
  sink.put(at, values.length());
  ir.repeat(
    limit.value,
    context.reusingLocals((index, end) => {
      ir.branch(ir.not(reaches(context, values, index)), () => ir.jump(end));
      const own = sink.from!(multiplyAdd(context, ir.op('mul', [index, stride.value]), 1, constant(at + 1)));
      element = record(context, values.at(index), own, 0, depth);
    }),
  );
  const most = Math.min(values.capacity ?? Infinity, MAX_ELEMENTS, Math.ceil(COLLECTION_WORDS / sizeOf(element)));
  limit.settle(most);
  stride.settle(sizeOf(element));
  return { is: 'repeated', kind, most, element };
}
