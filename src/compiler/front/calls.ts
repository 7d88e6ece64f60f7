import type { DeviceFunction } from '../../schema/actor.js';
import { UserCode } from '../intrinsics.js';
import { parseFunction } from '../source/parse.js';
import { builtinFor, constructorFor, refuseNative } from './builtins/index.js';
import { Cell } from './cell.js';
import { eachPresent } from './choice.js';
import type { Context, Mode } from './context.js';
import { evaluate } from './expressions.js';
import { enterScope, type Frame } from './frame.js';
import { bindList } from './patterns.js';
import { execute } from './statements.js';
import { refuse } from './unsupported.js';
import { describeValue, UNDEFINED, type Closure, type Value } from './values.js';

const MAX_CALL_DEPTH = 48;

/** The sources of the compiler's own stand-ins for built-in functions. */
const hiddenFunctions = new WeakSet<object>();

/** Compiles a call by inlining it, so that each call of a helper is specialised to its arguments. */
export function call(context: Context, callee: Value, args: Value[], self: Value = UNDEFINED): Value {
  return eachPresent(context, callee, (target) => {
    if (target.is === 'native') return target.call(context, args);
    if (target.is === 'closure') return inline(context, target, args, self);
    if (target.is === 'host' && target.value instanceof UserCode) {
      return inline(context, hostClosure(context, target.value.fn, target.value.mode), args, self);
    }
    if (target.is !== 'host' || typeof target.value !== 'function') {
      context.error(
        `This calls ${describeValue(target)}.`,
        'Check the spelling, and that it is defined before the code is compiled.',
      );
    }
    const builtin = builtinFor(target.value);
    if (builtin) return builtin(context, args);
    return inline(context, hostClosure(context, target.value as DeviceFunction, context.mode), args, self);
  });
}

/** Inlines one of the compiler's own functions, whose errors and failures point at the user's call. */
export function callHidden(context: Context, fn: DeviceFunction, args: Value[]): Value {
  hiddenFunctions.add(fn);
  return inline(context, hostClosure(context, fn, context.mode), args, UNDEFINED);
}

export function construct(context: Context, callee: Value, args: Value[]): Value {
  return eachPresent(context, callee, (target) => {
    const builtin = target.is === 'host' ? constructorFor(target.value) : undefined;
    if (builtin) return builtin(context, args);
    context.error(
      'Device code can use `new` only for typed arrays, arrays and errors.',
      'Use an object literal for a record, and a typed array of fixed length for a list, a set or a map.',
    );
  });
}

export function hostClosure(context: Context, fn: DeviceFunction, mode: Mode): Closure {
  const source = parseFunction(fn) ?? refuseNative(context, fn);
  return { is: 'closure', node: source.node, scope: undefined, source, mode, self: UNDEFINED, born: -1 };
}

export function inline(context: Context, closure: Closure, args: Value[], self: Value): Value {
  const { node, source, mode } = closure;
  const hidden = hiddenFunctions.has(source.fn);
  if (context.callers.length >= MAX_CALL_DEPTH) {
    context.error(
      `Calls nest over ${MAX_CALL_DEPTH} deep here. Device code can recurse only to a depth that is known when compiling.`,
      'Write a loop, with a local array as its stack if it needs one.',
    );
  }
  context.callers.push({ ...context.site, owner: context.mode.owner });
  try {
    return context.within({ mode, site: hidden ? context.site : { source, node } }, () => {
      if (node.async || node.generator) refuse(context, 'async');
      return inlineBody(context, closure, args, node.type === 'ArrowFunctionExpression' ? closure.self : self, hidden);
    });
  } finally {
    context.callers.pop();
  }
}

function inlineBody(context: Context, closure: Closure, args: Value[], self: Value, hidden: boolean): Value {
  const { ir } = context;
  const { node, source } = closure;
  const result = new Cell(context, 'result');
  let onlyResult: Value | undefined;

  ir.block((end) => {
    const { region } = ir;
    const returns = (value: Value): never => {
      if (ir.region === region && !end.used) {
        onlyResult = value;
        ir.diverge();
      }
      result.write(value);
      return ir.jump(end);
    };
    ir.completes(() => {
      const outer: Frame = { context, source, hidden, scope: ownNameScope(closure), self, targets: undefined, returns };
      const frame = enterScope(outer, node);
      bindList(frame, node.params, 'declare', { elements: args, all: () => args });
      if (node.body.type !== 'BlockStatement') returns(evaluate(frame, node.body));
      execute(frame, node.body);
      returns(UNDEFINED);
    });
    if (!onlyResult) ir.diverge();
  });
  return onlyResult ?? result.read();
}

/** A function sees itself by its own name, whatever that name means outside it. */
function ownNameScope(closure: Closure): Closure['scope'] {
  const { id } = closure.node;
  if (!id) return closure.scope;
  const declaration = { kind: 'const', reassigned: false, repeatedly: false } as const;
  return { bindings: new Map([[id.name, { declaration, value: closure }]]), parent: closure.scope };
}
