import type { Storage } from '../../schema/storage.js';
import type { AtomicOp, Query, Space, Visibility } from './machine.js';

/**
 * The front end's output: structured control flow over JavaScript's own numbers, bigints and booleans. Objects and
 * functions are gone, and no value has a width yet. It is plain data.
 */
export interface TypedKernel {
  readonly parameters: readonly (Storage | 'pointer')[];
  readonly groupSize: number;
  readonly runsAlone?: boolean;
  readonly sharedBytes: number;
  readonly localBytes: number;
  /** The arrays that last between phases lie within this many bytes from the start of the `local` space. */
  readonly laneStateBytes: number;
  readonly constants: Uint8Array;
  readonly functions: readonly TypedFunction[];
  readonly body: Statement[];
  /** Every id and label in the kernel and its functions is below this. */
  readonly idCount: number;
}

export interface TypedFunction {
  readonly parameters: readonly Temp[];
  readonly body: Statement[];
}

export type Kind = 'number' | 'bigint' | 'boolean';
export type Primitive = number | bigint | boolean;

/** A value that is assigned once. */
export interface Temp {
  readonly is: 'temp';
  readonly kind: Kind;
  readonly id: number;
}
export interface Constant {
  readonly is: 'constant';
  readonly kind: Kind;
  readonly value: Primitive;
}
export type Scalar = Temp | Constant;

/** A value that can be assigned many times. It is declared outside a loop if `createdAt` is below the loop's label. */
export interface Variable {
  readonly kind: Kind;
  readonly id: number;
  readonly createdAt: number;
}

/**
 * On numbers and bigints. A bigint is never divided by zero or shifted by a negative count. `rem` takes a number only
 * if it is a safe integer, and no divisor of zero.
 */
type Arithmetic = 'add' | 'sub' | 'mul' | 'div' | 'rem' | 'shl' | 'shr';
/** Only `eq` takes booleans too. */
export type Comparison = 'eq' | 'lt' | 'le';
/** On any kind, except that `not` takes a boolean. */
type Logic = 'and' | 'or' | 'xor' | 'not';
export type Rounding = (typeof ROUNDINGS)[number];
export const ROUNDINGS = ['floor', 'ceil', 'trunc'] as const;
/** `toBigint` takes an integer within 64 bits. */
type OnNumbers = Rounding | 'neg' | 'abs' | 'sqrt' | 'fround' | 'min' | 'max' | 'isInteger' | 'toBigint';
type OnBitsOfNumbers = 'ushr' | 'imul' | 'clz' | 'popcount' | 'highWord' | 'lowWord' | 'fromWords';
/**
 * - `asIntN` and `asUintN` take the value, then a constant width.
 * - `oversized` stands for a constant past 64 bits, of which it takes the low 64.
 * - `fits` is whether the operation that made a bigint stayed within 64 bits, or nothing needs more than its low 64.
 */
type OnBigints = 'toNumber' | 'asIntN' | 'asUintN' | 'oversized' | 'fits';
/**
 * - `assume` takes a value and two constants, and gives the value as an integer that is known to lie between them.
 * - `canStillFail` has no operands, and is whether the enclosing attempt can fail from here on.
 */
type ForAnalysis = 'assume' | 'canStillFail';
/**
 * Each takes a number or a bigint, and a constant below `SCALAR_WORDS`, and gives that word of it as it is recorded for
 * the host. `rawWord` takes the value as other uses have left it, and only `exactWord` needs it exactly.
 */
type Recording = 'rawWord' | 'exactWord';

export type Op =
  Arithmetic | Comparison | Logic | OnNumbers | OnBitsOfNumbers | OnBigints | ForAnalysis | Recording | Query;

/** Identifies one array in the `local` space, so that it can be given registers instead. */
interface LaneArray {
  /** When it was created, as for a `Variable`. No two arrays have the same. */
  readonly createdAt: number;
  /** Whether it keeps its contents from one phase to the next. */
  readonly persistent: boolean;
}

/** A load, a store or an atomic update at `offset + displacement` in a space. */
export interface Access {
  readonly space: Space;
  /** Set on every access to such an array. */
  readonly array?: LaneArray;
  /** Set if the memory is only read as the type that it was written as. A NaN stored there needs no canonical bits. */
  readonly hidesBits?: boolean;
  readonly offset: Scalar;
  readonly displacement: number;
  readonly storage: Storage;
  readonly visibility: Visibility;
}

export interface OpStatement {
  readonly kind: 'op';
  readonly op: Op;
  readonly out: Temp;
  readonly args: readonly Scalar[];
  /** May be computed in f32 when its data is f32. */
  readonly fast?: boolean;
  /** Wraps at 32 bits when its operands are 32-bit integers. */
  readonly wraps?: boolean;
}

export type Statement =
  | OpStatement
  | { readonly kind: 'parameter'; readonly out: Temp; readonly index: number; readonly storage: Storage }
  | { readonly kind: 'call'; readonly out: Temp; readonly callee: number; readonly args: readonly Scalar[] }
  | { readonly kind: 'result'; readonly value: Scalar }
  | { readonly kind: 'get'; readonly out: Temp; readonly variable: Variable }
  | { readonly kind: 'set'; readonly variable: Variable; readonly value: Scalar }
  | { readonly kind: 'load'; readonly out: Temp; readonly access: Access }
  // The value fits the storage.
  | { readonly kind: 'store'; readonly access: Access; readonly value: Scalar }
  | {
      readonly kind: 'atomic';
      /** Floats have `add`, `min` and `max`, and integers all but the last two. */
      readonly op: AtomicOp | 'min' | 'max';
      readonly callsHost?: boolean;
      readonly out: Temp;
      readonly access: Access;
      readonly args: readonly Scalar[];
    }
  | { readonly kind: 'if'; readonly condition: Scalar; readonly then: Statement[]; readonly else: Statement[] }
  | {
      readonly kind: 'block' | 'loop';
      readonly label: number;
      readonly body: Statement[];
      readonly attempt?: boolean;
      /** Set on the block of an attempt's `recording`. */
      readonly onlyFailuresLeave?: boolean;
    }
  | { readonly kind: 'jump'; readonly label: number }
  | { readonly kind: 'phase'; readonly createdAt: number; readonly body: Statement[] }
  | { readonly kind: 'barrier' }
  // A `Note` for the front end's analysis of references. None is left in the kernel that it returns.
  | { readonly kind: 'note'; readonly note: unknown }
  // `insertChecks` replaces the next three. An attempt ends early, with `failure` set, when a check in it fails.
  | {
      readonly kind: 'attempt';
      readonly label: number;
      readonly failure: Variable;
      readonly steps: Variable;
      readonly budget: number;
      /** A check that records values sets these words, and leaves this block, after which they are reported. */
      readonly recording?: { readonly label: number; readonly words: readonly Variable[] };
      readonly body: Statement[];
    }
  | {
      readonly kind: 'check';
      readonly condition: Scalar;
      readonly failure: number | Scalar;
      readonly records?: RecordedOperands;
    }
  // One iteration of a loop that counts against the budget.
  | { readonly kind: 'step'; readonly failure: number };

/** What a check records if it fails: numbers and bigints, and then words that are ready. */
export interface RecordedOperands {
  readonly scalars: readonly Scalar[];
  readonly words: readonly Scalar[];
}

/** The compiler's cache is keyed by a kernel's JSON, which has no bigints and loses -0, NaN and the infinities. */
export function constant(value: Primitive): Constant {
  const kind = typeof value as Kind;
  const fitsJson = kind === 'boolean' || (Number.isFinite(value) && !Object.is(value, -0));
  return fitsJson ? { is: 'constant', kind, value } : ({ is: 'constant', kind, value, toJSON } as Constant);
}

function toJSON(this: Constant): string {
  return `${this.kind} ${Object.is(this.value, -0) ? '-0' : this.value}`;
}

export const ZERO: Readonly<Record<Kind, Constant>> = {
  number: constant(0),
  bigint: constant(0n),
  boolean: constant(false),
};

export const MIN_BIGINT = -(2n ** 63n);
export const MAX_BIGINT = 2n ** 64n - 1n;

const NONE: readonly never[] = [];

/** The lists of statements that are nested directly in one. */
export function bodiesOf(statement: Statement): readonly Statement[][] {
  const { kind } = statement;
  if (kind === 'if') return [statement.then, statement.else];
  return kind === 'block' || kind === 'loop' || kind === 'phase' || kind === 'attempt' ? [statement.body] : NONE;
}

/** A copy of a statement with other nested statements. One that has none comes back as it is. */
export function mapBodies(statement: Statement, map: (body: readonly Statement[]) => Statement[]): Statement {
  if (statement.kind === 'if') return { ...statement, then: map(statement.then), else: map(statement.else) };
  return 'body' in statement ? { ...statement, body: map(statement.body) } : statement;
}

/** Visits every statement in program order. */
export function walk(body: readonly Statement[], visit: (statement: Statement) => void): void {
  for (const statement of body) {
    visit(statement);
    for (const inner of bodiesOf(statement)) walk(inner, visit);
  }
}

/** The values that a statement reads, in a fixed order. */
export function operandsOf(statement: Statement): readonly Scalar[] {
  switch (statement.kind) {
    case 'op':
    case 'call':
      return statement.args;
    case 'set':
    case 'result':
      return [statement.value];
    case 'load':
      return [statement.access.offset];
    case 'store':
      return [statement.access.offset, statement.value];
    case 'atomic':
      return [statement.access.offset, ...statement.args];
    case 'if':
      return [statement.condition];
    case 'check':
      return [statement.condition, ...(statement.records?.scalars ?? NONE), ...(statement.records?.words ?? NONE)];
    default:
      return NONE;
  }
}

/** Whether a kernel may use a scalar parameter. Keeping it in a variable that is never read is no use. */
export function usesParameter({ body }: TypedKernel, index: number): boolean {
  const [holders, read] = [new Set<Variable>(), new Set<Variable>()];
  let [value, isOperand]: [Scalar | undefined, boolean] = [undefined, false];
  walk(body, (statement) => {
    if (statement.kind === 'parameter' && statement.index === index) value = statement.out;
    else if (statement.kind === 'get') read.add(statement.variable);
    else if (statement.kind !== 'set') isOperand ||= operandsOf(statement).includes(value!);
    else if (statement.value === value) holders.add(statement.variable);
  });
  return isOperand || [...holders].some((variable) => read.has(variable));
}
