import type * as acorn from 'acorn';
import { findNodeAt } from 'acorn-walk';
import { GpuActorsError } from '../../base/errors.js';
import type { DeviceFunction } from '../../schema/actor.js';
import { UserCode } from '../intrinsics.js';
import { parseFunction } from '../source/parse.js';
import { builtinFor } from './builtins/index.js';
import { TaggedCell } from './cell.js';
import { eachPresent } from './choice.js';
import { preludeFunctions, type Context } from './context.js';
import { evaluate } from './expressions.js';
import { enterScope, hostClosure, withConstant, type Frame } from './frame.js';
import { isUsers } from './mode.js';
import { bind, bindList } from './patterns.js';
import { callRemedy } from './remedies.js';
import { execute } from './statements.js';
import { refuse } from './unsupported.js';
import { describeValue, formsOf, isUndefined, native, UNDEFINED, type Closure, type Value } from './values.js';

const MAX_CALL_DEPTH = 48;

/** Compiles a call by inlining it, so that each call of a helper is specialised to its arguments. */
export function compileCall(context: Context, callee: Value, args: Value[], self: Value): Value {
  return eachPresent(context, callee, (target) => {
    if (target.is === 'native') return target.call(args, self);
    if (target.is === 'closure') return inline(context, target, args, self);
    if (target.is === 'host' && target.value instanceof UserCode) {
      const closure = userClosure(context, target.value);
      const result = inline(context, closure, args, self);
      if (closure.mode.isQuery && isUndefined(result)) requireReturn(context, closure);
      return result;
    }
    if (target.is !== 'host' || typeof target.value !== 'function') {
      context.error(`This calls ${describeValue(target)}.`, callRemedy(target));
    }
    const builtin = builtinFor(target.value);
    if (builtin) return builtin(context, args, self);
    return inline(context, hostClosure(context, target.value as DeviceFunction, context.mode), args, self);
  });
}

/** A handler or a kernel's body. Only the library calls it, so its error has no line of the user's to point at. */
function userClosure(context: Context, { fn, mode }: UserCode): Closure {
  if (parseFunction(fn)) return hostClosure(context, fn, mode);
  throw new GpuActorsError(
    'COMPILE_ERROR',
    `${mode.owner} is a bound function, a built-in or a class, and has no source to compile. Pass a plain function.`,
  );
}

/** A query's test that has braces and no `return` would match no actor, and give no sign of why. */
function requireReturn(context: Context, { source, node, mode }: Closure): void {
  if (node.body.type !== 'BlockStatement' || findNodeAt(node.body, undefined, undefined, 'ReturnStatement')) return;
  context.within({ mode, site: { source, node } }, () =>
    context.error(`The function given to ${mode.owner} returns nothing.`, 'Add a `return`, or leave out its braces.'),
  );
}

function inline(context: Context, closure: Closure, args: Value[], self: Value): Value {
  const { node, source, mode } = closure;
  const inPrelude = preludeFunctions.has(source.fn);
  if (context.callers.length >= MAX_CALL_DEPTH) {
    context.error(
      `Calls nest over ${MAX_CALL_DEPTH} deep here. Device code can recurse only to a depth that is known when compiling.`,
      'Write a loop, with a local array as its stack if it needs one.',
    );
  }
  if (isUsers(context.mode) && !isUsers(mode)) args = args.map((arg) => keepingMode(context, arg));
  context.callers.push({ site: context.site, mode: context.mode });
  try {
    return context.within({ mode, site: inPrelude ? context.site : { source, node } }, () => {
      if (node.async || node.generator) refuse(context, 'async');
      return inlineBody(context, closure, args, self, inPrelude);
    });
  } finally {
    context.callers.pop();
  }
}

/** A captured function that a user passes to the library, as to `group.each`, is still compiled as the user's code. */
function keepingMode(context: Context, value: Value): Value {
  const { mode } = context;
  if (!formsOf(value).some((form) => form.is === 'host' && typeof form.value === 'function')) return value;
  return native((args, self) => context.within({ mode }, () => context.call(value, args, self)));
}

function inlineBody(context: Context, closure: Closure, args: Value[], self: Value, inPrelude: boolean): Value {
  const { ir } = context;
  const { node, source } = closure;
  const result = new TaggedCell(context, 'result');
  let onlyResult: Value | undefined;

  ir.block((end) => {
    const { region } = ir;
    const last = node.body.type === 'BlockStatement' ? node.body.body.at(-1) : undefined;
    const returns = (value: Value, statement: acorn.Node | undefined = last): void => {
      if (ir.region !== region || end.used) {
        result.write(value);
        context.leave(end);
      }
      onlyResult = value;
      // Diverging throws, which is slow, and after the last statement there is nothing to skip.
      if (statement !== last) ir.diverge();
    };
    ir.completes(() => {
      let frame: Frame = { context, source, inPrelude, scope: closure.scope, targets: undefined, returns, bind };
      // A function expression sees itself by its own name, whatever that name means outside it.
      const isInnerExpression = node.type === 'FunctionExpression' && node !== source.node;
      if (node.id && isInnerExpression) frame = withConstant(frame, node.id.name, closure);
      if (node.type !== 'ArrowFunctionExpression') frame = withConstant(frame, 'this', self);
      frame = enterScope(frame, node);
      bindList(frame, node.params, 'declare', { at: (index) => args[index] ?? UNDEFINED, all: () => args });
      if (node.body.type !== 'BlockStatement') return returns(evaluate(frame, node.body));
      execute(frame, node.body);
      if (!onlyResult) returns(UNDEFINED);
    });
    if (!onlyResult) ir.diverge();
  });
  return onlyResult ?? result.read();
}
