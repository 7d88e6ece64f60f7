import type * as acorn from 'acorn';
import { constant, type Scalar, type Statement } from '../ir/typed.js';
import { setMember } from './assign.js';
import { construct } from './builtins/index.js';
import { eachForm, join, makeObject } from './cell.js';
import { conditional, eachPresent } from './choice.js';
import type { Context } from './context.js';
import {
  at,
  closureOf,
  findBinding,
  findName,
  readName,
  readThis,
  requireClearName,
  writeName,
  type Frame,
} from './frame.js';
import { getMember, spreadEntries } from './members.js';
import { binary, unary } from './operators.js';
import { isCode } from './references/flow.js';
import { numeric, truthiness } from './scalars.js';
import { arrayLiteral, callWith, listedArguments } from './spread.js';
import { concatenate, joinText } from './templates.js';
import { refuse } from './unsupported.js';
import { formsOf, fromHost, isNullish, isScalar, UNDEFINED, type Value } from './values.js';

export function evaluate(frame: Frame, node: acorn.AnyNode): Value {
  return at(frame, node, () => evaluateNode(frame, node));
}

function evaluateNode(frame: Frame, node: acorn.AnyNode): Value {
  const { context } = frame;
  switch (node.type) {
    case 'Literal':
      return node.regex ? refuse(context, 'RegExp') : fromHost(node.value);
    case 'TemplateLiteral': {
      const parts = node.expressions.map((part) => evaluate(frame, part));
      const texts = node.quasis.map((text) => fromHost(text.value.cooked));
      const interleaved = texts.flatMap((text, i) => (i < parts.length ? [text, parts[i]] : [text]));
      return joinText(context, interleaved);
    }
    case 'Identifier':
      requireClearName(frame, node);
      return readName(frame, node.name);
    case 'ThisExpression':
      return readThis(frame);
    case 'MetaProperty':
      return (node.meta.name === 'new' && findBinding(frame.scope, 'new.target')?.value) || refuse(context, node.type);
    case 'FunctionExpression':
    case 'ArrowFunctionExpression':
      return closureOf(frame, node);
    case 'ArrayExpression':
      return arrayLiteral(frame, node.elements, (element) => evaluate(frame, element));
    case 'ObjectExpression':
      return makeObject(context, new Map(node.properties.flatMap((property) => entriesOf(frame, property))));
    case 'MemberExpression':
    case 'CallExpression':
      return evaluateChain(frame, node, (value) => value);
    case 'ChainExpression':
      return evaluateChain(frame, node.expression, (value) => value);
    case 'NewExpression':
      return requireAssigned(context, evaluateNew(frame, node));
    case 'UnaryExpression':
      if (node.operator === 'delete') return refuse(context, 'delete');
      if (node.operator === 'typeof' && node.argument.type === 'Identifier') {
        requireClearName(frame, node.argument);
        return unary(context, 'typeof', findName(frame, node.argument.name) ?? UNDEFINED);
      }
      return unary(context, node.operator, evaluate(frame, node.argument));
    case 'BinaryExpression':
      return binary(context, node.operator, evaluate(frame, node.left), evaluate(frame, node.right));
    case 'LogicalExpression':
      return shortCircuit(context, node.operator, evaluate(frame, node.left), () => evaluate(frame, node.right));
    case 'ConditionalExpression':
      return conditional(
        context,
        condition(frame, node.test),
        () => evaluate(frame, node.consequent),
        () => evaluate(frame, node.alternate),
      );
    case 'SequenceExpression':
      return node.expressions.map((part) => evaluate(frame, part)).at(-1)!;
    case 'AssignmentExpression':
      return assign(frame, node);
    case 'UpdateExpression':
      return isCoverageCounter(frame, node.argument) ? UNDEFINED : update(frame, node);
    default:
      return refuse(context, node.type);
  }
}

const evaluateNew = (frame: Frame, { callee, arguments: args }: acorn.NewExpression): Value =>
  construct(
    frame.context,
    evaluate(frame, callee),
    listedArguments(frame, args, (argument) => evaluate(frame, argument)),
  );

const newCollectionsIn = (value: Value) =>
  formsOf(value).flatMap((form) => (form.is === 'object' && form.newCollection) || []);

/** Refuses a new Map or Set that has not become a collection of the state, which is what gives it types. */
function requireAssigned(context: Context, value: Value): Value {
  if (newCollectionsIn(value).every(({ isAssigned }) => isAssigned)) return value;
  return context.error(
    'Device code can use `new` for a Map or a Set only to assign it directly to a map or a set in the state.',
    'Make a constant Map or Set outside the function. For one that changes, use the state or an array.',
  );
}

export const condition = (frame: Frame, node: acorn.AnyNode): Scalar =>
  at(frame, node, () => truthiness(frame.context, evaluate(frame, node)));

/** Whether a node is one of Istanbul's counters, as in `cov_x().s[3]++`, which device code skips. */
function isCoverageCounter({ source }: Frame, node: acorn.AnyNode): boolean {
  return /^cov_\w+\(\)\.[sfb](\[\d+\])+$/.test(source.text.slice(node.start, node.end));
}

function entriesOf(frame: Frame, property: acorn.Property | acorn.SpreadElement): [string, Value][] {
  return at(frame, property, () => {
    if (property.type === 'SpreadElement') return spreadEntries(frame.context, evaluate(frame, property.argument));
    if (property.kind !== 'init') refuse(frame.context, 'accessor');
    const setsPrototype = !property.computed && !property.shorthand && propertyName(frame, property) === '__proto__';
    if (setsPrototype) refuse(frame.context, '__proto__');
    return [[propertyName(frame, property), evaluate(frame, property.value)]];
  });
}

export function propertyName(frame: Frame, { key, computed }: acorn.Property | acorn.AssignmentProperty): string {
  if (!computed && key.type === 'Identifier') return key.name;
  return concatenate(frame.context, [evaluate(frame, key)]).value as string;
}

function memberKey(frame: Frame, { property, computed }: acorn.MemberExpression): Value {
  return !computed && property.type === 'Identifier' ? fromHost(property.name) : evaluate(frame, property);
}

/** Evaluates a chain such as `a?.b.c()`. Each link passes its value to `rest`, unless `?.` ends the chain. */
function evaluateChain(frame: Frame, node: acorn.AnyNode, rest: (value: Value, self?: Value) => Value): Value {
  const { context } = frame;
  if (node.type !== 'MemberExpression' && node.type !== 'CallExpression') return rest(evaluate(frame, node));
  const link = (target: Value, self?: Value): Value => {
    if (node.type === 'MemberExpression') {
      const member = at(frame, node, () => getMember(context, target, memberKey(frame, node), !frame.inPrelude));
      return rest(member, target);
    }
    return rest(
      at(frame, node, () => callWith(frame, target, self, node.arguments, (argument) => evaluate(frame, argument))),
    );
  };
  if (node.type === 'CallExpression' && node.callee.type === 'Super') return link(readName(frame, 'super'));
  return evaluateChain(frame, node.type === 'MemberExpression' ? node.object : node.callee, (target, self) =>
    node.optional
      ? eachForm(context, target, (form) => (isNullish(form) ? UNDEFINED : link(form, self)))
      : link(target, self),
  );
}

/** The right side of `&&` or `||` is computed without a branch if it is at most this many plain operations. */
const MAX_SPECULATED = 12;
const isHarmless = (statement: Statement): boolean =>
  statement.kind === 'get' || (statement.kind === 'op' && statement.op !== 'assume' && statement.out.kind !== 'bigint');

function shortCircuit(context: Context, operator: acorn.LogicalOperator, left: Value, right: () => Value): Value {
  const { ir } = context;
  if (operator === '??') return eachForm(context, left, (form) => (isNullish(form) ? right() : form));
  return eachForm(context, left, (form) => {
    const truthy = truthiness(context, form);
    const needsRight = operator === '&&' ? truthy : ir.not(truthy);
    if (needsRight.is === 'constant') return needsRight.value ? right() : form;

    return join(context, (arrive) => {
      let value: Value = UNDEFINED;
      let speculate = false;
      const taken = ir.nest(() => {
        value = right();
        const statements = ir.region.statements.filter(isCode);
        const booleans = [form, value].every((side) => isScalar(side) && side.kind === 'boolean');
        speculate = booleans && statements.length <= MAX_SPECULATED && statements.every(isHarmless);
        if (!speculate) arrive(value);
      });
      if (speculate) {
        ir.merge(taken.region);
        return arrive(ir.op(operator === '&&' ? 'and' : 'or', [truthy, value as Value as Scalar]));
      }
      const skipped = ir.nest(() => arrive(form));
      ir.emit({ kind: 'if', condition: needsRight, then: taken.region.statements, else: skipped.region.statements });
    });
  });
}

interface Reference {
  read(): Value;
  write(value: Value): void;
}

/** Evaluates the parts of an assignment's target once, and before its value. */
export function referenceTo(frame: Frame, node: acorn.AnyNode): Reference {
  const { context } = frame;
  if (node.type === 'Identifier') {
    requireClearName(frame, node);
    return { read: () => readName(frame, node.name), write: (value) => writeName(frame, node.name, value) };
  }
  if (node.type !== 'MemberExpression') return refuse(context, node.type);
  const [object, key] = [evaluate(frame, node.object), memberKey(frame, node)];
  return { read: () => getMember(context, object, key), write: (value) => setMember(context, object, key, value) };
}

function assign(frame: Frame, { operator, left, right }: acorn.AssignmentExpression): Value {
  if (left.type === 'ObjectPattern' || left.type === 'ArrayPattern') {
    const value = evaluate(frame, right);
    frame.bind(frame, left, value, 'assign');
    return value;
  }
  const target = referenceTo(frame, left);
  const write = (value: Value): Value => (target.write(value), value);
  const combine = operator.slice(0, -1);
  if (combine === '' && right.type === 'NewExpression') {
    const made = write(at(frame, right, () => evaluateNew(frame, right)));
    at(frame, right, () => requireAssigned(frame.context, made));
    return newCollectionsIn(made).length > 0 ? target.read() : made;
  }
  if (combine === '') return write(evaluate(frame, right));
  if (combine === '&&' || combine === '||' || combine === '??') {
    return shortCircuit(frame.context, combine, target.read(), () => write(evaluate(frame, right)));
  }
  return write(binary(frame.context, combine as acorn.BinaryOperator, target.read(), evaluate(frame, right)));
}

function update(frame: Frame, { operator, argument, prefix }: acorn.UpdateExpression): Value {
  const { context } = frame;
  const target = referenceTo(frame, argument);
  return eachPresent(context, target.read(), (form) => {
    const before = numeric(context, form);
    const after = binary(context, operator === '++' ? '+' : '-', before, constant(before.kind === 'bigint' ? 1n : 1));
    target.write(after);
    return prefix ? after : before;
  });
}
