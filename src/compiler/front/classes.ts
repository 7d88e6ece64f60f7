// Instances of captured classes. One is a local object that also has the members of its class's prototype.

import type * as acorn from 'acorn';
import { simple } from 'acorn-walk';
import { factOf } from '../source/facts.js';
import { parseClass, type ParsedClass } from '../source/parse-class.js';
import { stubContentsOf } from '../source/portable/stubs.js';
import { errorFields, ERRORS } from './builtins/errors.js';
import { cellOf, eachForm, makeObject } from './cell.js';
import type { Context } from './context.js';
import { refuse } from './unsupported.js';
import { formsOf, fromHost, isNullish, isUndefined, native, typeOf, UNDEFINED } from './values.js';
import type { Definite, LocalObject, Scope, Value } from './values.js';

/** The most classes between an error's own and the built-in that it comes from. */
const MAX_BASES = 16;

/** Compiles `new type(...args)`. */
export function instantiate(context: Context, type: ParsedClass, args: Value[]): Value {
  const { fn } = type.source;
  const errorName = type.node.superClass ? builtinErrorOf(context, fn) : undefined;
  const members = type.node.superClass && !errorName ? undefined : factOf(context.captures, fn, 'members');
  if (!members) refuse(context, 'extends');
  const instance: LocalObject = { ...makeObject(context, []), members, errorName };
  if (errorName) return (constructError(context, instance, fn, fn, args), instance);
  addFields(context, instance, type);
  // A constructor that returns an object gives that instead.
  return eachForm(context, type.construct ? run(context, instance, type, type.construct, args) : UNDEFINED, (result) =>
    isObject(result) ? result : instance,
  );
}

const isObject = (value: Definite): boolean => !isNullish(value) && ['object', 'function'].includes(typeOf(value));

const run = (
  context: Context,
  instance: LocalObject,
  { source }: ParsedClass,
  node: acorn.Function,
  args: Value[],
  scope?: Scope,
): Value => context.call({ is: 'closure', node, scope, source, mode: context.mode, createdAt: -1 }, args, instance);

function addFields(context: Context, instance: LocalObject, type: ParsedClass): void {
  for (const { definition, initialiser } of type.fields) {
    const name = context.within({ site: { source: type.source, node: definition } }, () => nameOf(context, definition));
    const value = initialiser ? run(context, instance, type, initialiser, []) : UNDEFINED;
    if (instance.frozen) context.error(instance.frozen.problem, instance.frozen.remedy);
    instance.fields.set(name, cellOf(context, value));
  }
}

/** The name of the built-in error that a class comes from, if it does so through classes alone. */
function builtinErrorOf({ captures }: Context, own: object): string | undefined {
  let type: object | undefined = own;
  for (let bases = 0; bases < MAX_BASES && type && parseClass(type); bases++) type = factOf(captures, type, 'base');
  return ERRORS.find((each) => each === (stubContentsOf(type)?.builtin ?? type))?.name;
}

const ONE_SUPER = [
  "An error's constructor has to call super() once on every path, before it uses `this`, and return nothing.",
  'Work out the message first, and then call super(message).',
] as const;

/** Runs the constructor of `type`, which is the error's own class or one that it extends. */
function constructError(context: Context, error: LocalObject, own: object, type: object, args: Value[]): void {
  const parsed = parseClass(type);
  if (!parsed) {
    for (const [name, value] of errorFields(context, args[0])) error.fields.set(name, cellOf(context, value));
    error.errorClass = { type: own, hasCause: args.length > 1 && !isUndefined(args[1]) };
    return;
  }
  let calls = 0;
  const callSuper = (given: Value[]): Value => {
    const isSure = context.ir.continues(error.region) && !context.hasLeftSince(error.createdAt);
    if (!isSure || ++calls > 1) context.error(...ONE_SUPER);
    constructError(context, error, own, factOf(context.captures, type, 'base')!, given);
    addFields(context, error, parsed);
    return error;
  };
  if (!parsed.construct) return void callSuper(args);
  const declaration = { kind: 'const', reassigned: false, captured: true } as const;
  const names = Object.entries({ super: native(callSuper), 'new.target': fromHost(own) });
  const bindings = new Map(names.map(([name, value]) => [name, { declaration, value }]));
  const result = run(context, error, parsed, parsed.construct, args, {
    bindings,
    parent: undefined,
    createdAt: context.ir.tick(),
  });
  if (calls === 0 || formsOf(result).some(isObject) || usesThisEarly(parsed.construct))
    context.within({ site: { source: parsed.source, node: parsed.construct } }, () => context.error(...ONE_SUPER));
}

function usesThisEarly(construct: acorn.Function): boolean {
  let [firstThis, afterSuper] = [Infinity, 0];
  simple(construct, {
    ThisExpression: ({ start }) => void (firstThis = Math.min(firstThis, start)),
    CallExpression: ({ callee, end }) => void (callee.type === 'Super' && (afterSuper = end)),
  });
  return firstThis < afterSuper;
}

function nameOf(context: Context, { key, computed }: acorn.PropertyDefinition): string {
  if (key.type === 'Literal') return String(key.value);
  if (computed) context.error("Device code cannot compute the name of a class's field.", 'Write the name out.');
  return key.type === 'Identifier' ? key.name : refuse(context, key.type);
}

/** Reads from the descriptor of what an instance has from its class. Returns undefined if the class has no such member. */
function descriptorOf({ captures }: Context, { members }: LocalObject, name: string) {
  const descriptor = members && captures.read(members, name);
  return descriptor ? (part: keyof PropertyDescriptor): unknown => captures.read(descriptor, part) : undefined;
}

export const hasClassMember = (context: Context, object: LocalObject, name: string): boolean =>
  descriptorOf(context, object, name) !== undefined;

/** Reads a method or runs a getter. Returns undefined if the object has no class, or its class has no such member. */
export function getClassMember(context: Context, object: LocalObject, name: string): Value | undefined {
  const descriptor = descriptorOf(context, object, name);
  if (!descriptor) return undefined;
  return descriptor('get') ? context.call(fromHost(descriptor('get')), [], object) : fromHost(descriptor('value'));
}

/** Runs a setter. Returns false if the assignment makes a field of the object's own instead. */
export function setClassMember(context: Context, object: LocalObject, name: string, value: Value): boolean {
  const descriptor = descriptorOf(context, object, name);
  if (!descriptor || descriptor('writable')) return false;
  if (!descriptor('set')) context.error(`This assigns .${name}, which its class makes read-only.`, 'Give it a setter.');
  context.call(fromHost(descriptor('set')), [value], object);
  return true;
}
