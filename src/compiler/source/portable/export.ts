import { ownCopyOf } from '../../../base/copies.js';
import { actorShapeOf, isActorType, type DeviceFunction } from '../../../schema/actor.js';
import { isShape } from '../../../schema/shape.js';
import { storageOf, type TypedArray } from '../../../schema/storage.js';
import { builtinFor } from '../../front/builtins/index.js';
import { MAX_FLATTENED, PACKED } from '../../front/tables.js';
import { assume } from '../../intrinsics.js';
import type { Captures } from '../closure.js';
import { isConsole } from '../console.js';
import { factsFound } from '../facts.js';
import { parseFunction, sourceOf } from '../parse.js';
import { noteSent } from '../places.js';
import { BUILTINS } from './builtins.js';
import type { Entries, Link, Portable, PortableNode, PortableValue } from './form.js';

const NAMES = new Map([...BUILTINS].map(([name, fn]) => [fn, name]));

const isObject = (value: unknown): value is object => Object(value) === value;

/**
 * Serialises functions that have been compiled with `captures`. It includes only what that compilation read, so the
 * other fields of a captured object, and the other variables of a scope, stay here. Typed arrays are not copied.
 */
export function toPortable(functions: readonly (DeviceFunction | undefined)[], captures: Captures): Portable {
  const positions = new Map<unknown, number>();
  const link = (value: unknown): PortableValue => {
    if (!isObject(value) && typeof value !== 'symbol') return value as PortableValue;
    if (!positions.has(value)) positions.set(value, positions.size);
    return { node: positions.get(value)! };
  };
  const linked = (entries: [string, unknown][]): Entries => entries.map(([name, value]) => [name, link(value)]);
  const tabled = tabledObjects(captures);
  const found = factsFound(captures);
  const factsOf = (object: object): { facts?: Entries } => {
    const facts = found.get(object)?.filter(([, value]) => value !== undefined) ?? [];
    return facts.length > 0 ? { facts: linked(facts) } : {};
  };

  function functionNode(fn: DeviceFunction): PortableNode {
    // `assume` is sent as the identity function, since the receiver cannot trust what it claims.
    if (ownCopyOf(fn) === assume)
      return { kind: 'function', name: 'assume', source: '(x) => x', scope: [], fields: [] };
    const fields = linked(captures.fieldsRead(fn));
    const builtin = NAMES.get(ownCopyOf(fn));
    if (builtin) return { kind: 'builtin', name: builtin, fields };
    // Only a class that `new` was used on has facts.
    const { facts } = factsOf(fn);
    const source = facts || (!builtinFor(fn) && parseFunction(fn)) ? sourceOf(fn) : undefined;
    if (source !== undefined) noteSent(fn);
    const name = typeof fn.name === 'string' ? fn.name : '';
    return {
      kind: 'function',
      name,
      source,
      scope: linked(captures.variablesRead(fn)),
      fields,
      ...(facts && { facts }),
    };
  }

  function objectNode(object: object): PortableNode {
    const read = new Map([...(tabled.has(object) ? Object.entries(object) : []), ...captures.fieldsRead(object)]);
    const own = new Set(Object.keys(object).filter((name) => read.has(name)));
    const fields = linked(Array.from(own, (name) => [name, read.get(name)]));
    return { kind: 'object', fields, hidden: linked([...read].filter(([name]) => !own.has(name))), ...factsOf(object) };
  }

  function nodeOf(value: unknown): PortableNode {
    if (typeof value === 'symbol') return { kind: 'symbol' };
    if (isConsole(value)) return { kind: 'builtin', name: 'console', fields: [] };
    if (typeof value === 'function') return functionNode(value as DeviceFunction);
    if (isShape(value)) return { kind: 'type', type: value };
    if (isActorType(value))
      return { kind: 'actor', actor: actorShapeOf(value), fields: linked(captures.fieldsRead(value)) };
    if (storageOf(value)) return { kind: 'typed', data: value as TypedArray };
    if (!Array.isArray(value)) return objectNode(value as object);
    // By index, since a row of a table is not a copy, and may have any iterator.
    const items = Array.from({ length: value.length }, (_, index): unknown => value[index]);
    if (items.every((item) => typeof item === 'number')) return { kind: 'list', items: Float64Array.from(items) };
    // An inner array is known to the compiler by the copy that it was given.
    for (const [index, item] of captures.fieldsRead(value)) items[Number(index)] = item;
    return { kind: 'list', items: items.map(link) };
  }

  const roots = functions.map((fn) => link(fn) as Link | undefined);
  const nodes: PortableNode[] = [];
  // Making a node adds to the map, whose iterator goes on to what was added.
  for (const value of positions.keys()) nodes.push(nodeOf(value));
  return { functions: roots, nodes };
}

/** The objects inside arrays that the compiler has copied into tables, which reads all their fields. */
function tabledObjects(captures: Captures): Set<object> {
  const found = new Set<object>();
  let level = captures.askedAbout(PACKED);
  for (let depth = 0; depth <= MAX_FLATTENED.depth + 1; depth++) {
    const fresh = level.filter((value): value is object => {
      return isObject(value) && !storageOf(value) && !found.has(value) && Boolean(found.add(value));
    });
    level = fresh.flatMap((value) => Object.values(value).filter(isObject));
  }
  return found;
}
