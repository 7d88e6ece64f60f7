// Compile errors for what the kernel language leaves out.

import { hostOnly } from '../source/errors.js';
import type { Context } from './context.js';

const SYNCHRONOUS = 'Do the waiting on the host, and pass the result in as an argument.';
const OUTSIDE = 'Declare the class outside the function.';
const NO_BASE = 'Keep the other object in a field, and call its methods.';

/** Constructs outside the language, by acorn's name for them where it has one. */
const UNSUPPORTED: Record<string, [what: string, remedy: string]> = {
  TryStatement: [
    '`try`',
    'Test for the problem first. A turn that throws changes nothing, and its caller gets the error.',
  ],
  ForInStatement: [
    '`for…in`',
    'Use `for…of` on an array, or a counted loop. If a compiler wrote this in place of `...`, raise its target to ES2018.',
  ],
  WithStatement: ['`with`', 'Name the object at each use.'],
  AwaitExpression: ['`await`', SYNCHRONOUS],
  ImportExpression: ['`import()`', 'Import at the top of the module.'],
  async: ['async functions or generators', SYNCHRONOUS],
  ClassDeclaration: ['classes that it declares itself', OUTSIDE],
  ClassExpression: ['classes that it declares itself', OUTSIDE],
  Super: ["`super`, other than to call an error's constructor", NO_BASE],
  extends: ['classes that extend another, other than errors', NO_BASE],
  PrivateIdentifier: [
    'private fields',
    'Use an ordinary field, or copy the value into a constant outside the function.',
  ],
  __proto__: ['prototypes', 'Copy the fields with a spread.'],
  hole: ['arrays with holes', 'Give every element a value, as in new Array(n).fill(0).'],
  MetaProperty: ['`import.meta` or `new.target`', 'Copy the value into a constant outside the function.'],
  accessor: ['getters or setters in an object literal', 'Use a plain field, a method or a class.'],
  delete: ['`delete`', 'Objects keep their fields. Assign a value that means "none", such as -1.'],
  using: ['`using`', 'Declare it with const.'],
  RegExp: ['regular expressions', 'Match the text on the host, and pass in the result.'],
  TaggedTemplateExpression: ['tagged templates', 'Compute the value outside the function, and capture it.'],
};

export function refuse(context: Context, construct: string): never {
  const [what, remedy] = UNSUPPORTED[construct] ?? [
    construct,
    'Compute it outside the function, and capture the result.',
  ];
  context.error(`Device code cannot use ${what}.`, remedy);
}

export function refuseNative(context: Context, { name }: { name: string }): never {
  if (name.startsWith('bound ')) {
    context.error('A bound function has no source to compile.', 'Wrap the original in an arrow function instead.');
  }
  context.error(...hostOnly(name, context.site));
}

export const SILO_REMEDY =
  "Use the turn's send, as in send(Type, key).name(args). Calls that need a reply belong in the caller or in a grain.";

export function refuseSilo(context: Context): never {
  context.error('Device code cannot call a silo, or a reference that one gave.', SILO_REMEDY);
}

export const TEXT_REMEDY =
  'Device code can copy, compare and measure text, and use startsWith, endsWith and includes. ' +
  'Work this out on the host, and pass it as another argument.';

export function refuseUnstable(context: Context, name: string): never {
  context.error(
    `${name} gives another value each time, and device code would read it only once.`,
    'Pass the value in as an argument.',
  );
}
