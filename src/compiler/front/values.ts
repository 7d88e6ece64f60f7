import type * as acorn from 'acorn';
import { typeName, type Shape, type TextShape } from '../../schema/shape.js';
import type { Region } from '../ir/builder.js';
import { constant, type Access, type Scalar } from '../ir/typed.js';
import type { ParsedFunction } from '../source/parse.js';
import type { Cell } from './cell.js';
import type { Context, Mode } from './context.js';
import type { Holder } from './references/notes.js';
import type { Scope } from './scope.js';

/**
 * What an expression evaluates to while compiling. Only scalars exist at run time: objects dissolve into variables,
 * calls are inlined, and places become addresses.
 */
export type Value = Scalar | Text | Host | LocalObject | Place | Closure | Native | Choice;
export type Definite = Exclude<Value, Choice>;

/** A string from run time. Its words are as many as its type has, and hold what they would in memory. */
export interface Text {
  readonly is: 'text';
  readonly shape: TextShape;
  readonly words: readonly Scalar[];
}

/** A captured object or function, a fixed string, `undefined` or `null`. */
export interface Host {
  readonly is: 'host';
  readonly value: unknown;
  /** Why it is `undefined`, for error messages. */
  readonly cause?: string;
}

/** An object or array literal, or a struct that is held in registers. An array's fields are named by index. */
export interface LocalObject {
  readonly is: 'object';
  readonly fields: Map<string, Cell>;
  readonly isArray: boolean;
  readonly born: number;
  readonly region: Region;
  /** Set on a struct in registers, whose fields keep their types. */
  readonly shape?: Shape;
  /** Set on an error, as in "RangeError". */
  readonly errorName?: string;
  /** Why it cannot be changed, if it cannot. */
  frozen?: Refusal;
  changedAt?: number;
  /** Set once a change through a place that it is stored in could never be harmless: it is frozen, or has copies. */
  untraceable?: boolean;
  /** Set on a reference to a struct in registers. */
  readonly holder?: Holder;
}

export interface Refusal {
  readonly problem: string;
  readonly remedy: string;
}

/** Where the scalars of a type lie: a tree that follows its structs, and that its arrays leave as it is. */
export type Leaves = Pick<Access, 'space' | 'displacement' | 'array' | 'hidesBits'> | ReadonlyMap<string, Leaves>;

/** A value in memory. Each leaf's part of it starts at `displacement + offset + index × the leaf's width`. */
export interface Place {
  readonly is: 'place';
  readonly shape: Shape;
  readonly leaves: Leaves;
  readonly offset: Scalar;
  /** Its position among all the values of its shape in the arrays around it. */
  readonly index: Scalar;
  /** The innermost of the indices that lead to it, with nothing for one that is not a constant. */
  readonly knownIndices?: readonly (number | undefined)[];
  /** For an array. */
  readonly length: Scalar;
  readonly born: number;
  readonly frozen?: Refusal;
  /** Set where JavaScript has a plain array, whose methods differ from a typed array's. */
  readonly plain?: boolean;
  /** In a captured table, the array methods that some row has its own version of. */
  readonly redefined?: ReadonlySet<string>;
  /** Set on an array with an element for each lane. Its leaves are those of the running lane's element. */
  readonly perLane?: boolean;
  /** Set on a reference that the user's code has taken. It has to be followed before memory is reached through it. */
  readonly holder?: Holder;
  /** Set on the old value of a struct or an array that has been assigned, and on its parts. */
  readonly saved?: boolean;
  /** Where a cell's variables hold its whole address: all the places that they may hold it for. */
  readonly heldFor?: Set<Place>;
  /** Set where stores are dropped. */
  readonly dropsStores?: boolean;
  /** Called with the byte offset of each scalar that is about to be stored. */
  readonly beforeWrite?: Value;
}

export interface Closure {
  readonly is: 'closure';
  readonly node: acorn.Function;
  readonly scope: Scope | undefined;
  readonly source: ParsedFunction;
  readonly mode: Mode;
  readonly born: number;
}

/** A function that the compiler itself implements. */
export interface Native {
  readonly is: 'native';
  readonly call: Builtin;
}
export type Builtin = (context: Context, args: Value[], self?: Value) => Value;

/** One of several values of different forms. `selector` says which, at run time. */
export interface Choice {
  readonly is: 'choice';
  readonly selector: Scalar;
  readonly options: readonly Definite[];
}

export const UNDEFINED: Host = { is: 'host', value: undefined };

export const missing = (cause: string): Host => ({ ...UNDEFINED, cause });

export function fromHost(value: unknown): Scalar | Host {
  const type = typeof value;
  if (type === 'number' || type === 'bigint' || type === 'boolean') return constant(value as number | bigint | boolean);
  return { is: 'host', value };
}

export const native = (call: Builtin): Native => ({ is: 'native', call });

export const isScalar = (value: Value): value is Scalar => value.is === 'temp' || value.is === 'constant';
export const isNullish = (value: Value): boolean => value.is === 'host' && value.value == null;
export const formsOf = (value: Value): readonly Definite[] => (value.is === 'choice' ? value.options : [value]);
export const isUndefined = (value: Value): boolean => value.is === 'host' && value.value === undefined;

/** What JavaScript's `typeof` gives. */
export function typeOf(value: Definite): string {
  if (isScalar(value)) return value.kind;
  if (value.is === 'text') return 'string';
  if (value.is === 'host') return typeof value.value;
  return value.is === 'closure' || value.is === 'native' ? 'function' : 'object';
}

/** A noun phrase for error messages. */
export function describeValue(value: Value): string {
  if (value.is === 'choice') return 'a value chosen at run time';
  if (value.is === 'place' || value.is === 'text') return typeName(value.shape);
  if (value.is === 'host' && value.value == null)
    return value.cause ? `undefined (${value.cause})` : String(value.value);
  if (value.is === 'object' ? value.isArray : value.is === 'host' && Array.isArray(value.value)) return 'an array';
  const type = typeOf(value);
  return type === 'object' ? 'an object' : `a ${type}`;
}
