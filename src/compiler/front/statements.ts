import type * as acorn from 'acorn';
import type { Label } from '../ir/builder.js';
import type { Scalar } from '../ir/typed.js';
import { condition, evaluate } from './expressions.js';
import { at, enterScope, initialize, readName, withConstant, type Frame, type JumpTarget } from './frame.js';
import { iterationOf } from './iteration.js';
import { eachIndex } from './iterators.js';
import { counterOf } from './loop-counter.js';
import { binary } from './operators.js';
import { bind } from './patterns.js';
import { throwValue } from './throws.js';
import { loopOrUnroll } from './unroll.js';
import { refuse } from './unsupported.js';
import { UNDEFINED } from './values.js';

/** Compiles a statement. `labels` are the names written before it. */
export function execute(frame: Frame, node: acorn.AnyNode, labels: readonly string[] = []): void {
  at(frame, node, () => executeNode(frame, node, labels));
}

function executeNode(frame: Frame, node: acorn.AnyNode, labels: readonly string[]): void {
  const { context } = frame;
  switch (node.type) {
    case 'EmptyStatement':
    case 'DebuggerStatement':
    case 'FunctionDeclaration':
      return;
    case 'ExpressionStatement':
      return void evaluate(frame, node.expression);
    case 'VariableDeclaration':
      if (node.kind.endsWith('using')) refuse(context, 'using');
      for (const { id, init } of node.declarations) {
        if (init || node.kind !== 'var') bind(frame, id, init ? evaluate(frame, init) : UNDEFINED, 'declare');
      }
      return;
    case 'BlockStatement': {
      const inner = enterScope(frame, node, node.body);
      for (const statement of node.body) execute(inner, statement);
      return;
    }
    case 'IfStatement':
      return context.ir.branch(
        condition(frame, node.test),
        () => execute(frame, node.consequent),
        () => node.alternate && execute(frame, node.alternate),
      );
    case 'ReturnStatement':
      return frame.returns(node.argument ? evaluate(frame, node.argument) : UNDEFINED, node);
    case 'ThrowStatement':
      return throwValue(context, evaluate(frame, node.argument));
    case 'LabeledStatement': {
      const names = [...labels, node.label.name];
      return context.ir.block((onBreak) =>
        execute(withTarget(frame, { names, takesBareBreak: false, onBreak }), node.body, names),
      );
    }
    case 'BreakStatement':
    case 'ContinueStatement':
      return context.leave(findJump(frame.targets!, node));
    case 'WhileStatement':
    case 'DoWhileStatement':
    case 'ForStatement':
      return executeLoop(frame, node, labels);
    case 'ForOfStatement':
      return executeForOf(frame, node, labels);
    case 'SwitchStatement':
      return executeSwitch(frame, node);
    default:
      return refuse(context, node.type);
  }
}

const withTarget = (frame: Frame, target: Omit<JumpTarget, 'outer'>): Frame => ({
  ...frame,
  targets: { ...target, outer: frame.targets },
});

/** The label that a `break` or `continue` jumps to. The parser has made sure that there is one. */
function findJump(target: JumpTarget, node: acorn.BreakStatement | acorn.ContinueStatement): Label {
  const label = node.type === 'BreakStatement' ? target.onBreak : target.onContinue;
  const meant = node.label ? target.names.includes(node.label.name) : target.takesBareBreak;
  return meant && label ? label : findJump(target.outer!, node);
}

function iterate(frame: Frame, body: acorn.Statement, names: readonly string[], onBreak: Label): void {
  frame.context.countStep();
  frame.context.ir.block((onContinue) =>
    execute(withTarget(frame, { names, takesBareBreak: true, onBreak, onContinue }), body),
  );
}

/** Runs a `for` loop's initialiser. The loop gets copies of its variables, as closures made there keep the first. */
function enterFor(outer: Frame, node: acorn.ForStatement): Frame {
  const first = enterScope(outer, node);
  if (node.init) (node.init.type === 'VariableDeclaration' ? execute : evaluate)(first, node.init);
  if (first === outer || (node.init as acorn.VariableDeclaration).kind !== 'let') return first;
  const frame = enterScope(outer, node);
  for (const name of first.scope!.bindings.keys()) initialize(frame, name, readName(first, name));
  return frame;
}

function executeLoop(
  outer: Frame,
  node: acorn.WhileStatement | acorn.DoWhileStatement | acorn.ForStatement,
  labels: readonly string[],
): void {
  const { ir } = outer.context;
  const frame = node.type === 'ForStatement' ? enterFor(outer, node) : outer;
  const iteration = (end: Label): void => {
    const test = (): void => {
      if (node.test) ir.branch(ir.not(condition(frame, node.test)), () => ir.jump(end));
    };
    if (node.type !== 'DoWhileStatement') test();
    iterate(frame, node.body, labels, end);
    if (node.type === 'ForStatement' && node.update) evaluate(frame, node.update);
    if (node.type === 'DoWhileStatement') test();
  };
  const counter = node.type === 'ForStatement' ? counterOf(frame, node) : undefined;
  const loop = (): void => ir.loop(frame.context.reusingLocals(iteration));
  if (!counter) return loop();
  loopOrUnroll(frame.context, loop, counter.values, (value, end) =>
    iterate(withConstant(frame, counter.name, value), node.body, labels, end),
  );
}

function executeForOf(frame: Frame, node: acorn.ForOfStatement, labels: readonly string[]): void {
  const { context } = frame;
  const { left } = node;
  if (left.type === 'VariableDeclaration' && left.kind.endsWith('using')) refuse(context, 'using');
  // The loop's own names already hide outer ones here, but have no values yet.
  const iterable = evaluate(enterScope(frame, node), node.right);
  const iteration = iterationOf(context, iterable);
  eachIndex(context, iteration, (index, end) => {
    const inner = enterScope(frame, node);
    const element = iteration.at(index);
    if (left.type === 'VariableDeclaration') bind(inner, left.declarations[0].id, element, 'declare');
    else bind(inner, left, element, 'assign');
    iterate(inner, node.body, labels, end);
  });
}

/** Compiles a switch as nested blocks. Each case follows a block's end, and falls into the next. */
function executeSwitch(frame: Frame, node: acorn.SwitchStatement): void {
  const { context } = frame;
  const { ir } = context;
  const { cases } = node;
  const subject = evaluate(frame, node.discriminant);
  const statements = cases.flatMap((clause) => clause.consequent);
  ir.block((onBreak) => {
    const inner = withTarget(enterScope(frame, node, statements), { names: [], takesBareBreak: true, onBreak });
    const entries: Label[] = [];
    const select = (): void => {
      cases.forEach(({ test }, index) => {
        if (!test) return;
        const matches = binary(context, '===', subject, evaluate(inner, test)) as Scalar;
        ir.branch(matches, () => ir.jump(entries[index]));
      });
      ir.jump(entries[cases.findIndex((clause) => !clause.test)] ?? onBreak);
    };
    const upTo = (index: number): void => {
      if (index < 0) return select();
      ir.block((entry) => {
        entries[index] = entry;
        upTo(index - 1);
      });
      for (const statement of cases[index].consequent) execute(inner, statement);
    };
    upTo(cases.length - 1);
  });
}
