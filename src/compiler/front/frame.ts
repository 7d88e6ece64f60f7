// Scopes and names inside one inlined call.

import type * as acorn from 'acorn';
import type { DeviceFunction } from '../../schema/actor.js';
import { rootOf, type Label } from '../ir/builder.js';
import { constant } from '../ir/typed.js';
import { parseFunction, type ParsedFunction } from '../source/parse.js';
import { capturedValue } from './captured.js';
import { cellOf } from './cell.js';
import { preludeFunctions, type Context } from './context.js';
import { isUsers, type Mode } from './mode.js';
import { namesOf } from './scope.js';
import { refuseNative, refuseSilo, refuseUnstable, SILO_REMEDY } from './unsupported.js';
import { formsOf, fromHost, isNullish, missing, typeOf, UNDEFINED } from './values.js';
import type { Binding, Closure, Scope, Value } from './values.js';

/** Where `break` and `continue` go. */
export interface JumpTarget {
  readonly names: readonly string[];
  /** Loops and switches take a `break` with no label. */
  readonly takesBareBreak: boolean;
  readonly onBreak: Label;
  readonly onContinue?: Label;
  readonly outer: JumpTarget | undefined;
}

/** What is needed to compile a node inside one inlined call. */
export interface Frame {
  readonly context: Context;
  readonly source: ParsedFunction;
  /** Set inside a prelude function, whose errors point at its caller. */
  readonly inPrelude: boolean;
  readonly scope: Scope | undefined;
  readonly targets: JumpTarget | undefined;
  /** Emits a `return`. It diverges, unless the statement is the function's last. */
  readonly returns: (value: Value, statement?: acorn.Node) => void;
  /** Destructures a value. Expressions reach it from here, since patterns hold expressions too. */
  readonly bind: (frame: Frame, pattern: acorn.Pattern, value: Value, how: 'declare' | 'assign') => void;
}

/** Runs `build` with errors and failures pointing at the node. */
export function at<T>(frame: Frame, node: acorn.Node, build: () => T): T {
  const { context } = frame;
  const { site } = context;
  context.visit();
  if (!frame.inPrelude) context.site = { source: frame.source, node };
  try {
    return build();
  } finally {
    context.site = site;
  }
}

/** Opens the scope of a node, in which `var` names and function declarations exist from the start. */
export function enterScope(frame: Frame, node: acorn.Node, statements: readonly acorn.AnyNode[] = []): Frame {
  const declarations = namesOf(frame.source.node).declarations.get(node);
  if (!declarations) return frame;
  const bindings = new Map<string, Binding>();
  for (const [name, declaration] of declarations) bindings.set(name, { declaration });
  const inner = { ...frame, scope: { bindings, parent: frame.scope, createdAt: frame.context.ir.tick() } };
  for (const [name, { declaration }] of bindings) {
    if (declaration.shadowsParameter) initialize(inner, name, readName(frame, name));
    else if (declaration.kind === 'var') initialize(inner, name, UNDEFINED);
  }
  for (const statement of statements) {
    if (statement.type === 'FunctionDeclaration') initialize(inner, statement.id!.name, closureOf(inner, statement));
  }
  return inner;
}

export function closureOf({ context, scope, source }: Frame, node: acorn.Function): Closure {
  return { is: 'closure', node, scope, source, mode: context.mode, createdAt: context.ir.tick() };
}

/** Adds a name that no syntax declares: `this`, or a function expression's own. */
export function withConstant(frame: Frame, name: string, value: Value): Frame {
  const declaration = { kind: 'const', reassigned: false, captured: true } as const;
  const bindings = new Map([[name, { declaration }]]);
  const inner = { ...frame, scope: { bindings, parent: frame.scope, createdAt: frame.context.ir.ticks } };
  initialize(inner, name, value);
  return inner;
}

/** Runs the declaration of a name. */
export function initialize({ context, scope }: Frame, name: string, value: Value): void {
  const binding = findBinding(scope, name)!;
  const { kind, reassigned, captured } = binding.declaration;
  const { ir } = context;
  // A closure can outlive the statements around the declaration, and a jump may have skipped those.
  if (captured) binding.region ??= ir.region;
  if (captured && kind !== 'var' && context.hasLeftSince(scope!.createdAt)) {
    ir.set((binding.wasDeclared = ir.variable('boolean')), constant(true));
  }
  if (reassigned) return binding.cell ? binding.cell.write(value) : void (binding.cell = cellOf(context, value));
  binding.value = value;
  // Only variables carry values from run time out of a branch.
  if (captured && ['temp', 'text', 'place', 'choice'].includes(value.is)) binding.cell = cellOf(context, value);
}

/** Reads a local or captured variable. Returns undefined if no scope has the name. */
export function findName({ context, scope, source, inPrelude }: Frame, name: string): Value | undefined {
  const binding = findBinding(scope, name);
  if (binding) {
    const hasEscaped = binding.region && !rootOf(binding.region).open;
    if (hasEscaped && binding.wasDeclared) {
      const problem = `the declaration of ${name} did not run`;
      context.check(context.ir.get(binding.wasDeclared), 'UNDEFINED_VALUE', problem, 'Declare it earlier.');
    }
    return (hasEscaped ? undefined : binding.value) ?? binding.cell?.read() ?? binding.value ?? tooEarly(context, name);
  }
  if (name === 'arguments') context.error('Device code has no `arguments`.', 'Use a rest parameter.');
  if (!isUsers(context.mode)) context.captures.assumeConstant(source.fn);
  const captured =
    name === source.node.id?.name ? lookupOwnName(context, source) : context.captures.lookup(source.fn, name);
  if (!captured) return undefined;
  const { value } = captured;
  if (inPrelude && typeof value === 'function') preludeFunctions.add(value);
  const isVariable = isUsers(context.mode) && value !== undefined && name !== source.node.id?.name;
  if (isVariable && context.captures.isUnstableVariable(source.fn, name)) refuseUnstable(context, name);
  if (isVariable && !inPrelude) return capturedValue(context, source.fn, 'variable', name, value);
  if (value !== undefined || name === 'undefined') return fromHost(value);
  // A silo compiles its handlers as it starts, so its own variable has no value yet, and only the name tells what it is.
  const isSilo = /silo$/i.test(name);
  if (isUsers(context.mode) && context.captures.isUninitialised(source.fn, name)) {
    if (isSilo) refuseSilo(context);
    context.error(
      `${name} is used here, but its declaration had not run when this was compiled.`,
      "Declare it before startSilo, or before the kernel's first run.",
    );
  }
  return missing(`${name} had no value when this was compiled`, isSilo ? SILO_REMEDY : undefined);
}

function lookupOwnName(context: Context, { fn, node }: ParsedFunction): { value: unknown } {
  const { name } = node.id!;
  return (
    context.captures.lookupOwnName(fn, name) ??
    context.error(`${name} may mean this function, or another value of that name around it.`, 'Rename one of them.')
  );
}

/** Refuses a use of a name whose meaning depends on more than the compiler can see. */
export function requireClearName({ context, source }: Frame, node: acorn.Identifier): void {
  const ambiguity = namesOf(source.node).ambiguities.get(node);
  if (ambiguity) context.error(ambiguity.problem, ambiguity.remedy);
}

/** Reads `this`, which must be an object: sloppy mode boxes anything else, and source does not show its mode. */
export function readThis(frame: Frame): Value {
  const self = readName(frame, 'this');
  const present = formsOf(self).filter((form) => !isNullish(form));
  if (present.length > 0 && present.every((form) => ['object', 'function'].includes(typeOf(form)))) return self;
  return frame.context.error(
    'This function uses `this`, but is not called on an object.',
    'Call it as a method, or pass the value as an argument. A handler has no `this`: its first parameter has `state`, and handlers share code through plain functions.',
  );
}

export function readName(frame: Frame, name: string): Value {
  const context: Context = frame.context;
  if (name === 'this' && !findBinding(frame.scope, name)) {
    context.error(
      'An arrow function cannot take `this` from the host to the device.',
      'Copy what it needs into a constant outside the function.',
    );
  }
  return findName(frame, name) ?? refuseUndeclared(context, name);
}

const TURN_FIELDS = ['key', 'state', 'timers', 'now', 'random', 'remove', 'tables', 'emit', 'send'];

function refuseUndeclared(context: Context, name: string): never {
  context.error(
    `${name} is not defined.`,
    TURN_FIELDS.includes(name)
      ? `A handler takes it from its first parameter, as in ({ ${name} }).`
      : 'Check the spelling, or import it.',
  );
}

export function writeName(frame: Frame, name: string, value: Value): void {
  const context: Context = frame.context;
  const binding = findBinding(frame.scope, name);
  if (!binding) {
    context.error(
      `${name} is captured from the host, where device code cannot change it.`,
      "Keep what changes in the actor's state, in a kernel's array, or in a local variable.",
    );
  }
  if (binding.declaration.kind === 'const') context.error(`${name} is a constant.`, 'Declare it with let.');
  (binding.cell ?? tooEarly(context, name)).write(value);
}

function tooEarly(context: Context, name: string): never {
  context.error(`${name} is used before its declaration.`, 'Declare it first.');
}

export function findBinding(scope: Scope | undefined, name: string): Binding | undefined {
  for (; scope; scope = scope.parent) {
    const binding = scope.bindings.get(name);
    if (binding) return binding;
  }
  return undefined;
}

export function hostClosure(context: Context, fn: DeviceFunction, mode: Mode): Closure {
  const source = parseFunction(fn) ?? refuseNative(context, fn);
  return { is: 'closure', node: source.node, scope: undefined, source, mode, createdAt: -1 };
}
