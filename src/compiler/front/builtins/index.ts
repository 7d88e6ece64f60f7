import { hostOnly } from '../../source/errors.js';
import { likenessOf } from '../../source/portable/stand-ins.js';
import type { Context } from '../context.js';
import type { Builtin } from '../values.js';
import { atomicBuiltins } from './atomics.js';
import { intrinsicBuiltins } from './intrinsics.js';
import { mathBuiltins } from './math.js';
import { numberBuiltins } from './numbers.js';
import { constructors, objectBuiltins } from './objects.js';
import { textBuiltins } from './text.js';

// Built-ins are known by identity, so it does not matter what a program or its bundler calls them.
let functions: Map<unknown, Builtin> | undefined;
let classes: Map<unknown, Builtin> | undefined;

export function builtinFor(fn: unknown): Builtin | undefined {
  functions ??= new Map(
    [mathBuiltins, numberBuiltins, objectBuiltins, textBuiltins, atomicBuiltins, intrinsicBuiltins].flatMap((list) =>
      list(),
    ),
  );
  return functions.get(likenessOf(fn)?.builtin ?? fn);
}

export function constructorFor(type: unknown): Builtin | undefined {
  classes ??= new Map(constructors());
  return classes.get(likenessOf(type)?.builtin ?? type);
}

export function refuseNative(context: Context, { name }: { name: string }): never {
  if (name.startsWith('bound ')) {
    context.error('A bound function has no source to compile.', 'Wrap the original in an arrow function instead.');
  }
  context.error(...hostOnly(name));
}
