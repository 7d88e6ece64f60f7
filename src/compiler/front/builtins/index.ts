// Finds the compiler's version of a built-in function or class.

import { ownCopyOf } from '../../../base/copies.js';
import { HOST_REMEDIES } from '../../source/errors.js';
import { nativeNameOf } from '../../source/ordinary.js';
import { parseClass } from '../../source/parse-class.js';
import { stubContentsOf } from '../../source/portable/stubs.js';
import { eachPresent } from '../choice.js';
import { instantiate } from '../classes.js';
import type { Builtin, Builtins, Context } from '../context.js';
import type { Value } from '../values.js';
import { atomicBuiltins } from './atomics.js';
import { consoleBuiltins } from './console.js';
import { errorBuiltins, errorHelpers } from './errors.js';
import { intrinsicBuiltins } from './intrinsics.js';
import { mathBuiltins } from './math.js';
import { numberBuiltins } from './numbers.js';
import { constructors, objectBuiltins } from './objects.js';

// Built-ins are known by identity, so it does not matter what a program or its bundler calls them.
let functions: Map<unknown, Builtin> | undefined;
let classes: Map<unknown, Builtin> | undefined;

/** Builds a table of built-ins. A mock that replaces one is left out, and so is compiled from its source. */
function tableOf(...lists: (() => Builtins)[]): Map<unknown, Builtin> {
  const members = [Math, Number, BigInt, Array, Object, Atomics].flatMap((family) =>
    Object.getOwnPropertyNames(family).map((name): [string, unknown] => [name, Reflect.get(family, name)]),
  );
  const globals = Object.entries({ Number, BigInt, Boolean, String, isNaN, isFinite });
  const replaced = new Set(
    [...members, ...globals].filter(([name, fn]) => nativeNameOf(fn) !== name).map(([, fn]) => fn),
  );
  return new Map(lists.flatMap((list) => [...list()]).filter(([fn]) => !replaced.has(fn)));
}

export function builtinFor(fn: unknown): Builtin | undefined {
  functions ??= tableOf(
    mathBuiltins,
    numberBuiltins,
    objectBuiltins,
    errorBuiltins,
    errorHelpers,
    consoleBuiltins,
    atomicBuiltins,
    intrinsicBuiltins,
  );
  return functions.get(stubContentsOf(fn)?.builtin ?? ownCopyOf(fn));
}

export function constructorFor(type: unknown): Builtin | undefined {
  classes ??= tableOf(constructors, errorBuiltins);
  return classes.get(stubContentsOf(type)?.builtin ?? type);
}

export function construct(context: Context, callee: Value, args: Value[]): Value {
  return eachPresent(context, callee, (target) => {
    const builtin = target.is === 'host' ? constructorFor(target.value) : undefined;
    if (builtin) return builtin(context, args);
    const type = target.is === 'host' ? parseClass(target.value) : undefined;
    if (type) return instantiate(context, type, args);
    context.error(
      'Device code can use `new` only for typed arrays, arrays, errors and your own classes.',
      HOST_REMEDIES.get((target.is === 'host' && nativeNameOf(target.value)) || '') ??
        'Make it outside the function, and capture what you need of it.',
    );
  });
}
