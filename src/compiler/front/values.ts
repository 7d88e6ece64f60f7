// The values that the front end computes with. These types refer to each other, so they share one file.

import type * as acorn from 'acorn';
import type { Problem } from '../../base/run-failure.js';
import {
  isAtom,
  typeName,
  type CollectionShape,
  type KeyShape,
  type Shape,
  type StringShape,
} from '../../schema/shape.js';
import { storageOf } from '../../schema/storage.js';
import type { Operation } from '../backing.js';
import type { Region } from '../ir/builder.js';
import { constant, type Access, type Scalar, type Variable } from '../ir/typed.js';
import type { ParsedFunction } from '../source/parse.js';
import type { Mode, Refusal } from './mode.js';
import type { Declaration } from './scope.js';

/**
 * What an expression evaluates to while compiling. Only scalars exist at run time: objects dissolve into variables,
 * calls are inlined, and places become addresses.
 */
export type Value = Scalar | Text | Template | Host | LocalObject | Place | Closure | Native | Choice;
/** A value of one form, such as a number or one particular object. */
export type Definite = Exclude<Value, Choice>;

/** A string that is known only at run time, as the words that it would have in memory. A packed key is one too. */
export interface Text {
  readonly is: 'text';
  readonly shape: StringShape | KeyShape;
  readonly words: readonly Scalar[];
}

/** A string that is joined from run-time values. It can be kept, passed, thrown and logged, but not looked at. */
export interface Template {
  readonly is: 'template';
  readonly parts: readonly Cell[];
  /** Set if it is one number's `toFixed`. */
  readonly digits: number | undefined;
  readonly mayBeEmpty: boolean;
  readonly createdAt: number;
  /** Reports the compile error for any other use. */
  readonly refuse: () => never;
}

/** A captured object or function, a fixed string, `undefined` or `null`. */
export interface Host {
  readonly is: 'host';
  readonly value: unknown;
  /** Why it is `undefined`, for error messages. */
  readonly cause?: string;
  /** What to do about that, if a use of it is a compile error. */
  readonly remedy?: string;
  /** The look-up that missed, for a failure that follows while its region is open, and so its values are still at hand. */
  readonly miss?: { readonly region: Region; readonly problemOf: ProblemOf; readonly shown: readonly Shown[] };
}

/** A function of `schema/problems.ts`. */
export type ProblemOf = (...values: never[]) => Problem;

/** An argument of a `ProblemOf`: a number, a bigint or a text from the device, or else a value of the host. */
export type Shown = Scalar | Text | Host;

/** An object or array literal, or a struct that is held in registers. An array's fields are named by index. */
export interface LocalObject {
  readonly is: 'object';
  readonly fields: Map<string, Cell>;
  readonly isArray: boolean;
  readonly createdAt: number;
  readonly region: Region;
  /** Set on a struct in registers, whose fields keep their types. */
  readonly shape?: Shape;
  /** Set on an error, as in "RangeError". */
  readonly errorName?: string;
  /** Set on an error of the user's own class. A `cause` that it was given is not kept. */
  errorClass?: { readonly type: object; readonly hasCause: boolean };
  /** Set if it is read-only, to the error that a write gives. */
  frozen?: Refusal;
  /** The tick at which a field was last assigned. */
  changedAt?: number;
  /** Set if it is frozen or has copies. Once it is stored in a place, any write to that place is then refused. */
  untraceable?: boolean;
  /** Set on a reference to a struct in registers. */
  readonly holder?: Holder;
  /** Set on an instance of a class, to the descriptors of its prototype's properties. */
  readonly members?: object;
  /** Set on an array whose elements are in memory. It has no fields. */
  readonly memory?: ArrayMemory;
  /** Set on a plain array, to the user's code that made it. */
  readonly origin?: Position;
  /** Set on what `keys()`, `values()` and `entries()` give. */
  readonly iterator?: { readonly iteration: Iteration; used: boolean };
  /** Set on a list, a map or a set. A list has `memory` too. */
  readonly collection?: Collection;
  /** Notes a use of that collection through this value, which an assignment to its field would outdate. */
  readonly noteUse?: () => void;
  /** Set on an array that has some of a list's elements, each once, for as long as it is not changed. */
  selectedFrom?: Collection;
  /** Set on `new Map()` or `new Set()`, which can only be assigned to a field of the state. */
  readonly newCollection?: { readonly kind: 'map' | 'set'; readonly source: Value; isAssigned: boolean };
  /** Set on a struct among a message's arguments. */
  readonly isArgument?: boolean;
}

/** The entries of a list, a map or a set. */
export interface Collection {
  readonly shape: CollectionShape;
  /** The place of an entry, as a struct that is relative to wherever the entry is. */
  readonly entry: Place;
  /** Compiles an operation of its `Backing`. */
  readonly call: (operation: Operation, ...args: Value[]) => Value;
  /** Left out if it cannot change. */
  readonly edits?: CollectionEdits;
}

/** The changes to a collection that references have to know of. They are here since they depend on most of their callers. */
export interface CollectionEdits {
  /** Called before any change. */
  readonly listeners: (() => void)[];
  /** Assigns the value of an entry. */
  write(position: Scalar, value: Value): void;
  /** Comes before an entry goes, or none if the position is negative. `relocate` gives each other's new position. */
  vacate(position: Scalar, relocate?: (position: Scalar) => Scalar): void;
  /** Comes before entries go or move in a way that no reference can follow. */
  forgetReferences(): void;
  /** Compiles an assignment to the collection's field. */
  replace(source: Value): void;
}

/** The length and the elements of a plain array in memory. Indices are already checked. */
export interface ArrayMemory {
  readonly capacity: number;
  /** Whether the program may change its length. */
  readonly resizable: boolean;
  readonly length: () => Scalar;
  readonly resize: (length: Scalar) => void;
  readonly read: (index: Scalar) => Value;
  readonly write: (index: Scalar, value: Value) => void;
  readonly append: (value: Value) => void;
}

/** The values that a loop or a spread goes through. */
export interface Iteration {
  readonly length: () => Scalar;
  readonly at: (index: Scalar) => Value;
  /** Set if the values can only be read in order. It moves on to the one at an index, and gives whether there is one. */
  readonly advance?: (index: Scalar) => Scalar;
  /** Whether the length can change on the way. */
  readonly resizable: boolean;
  /** The most values that it is expected to have, if that is known. */
  readonly capacity?: number;
}

/** The addresses of a type's leaves, as a tree with a level for each struct. Arrays add no level. */
export type Leaves = Pick<Access, 'space' | 'displacement' | 'array' | 'hidesBits'> | ReadonlyMap<string, Leaves>;

/** A value in memory. Each leaf's part of it starts at `displacement + offset + index × the leaf's width`. */
export interface Place {
  readonly is: 'place';
  readonly shape: Shape;
  readonly leaves: Leaves;
  readonly offset: Scalar;
  /** Its position among all the values of its shape in the arrays around it. */
  readonly index: Scalar;
  /** The last of the indices that lead to it, with `undefined` for any that is not a constant. */
  readonly knownIndices?: readonly (number | undefined)[];
  /** The length, if it is an array. */
  readonly length: Scalar;
  readonly createdAt: number;
  readonly frozen?: Refusal;
  /** For a local array, whether JavaScript has a plain one, whose methods differ from a typed array's. */
  readonly plain?: boolean;
  /** Set on a plain local array, to the user's code that made it. */
  readonly origin?: Position;
  /** For a local typed array whose length is known only at run time, the room to give a copy of it. */
  readonly capacity?: number;
  /** In a captured table, the array methods that some row has its own version of. */
  readonly redefined?: ReadonlySet<string>;
  /** Set on an array with an element for each lane. Its leaves are those of the running lane's element. */
  readonly perLane?: boolean;
  /** Set on a reference that the user's code has taken. Every access must first `follow` it to its target. */
  readonly holder?: Holder;
  /** Set on the old value of a struct or an array that has been assigned, and on its parts. */
  readonly saved?: boolean;
  /** Set if the address is read from a cell at run time: all the places that it may be. */
  readonly heldFor?: Set<Place>;
  /** Set on part of a collection's entry, which can move. `offset` is then from the start of the entry. */
  readonly within?: { readonly collection: Collection; readonly position: Scalar };
  /** Set on such a part while it is being assigned, when its address is settled and it has no `within`. */
  readonly isInEntry?: boolean;
  /** Set on the result of `nowhere()`. */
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
  readonly createdAt: number;
}

/** A function that the compiler itself implements. */
export interface Native {
  readonly is: 'native';
  readonly call: (args: Value[], self?: Value) => Value;
  /** Set if it can also take a spread that has to be looped over, as its last arguments. */
  readonly callSpreading?: (args: Value[], rest: Iteration, self: Value) => Value;
}

/** One of several values of different forms. `selector` says which, at run time. */
interface Choice {
  readonly is: 'choice';
  readonly selector: Scalar;
  readonly options: readonly Definite[];
}

/** Storage for a value that can change: a reassigned variable, a field, or the outcome of a branch. */
export interface Cell {
  /** How many times the program assigns it. */
  readonly writes: number;
  /** What it was given, if it has been written just once. */
  readonly onlyValue: Value | undefined;
  read(): Value;
  /** Its value, with each reference replaced by its target. */
  readTargets(): Value;
  write(value: Value): void;
  /** Points the reference that it holds at the saved copy of its target. */
  redirect(copy: Place): void;
}

/** A declared name in one run of its scope. It has neither a value nor a cell until its declaration has run. */
export interface Binding {
  readonly declaration: Declaration;
  /** For a name that is never reassigned. With a cell too, the value holds only while its region is open. */
  value?: Value;
  region?: Region;
  cell?: Cell;
  /** Set if a jump can skip the declaration. It is false on those paths. */
  wasDeclared?: Variable;
}

export interface Scope {
  readonly bindings: Map<string, Binding>;
  readonly parent: Scope | undefined;
  readonly createdAt: number;
}

/** A syntax node, as reached through one chain of calls. It identifies the same code in each pass over a kernel. */
export interface Position {
  readonly next: Map<object, Position>;
  /** The assignments that a reference taken here is used after, as earlier passes have found. */
  readonly outlives: Set<Position>;
  /** Why an array that is made here has to be in memory, if an earlier pass has found that it does. */
  needs?: 'indexing' | 'resizing';
}

/** The owner of a reference: the value of one expression, or a variable or field over its whole life. */
export interface Holder {
  readonly createdAt: number;
  readonly position: Position;
  /** All that it may refer to, starting with what it was first given. */
  readonly targets: Target[];
  /** Set if the reference may have to be moved to a saved copy. The cell has its current target. */
  readonly cell: Cell | undefined;
  /** The local memory that it owns for such copies, by assignment and then by type. */
  readonly copies: Map<Position, Map<string, Place>>;
  /** How many times the program gives it a value. */
  writes: number;
  /** The tick of its last use, or Infinity if a loop can come back to one. */
  usedUntil: number;
}

/** A struct or an array of a declared type: in memory, or a struct in registers. It is what a reference refers to. */
export type Target = Place | (LocalObject & { readonly shape: Shape });

export const UNDEFINED: Host = { is: 'host', value: undefined };

/** `undefined`, with the reason to give if it is then used. */
export const missing = (cause: string, remedy?: string): Host => ({ ...UNDEFINED, cause, remedy });

export function fromHost(value: unknown): Scalar | Host {
  const type = typeof value;
  if (type === 'number' || type === 'bigint' || type === 'boolean') return constant(value as number | bigint | boolean);
  return { is: 'host', value };
}

export const native = (call: Native['call']): Native => ({ is: 'native', call });

export const isScalar = (value: Value): value is Scalar => value.is === 'temp' || value.is === 'constant';
export const isNullish = (value: Value): boolean => value.is === 'host' && value.value == null;
export const formsOf = (value: Value): readonly Definite[] => (value.is === 'choice' ? value.options : [value]);
export const isUndefined = (value: Value): boolean => value.is === 'host' && value.value === undefined;

/** What JavaScript's `typeof` gives. Whatever asks that of a template would go on to look at it, and so is refused. */
export function typeOf(value: Definite): string {
  if (isScalar(value)) return value.kind;
  if (value.is === 'template') return value.refuse();
  if (value.is === 'text') return 'string';
  if (value.is === 'host') return typeof value.value;
  return value.is === 'closure' || value.is === 'native' ? 'function' : 'object';
}

/** A noun phrase for error messages. */
export function describeValue(value: Value): string {
  if (value.is === 'choice') return 'a value chosen at run time';
  if (value.is === 'place' || value.is === 'text') return typeName(value.shape);
  if (value.is === 'object' && value.collection) return typeName(value.collection.shape);
  if (value.is === 'host' && value.value == null)
    return value.cause ? `undefined (${value.cause})` : String(value.value);
  if (value.is === 'object' ? value.isArray : value.is === 'host' && Array.isArray(value.value)) return 'an array';
  const type = typeOf(value);
  return type === 'object' ? 'an object' : `a ${type}`;
}

export const isTarget = (value: Definite): value is Target =>
  (value.is === 'place' || value.is === 'object') && value.shape !== undefined && !isAtom(value.shape);

export const holderOf = (value: Definite): Holder | undefined => ('holder' in value ? value.holder : undefined);

/** An array's length, or undefined for any other value. */
export function lengthOf(value: Definite): Scalar | undefined {
  if (value.is === 'place') return value.shape.kind === 'array' ? value.length : undefined;
  if (value.is === 'object') return value.isArray ? (value.memory?.length() ?? constant(value.fields.size)) : undefined;
  if (value.is !== 'host' || !(Array.isArray(value.value) || storageOf(value.value))) return undefined;
  return constant((value.value as unknown[]).length);
}

/** The most elements that an array has room for, if that is known. */
export function capacityOf(value: Definite): number | undefined {
  if (value.is === 'object' && value.memory) return value.memory.capacity;
  const length = lengthOf(value);
  return length?.is === 'constant' ? Number(length.value) : value.is === 'place' ? value.capacity : undefined;
}

export const collectionOf = (value: Value): Collection | undefined =>
  value.is === 'object' ? value.collection : undefined;

export const isResizable = (value: Definite): boolean => value.is === 'object' && value.memory?.resizable === true;

/** The names of an object's fields, or undefined if it is not a plain object or a struct. */
export function ownKeys(value: Definite): string[] | undefined {
  if (lengthOf(value) || isUnfilled(value)) return undefined;
  if (value.is === 'object') return [...value.fields.keys()].filter((name) => !value.errorName || name !== 'message');
  if (value.is === 'place') return value.shape.kind === 'struct' ? Object.keys(value.shape.fields) : undefined;
  return value.is === 'host' && typeof value.value === 'object' && value.value ? Object.keys(value.value) : undefined;
}

/** `new Array(n)` is all holes, so the one thing to do with it is `fill`, whose value decides what it holds. */
export class Unfilled {
  readonly length: () => Scalar;
  readonly createdAt: number;
  /** From then on the array is what `fill` gave, and this no longer stands for it. */
  filled = false;

  constructor(length: () => Scalar, createdAt: number) {
    this.length = length;
    this.createdAt = createdAt;
  }
}

export const isUnfilled = (value: Definite): value is Host & { value: Unfilled } =>
  value.is === 'host' && value.value instanceof Unfilled;
