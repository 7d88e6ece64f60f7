// A record of the captured values that compiling some functions read. Reading the same ones of other functions tells
// whether those would compile to the same kernel, in a small part of the time that compiling them takes.

import { types } from 'node:util';
import type { DeviceFunction } from '../../schema/actor.js';
import { builtinFor, constructorFor } from '../front/builtins/index.js';
import { Captures } from './closure.js';
import { factOf, factsFound, type Fact } from './facts.js';
import { inputStorageOf, type Input, type Inputs, type Reach } from './inputs.js';
import { readSource } from './parse.js';

type Roots = readonly (DeviceFunction | undefined)[];

/** One read, from the object with the number `owner`. Objects are numbered as they are met, after the roots. */
type Read = { readonly owner: number; readonly reach: Reach; readonly name: string } & (
  | { readonly gives: 'constant'; readonly value: unknown }
  | { readonly gives: 'input'; readonly input: Input }
  | { readonly gives: 'known object'; readonly number: number }
  | { readonly gives: 'new object'; readonly outline: readonly unknown[]; readonly facts: readonly [Fact, unknown][] }
);

export interface Trace {
  readonly reads: readonly Read[];
  /** The inputs' values as they were. Any that no read gives is the library's own, and never changes. */
  readonly values: readonly Input['value'][];
}

/** Captures that note whether a name was looked up in a way that a trace cannot repeat. */
export class TraceableCaptures extends Captures {
  isTraceable = true;

  override lookup(fn: object, name: string): { value: unknown } | undefined {
    const found = super.lookup(fn, name);
    if (!found) this.isTraceable = false;
    return found;
  }

  override lookupOwnName(fn: DeviceFunction, name: string): { value: unknown } | undefined {
    this.isTraceable = false;
    return super.lookupOwnName(fn, name);
  }
}

/** All that the compiler can learn of an object without reading a field. An array or a proxy tells it more, and has none. */
function outlineOf(object: object): unknown[] | undefined {
  if (Array.isArray(object) || ArrayBuffer.isView(object) || types.isProxy(object)) return undefined;
  const code = typeof object === 'function' ? [readSource(object as DeviceFunction), builtinFor(object)] : [];
  return [
    Object.getPrototypeOf(object),
    Symbol.iterator in object,
    constructorFor(object),
    ...code,
    ...Object.keys(object),
  ];
}

/** A fact as a list. A trace can compare only those of primitives, since it does not follow what they lead to. */
const itemsOf = (fact: unknown): unknown[] => (Array.isArray(fact) ? fact : [fact]);

const areSame = (a: readonly unknown[], b: readonly unknown[]): boolean =>
  a.length === b.length && a.every((item, i) => Object.is(item, b[i]));

const hasRepeats = (roots: Roots): boolean => roots.some((root, i) => root && roots.indexOf(root) < i);

/** The trace of functions that have been compiled with these captures and inputs, if one can describe that. */
export function traceOf(roots: Roots, captures: TraceableCaptures, inputs: Inputs | undefined): Trace | undefined {
  if (!captures.isTraceable) return undefined;
  const objects: unknown[] = [...roots];
  const reads: Read[] = [];
  const found = factsFound(captures);
  for (let owner = 0; owner < objects.length; owner++) {
    const object = objects[owner] as object | undefined;
    if (!object) continue;
    const entries = { variable: captures.variablesRead(object), field: captures.fieldsRead(object) };
    for (const reach of ['variable', 'field'] as const) {
      for (const [name, value] of entries[reach]) {
        const [at, input] = [{ owner, reach, name }, inputs?.find(object, reach, name)];
        if (input) reads.push({ ...at, gives: 'input', input });
        else if (Object(value) !== value) reads.push({ ...at, gives: 'constant', value });
        else if (objects.includes(value)) reads.push({ ...at, gives: 'known object', number: objects.indexOf(value) });
        else {
          const [outline, facts] = [outlineOf(value as object), found.get(value) ?? []];
          if (!outline || facts.some(([, fact]) => itemsOf(fact).some((item) => Object(item) === item)))
            return undefined;
          objects.push(value);
          reads.push({ ...at, gives: 'new object', outline, facts });
        }
      }
    }
  }
  // One function in both roles has one set of inputs, where two with its source would need one each.
  if (reads.length > 0 && hasRepeats(roots)) return undefined;
  return { reads, values: inputs?.list.map(({ value }) => value) ?? [] };
}

/**
 * Repeats a trace's reads on functions with the same sources as its own. It gives the inputs' present values, or nothing
 * if anything else differs.
 */
export function retrace(trace: Trace, roots: Roots, captures: Captures): Input['value'][] | undefined {
  if (hasRepeats(roots)) return undefined;
  const [objects, values] = [[...roots] as unknown[], [...trace.values]];
  for (const read of trace.reads) {
    const found = readAgain(captures, objects[read.owner] as object, read);
    if (!found) return undefined;
    const { value } = found;
    if (read.gives === 'input') {
      if (inputStorageOf(value) !== read.input.storage) return undefined;
      values[read.input.index] = value as Input['value'];
    } else if (read.gives === 'new object') {
      const outline = Object(value) === value && !objects.includes(value) && outlineOf(value as object);
      if (!outline || outline.length !== read.outline.length) return undefined;
      if (outline.some((part, i) => part !== read.outline[i])) return undefined;
      for (const [name, fact] of read.facts) {
        if (!areSame(itemsOf(factOf(captures, value as object, name)), itemsOf(fact))) return undefined;
      }
      objects.push(value);
    } else if (!Object.is(value, read.gives === 'constant' ? read.value : objects[read.number])) return undefined;
  }
  return values;
}

/** Gives nothing where the compiler would refuse the value, or where a getter throws that it may no longer call. */
function readAgain(captures: Captures, owner: object, { reach, name }: Read): { value: unknown } | undefined {
  try {
    if (reach === 'field') return captures.isUnstable(owner, name) ? undefined : { value: captures.read(owner, name) };
    const found = captures.lookup(owner, name);
    if (!found) return undefined;
    const isRefused =
      found.value === undefined
        ? name !== 'undefined' && captures.isUninitialised(owner, name)
        : captures.isUnstableVariable(owner, name);
    return isRefused ? undefined : found;
  } catch {
    return undefined;
  }
}
