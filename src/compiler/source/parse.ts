import { parseExpressionAt, type ClassExpression, type Function as FunctionNode, type Options } from 'acorn';
import { LRUCache } from 'lru-cache';
import { describe } from '../../base/describe.js';
import type { GpuActorsError } from '../../base/errors.js';
import type { DeviceFunction } from '../../schema/actor.js';
import { limitExceeded } from '../../schema/shape.js';
import { getOrAdd } from '../maps.js';
import { stubContentsOf } from './portable/stubs.js';

interface Parsed<N> {
  readonly fn: DeviceFunction;
  /** The text that the nodes' offsets refer to: the function's source, with a wrapper around it. */
  readonly text: string;
  /** Shared by all functions with the same source, so it must not be changed. A method has no `id`. */
  readonly node: N;
}
export type ParsedFunction = Parsed<FunctionNode>;
type Syntax = Omit<Parsed<FunctionNode | ClassExpression>, 'fn'>;

const MAX_SOURCE_LENGTH = 1 << 20;

/** V8 has accepted the source already, so the parser allows whatever the code around it might. */
const OPTIONS: Options = {
  ecmaVersion: 'latest',
  allowImportExportEverywhere: true,
  allowSuperOutsideMethod: true,
  checkPrivateFields: false,
};

const cache = new LRUCache<string, Syntax>({
  maxSize: 2 * MAX_SOURCE_LENGTH,
  sizeCalculation: (syntax) => syntax.text.length,
});

/** Each function's source. The cache finds the same string again without hashing it. */
const sources = new WeakMap<object, string>();

export const sourceOf = (fn: DeviceFunction): string => getOrAdd(sources, fn, () => readSource(fn));

/** The same for a function that may be seen only once, which would cost more to remember than to read. */
export function readSource(fn: DeviceFunction): string {
  const stub = stubContentsOf(fn);
  return stub ? (stub.source ?? '') : Function.prototype.toString.call(fn);
}

/** Parses a function's source. Returns undefined for a class, and for a native or bound function. */
export function parseFunction(fn: object): ParsedFunction | undefined {
  const parsed = parse(fn);
  return parsed?.node.type === 'ClassExpression' ? undefined : (parsed as ParsedFunction | undefined);
}

/** Parses a class's source. Returns undefined for any other function. */
export function parseClassSource(fn: object): Parsed<ClassExpression> | undefined {
  const parsed = parse(fn);
  return parsed?.node.type === 'ClassExpression' ? (parsed as Parsed<ClassExpression>) : undefined;
}

function parse(fn: object): Parsed<Syntax['node']> | undefined {
  const source = sourceOf(fn as DeviceFunction);
  if (source.length > MAX_SOURCE_LENGTH) throw tooBig(fn, `has over ${MAX_SOURCE_LENGTH} characters of source`);
  let syntax = cache.get(source);
  if (!syntax) {
    try {
      syntax = asExpression(source) ?? asMethod(source);
    } catch (error) {
      throw isStackOverflow(error) ? tooBig(fn, 'is nested too deeply to read') : error;
    }
    if (!syntax) return undefined;
    cache.set(source, syntax);
  }
  return { fn: fn as DeviceFunction, text: syntax.text, node: syntax.node };
}

function asExpression(source: string): Syntax | undefined {
  // As a default value inside a function, where an arrow may use `new.target`.
  const text = `function(_=${source}){}`;
  const wrapper = tryParse(text);
  const parameter = wrapper?.type === 'FunctionExpression' ? wrapper.params[0] : undefined;
  const node = parameter?.type === 'AssignmentPattern' ? parameter.right : undefined;
  const isFunction = node?.type === 'FunctionExpression' || node?.type === 'ArrowFunctionExpression';
  return isFunction || node?.type === 'ClassExpression' ? { text, node } : undefined;
}

function asMethod(source: string): Syntax | undefined {
  // Only an object can hold a sloppy method, and only a class a private one.
  for (const text of [`{${source}}`, `class{${source}}`]) {
    const wrapper = tryParse(text);
    const body = wrapper?.type === 'ClassExpression' ? wrapper.body.body : [];
    const [member] = wrapper?.type === 'ObjectExpression' ? wrapper.properties : body;
    if (member && 'value' in member && member.value?.type === 'FunctionExpression') return { text, node: member.value };
  }
  return undefined;
}

function tryParse(text: string): ReturnType<typeof parseExpressionAt> | undefined {
  try {
    return parseExpressionAt(text, 0, OPTIONS);
  } catch (error) {
    if (error instanceof SyntaxError && !isStackOverflow(error)) return undefined;
    throw error;
  }
}

/** Acorn reports most overflows as a syntax error of its own. */
const isStackOverflow = (error: unknown): boolean =>
  /^Not enough stack|stack (size|overflow)/i.test((error as Error).message);

const tooBig = (fn: object, problem: string): GpuActorsError =>
  limitExceeded(`${describe(fn)} ${problem}. Split it into smaller functions.`);
