// Instances of captured classes. One is a local object that also has the members of its class's prototype.

import type * as acorn from 'acorn';
import { factOf } from '../source/facts.js';
import type { ParsedClass } from '../source/parse-class.js';
import { cellOf, eachForm, makeObject } from './cell.js';
import type { Context } from './context.js';
import { refuse } from './unsupported.js';
import { fromHost, isNullish, typeOf, UNDEFINED, type LocalObject, type Value } from './values.js';

/** Compiles `new type(...args)`. */
export function instantiate(context: Context, { source, node, fields, construct }: ParsedClass, args: Value[]): Value {
  const members = node.superClass ? undefined : factOf(context.captures, source.fn, 'members');
  if (!members) refuse(context, 'extends');
  const instance: LocalObject = { ...makeObject(context, []), members };
  const run = (method: acorn.Function, given: Value[]): Value =>
    context.call(
      { is: 'closure', node: method, scope: undefined, source, mode: context.mode, createdAt: -1 },
      given,
      instance,
    );

  for (const { definition, initialiser } of fields) {
    const name = context.within({ site: { source, node: definition } }, () => nameOf(context, definition));
    const value = initialiser ? run(initialiser, []) : UNDEFINED;
    if (instance.frozen) context.error(instance.frozen.problem, instance.frozen.remedy);
    instance.fields.set(name, cellOf(context, value));
  }
  // A constructor that returns an object gives that instead.
  return eachForm(context, construct ? run(construct, args) : UNDEFINED, (result) =>
    !isNullish(result) && ['object', 'function'].includes(typeOf(result)) ? result : instance,
  );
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
