import { describe } from '../../../base/describe.js';
import { invalidArgument, type GpuActorsError } from '../../../base/errors.js';
import { actorShapeOf, declareActorType, type DeviceFunction } from '../../../schema/actor.js';
import { reviveActor, reviveShape } from '../../../schema/revive.js';
import { limitExceeded } from '../../../schema/shape.js';
import { columnClass, storageOf, type TypedArray } from '../../../schema/storage.js';
import { receiveFacts, type Fact } from '../facts.js';
import { parseClassSource, parseFunction } from '../parse.js';
import { BUILTINS } from './builtins.js';
import { stubContentsOf, makeStub } from './stubs.js';

export const PORTABLE_LIMITS = { sourceCharacters: 1 << 20, nodes: 1 << 18, values: 1 << 22, nameCharacters: 1000 };

type Fields = Record<string, unknown>;

/** What may follow a function in the text that the parser wraps around it. */
const WRAPPER_ENDS = ['){}', '}'];

const isListOfNames = (value: unknown): boolean =>
  Array.isArray(value) && value.every((name) => typeof name === 'string');

/** Whether a value can be each fact. */
const FACTS: Record<Fact, (value: unknown, all: Fields) => boolean> = {
  collection: (value) => value === 'Map' || value === 'Set',
  keys: (value, { collection }) => (collection ? Array.isArray(value) : isListOfNames(value)),
  values: Array.isArray,
  inherited: isListOfNames,
  members: (value) => typeof value === 'object' && value !== null && !Object.getPrototypeOf(value),
  base: (value) => typeof value === 'function',
};

const malformed = (problem: string): GpuActorsError =>
  invalidArgument(`A portable function is malformed: ${problem}. Send it as it was made.`);

function listOf(value: unknown, what: string): unknown[] {
  if (Array.isArray(value)) return value;
  throw malformed(`${what} is ${describe(value)}, not a list`);
}

function textOf(value: unknown, what: string, maxLength = Infinity): string {
  if (typeof value === 'string' && value.length <= maxLength) return value;
  throw malformed(`${what} is ${describe(value)}`);
}

/**
 * Checks functions from an untrusted sender, and returns stubs that can be compiled but not called. Nothing is
 * evaluated, and all that they can reach is their own data and the listed built-ins.
 */
export function fromPortable(portable: unknown): (DeviceFunction | undefined)[] {
  const { functions, nodes } = (portable ?? {}) as Fields;
  const resolve = build(listOf(nodes, 'nodes'));
  return listOf(functions, 'functions').map((link) => {
    const fn = resolve(link);
    if (fn === undefined || stubContentsOf(fn)?.source !== undefined) return fn as DeviceFunction | undefined;
    throw malformed(`${describe(link)} is not a function with source`);
  });
}

/** Makes the values of a list of nodes, and returns a function that follows a link to one. */
function build(nodes: readonly unknown[]): (value: unknown) => unknown {
  const left = { ...PORTABLE_LIMITS };
  spend('nodes', nodes.length);
  // Every value is created before any is filled in, so that no depth of links makes this recurse.
  const fills: (() => void)[] = [];
  const checks: (() => void)[] = [];
  const values = Array.from(nodes, (node) => make((node ?? {}) as Fields));
  for (const step of [...fills, ...checks]) step();
  return resolve;

  function resolve(value: unknown): unknown {
    if (value === null || ['number', 'bigint', 'boolean', 'string', 'undefined'].includes(typeof value)) return value;
    const { node } = value as Fields;
    if (Number.isInteger(node) && Object.hasOwn(values, node as number)) return values[node as number];
    throw malformed(`${describe(value)} leads to no node`);
  }

  function make(node: Fields): unknown {
    switch (node.kind) {
      case 'function':
        return withFacts(withFields(makeFunction(node), node.fields), node.facts);
      case 'builtin': {
        const builtin = BUILTINS.get(node.name as string);
        if (!builtin) throw malformed(`${describe(node.name)} is not a built-in that it may use`);
        return withFields(makeStub(node.name as string, { builtin }), node.fields);
      }
      case 'object':
        return withFacts(withFields(withFields(Object.create(null), node.fields), node.hidden, false), node.facts);
      case 'list': {
        const list: unknown[] = [];
        const items = storageOf(node.items) === 'f64' ? (node.items as Float64Array) : listOf(node.items, 'items');
        spend('values', items.length);
        fills.push(() => {
          for (const item of items) list.push(resolve(item));
        });
        return list;
      }
      case 'typed': {
        const storage = storageOf(node.data);
        if (!storage) throw malformed(`${describe(node.data)} is not a typed array`);
        // A decoder may give a Buffer for a Uint8Array, and their methods differ.
        const { buffer, byteOffset, length } = node.data as TypedArray;
        return new (columnClass(storage))(buffer, byteOffset, length);
      }
      case 'type':
        return reviveShape(node.type);
      case 'actor':
        return withFields(declareActorType(Object.create(null), actorShapeOf(reviveActor(node.actor))), node.fields);
      case 'symbol':
        return Symbol();
      default:
        throw malformed(`a node is of the kind ${describe(node.kind)}`);
    }
  }

  function makeFunction(node: Fields): DeviceFunction {
    const scope = withFields(Object.create(null) as Fields, node.scope);
    const name = textOf(node.name ?? '', "a function's name", PORTABLE_LIMITS.nameCharacters);
    if (node.source === undefined) return makeStub(name, {});
    const source = textOf(node.source, "a function's source");
    spend('sourceCharacters', source.length);
    const fn = makeStub(name, { source, scope });
    const parsed = parseFunction(fn) ?? parseClassSource(fn);
    if (parsed && WRAPPER_ENDS.includes(parsed.text.slice(parsed.node.end))) return fn;
    throw malformed(`${describe(source)} is not the source of one function`);
  }

  function withFields<T extends object>(target: T, entries: unknown = [], enumerable = true): T {
    fills.push(() => {
      const list = listOf(entries, 'a list of fields');
      spend('values', list.length);
      for (const entry of list) {
        const [name, value] = listOf(entry, 'a field');
        const descriptor = { value: resolve(value), enumerable, configurable: true };
        Object.defineProperty(target, textOf(name, "a field's name"), descriptor);
      }
    });
    return target;
  }

  function withFacts<T extends object>(target: T, entries: unknown): T {
    if (entries === undefined) return target;
    const facts = withFields(Object.create(null) as Fields, entries);
    checks.push(() => {
      for (const [name, value] of Object.entries(facts)) {
        if (!Object.hasOwn(FACTS, name) || !FACTS[name as Fact](value, facts))
          throw malformed(`${describe(name)} is ${describe(value)}`);
      }
    });
    receiveFacts(target, facts);
    return target;
  }

  function spend(what: 'sourceCharacters' | 'nodes' | 'values', amount: number): void {
    if ((left[what] -= amount) >= 0) return;
    const unit = { sourceCharacters: 'characters of source', nodes: 'objects and functions', values: 'values' }[what];
    throw limitExceeded(
      `Code that is sent to another process may have ${PORTABLE_LIMITS[what]} ${unit}, with what it captures. ` +
        'Keep large data in typed arrays, tables or parameters.',
    );
  }
}
