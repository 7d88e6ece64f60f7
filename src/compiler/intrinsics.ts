// Functions that the library's own device code may use beyond the kernel language. The compiler recognises each by
// identity, and `front/builtins/intrinsics.ts` implements it.

import { shareFunctions } from '../base/copies.js';
import type { DeviceFunction } from '../schema/actor.js';
import type { Shape, StructShape } from '../schema/shape.js';
import type { View } from '../schema/value-types.js';
import type { Backing, TemporaryHeap } from './backing.js';
import type { Failure, FailureSite } from './front/failure.js';
import type { Mode, Refusal } from './front/mode.js';
import type { LineFormat } from './line-format.js';

/** The group of lanes that a kernel's body is given. Outside `each`, all its lanes must see the same values. */
export interface Group {
  /** Its position among the `count` groups of the launch. */
  readonly index: number;
  readonly count: number;
  /** Runs one phase: every lane runs the function, and then all wait for each other. */
  each(phase: (lane: number) => void): void;
  /** Memory that the group's lanes share. Its contents start unknown. */
  shared<V = number>(element: unknown, length: number): View<V>;
  /** A value for each lane, which only that lane can reach and which lasts between phases. It starts unknown. */
  perLane<V = number>(type: unknown): View<V>;
}

/** A user's function, which is compiled under its own rules when the library's code calls it. */
export class UserCode {
  readonly fn: DeviceFunction;
  readonly mode: Mode;

  constructor(fn: DeviceFunction, mode: Mode) {
    this.fn = fn;
    this.mode = mode;
  }
}

/** How many loop iterations an attempt may run, and the name to put in the error. It must be a captured value. */
export interface Budget {
  readonly steps: number;
  readonly owner: string;
  /** The error's message, if the limit is not a `stepBudget`. */
  readonly message?: string;
}

/** Device code that takes what an attempt has to tell the host. Without one, nothing is kept. */
export interface Reporter {
  /** Keeps the values of a failure that has some, and gives the number that the attempt then fails with. */
  failure?(failure: number, words: readonly number[]): number;
  /** Finds room for a logged line's words, and has them written there. `format` is complete only once that is compiled. */
  line?(format: LineFormat, words: number, write: (room: View<number>) => void): void;
}

const intrinsic = <F>(): F =>
  (() => {
    throw new Error('An intrinsic runs on a device only.');
  }) as F;

/**
 * Runs `body` until it ends or a check in it fails. `failure` is 0, or the failure's place in the kernel's list counted
 * from 1. `steps` counts loop iterations, and `onStep` runs at each. A phase inside an attempt needs its own.
 */
export const attempt =
  intrinsic<
    (budget: Budget, body: () => void, onStep?: () => void, reporter?: Reporter) => { failure: number; steps: number }
  >();

/** Like `attempt`, but a failed check jumps straight to `onFailure`, so the outcome need not be tested afterwards. */
export const attemptOr =
  intrinsic<
    (
      budget: Budget,
      body: () => void,
      onFailure: (failure: number) => void,
      reporter?: Reporter,
    ) => { failure: number; steps: number }
  >();

/** Whether a check can still fail between here and the end of the attempt. It is settled while compiling. */
export const canStillFail = intrinsic<() => boolean>();

/** Calls a handler or a kernel's body. Objects that it stored are no longer shared once it returns. */
export const callUser = intrinsic<(code: UserCode, ...args: unknown[]) => void>();

/** Stores what the user's function returns in `output[index]`, with the checks of the user's rules. */
export const callUserInto =
  intrinsic<(output: View<unknown>, index: number, code: UserCode, ...args: unknown[]) => void>();

/** Sets `array[index]` to zeros, whatever its type. */
export const clear = intrinsic<(array: View<unknown>, index: number) => void>();

/** A packed struct or array that starts at a byte of another array. */
export const recordAt = intrinsic<<T>(memory: View<number>, offset: number, shape: Shape) => T>();

/**
 * Write-only memory for `recordAt` that drops all stores. A value that is stored there is checked as usual, and is not
 * computed any further than its checks need.
 */
export const nowhere = intrinsic<() => View<number>>();

export interface DraftOptions {
  /** Makes any write to the draft a compile error. */
  frozen?: Refusal;
  /** Makes a write to one of its arrays a compile error. */
  frozenArrays?: Refusal;
  /** Called with the byte offset of each array element that is about to be written. */
  beforeWrite?: (offset: number) => void;
}

/** A working copy of a struct: its scalars are in registers, and its arrays and texts are still those of the source. */
export const draftOf = intrinsic<<T>(source: T, options?: DraftOptions) => T>();

/** Copies a draft's scalars to `target`, leaving out those that no code compiled so far assigns. */
export const commit = intrinsic<<T>(target: T, draft: T) => void>();

/** A draft of a state as its contract declares it, with a collection in the place of each header. */
export const withCollections =
  intrinsic<(draft: object, declared: StructShape, backingOf: (name: string) => Backing) => object>();

/** The backing of a flat collection whose entries are at a byte of `memory`. */
export const flatBacking = intrinsic<(shape: Shape, memory: View<number>, offset: number, length: number) => Backing>();

/** Runs `body`, in which temporary arrays of unknown length are on the heap, if there is one. */
export const withHeap = intrinsic<(heap: TemporaryHeap | undefined, body: () => void) => void>();

/** Builds an object with a field for each of the names, which must be a captured array. */
export const objectOf = intrinsic<(names: readonly string[], make: (name: string) => unknown) => object>();

/** The names of an object's own fields, as a captured array. Anything else has none. */
export const fieldNamesOf = intrinsic<(object: object) => readonly string[]>();

/** Sets every field of a draft to zeros, and its arrays in place. */
export const clearDraft = intrinsic<(draft: object) => void>();

/** Sets `array[index]` to a value of any type, which is known to fit. */
export const copyInto = intrinsic<(array: View<unknown>, index: number, value: unknown) => void>();

/** Sets a field of a draft to a copy of a value of any type, which is known to fit. */
export const copyToDraft = intrinsic<(draft: object, name: string, value: unknown) => void>();

/** Like `copyInto`, but checked as the user's code that made the call is, and failing at that line. */
export const storeAsCaller = intrinsic<(array: View<unknown>, index: number, value: unknown) => void>();

/** Returns the same array, marked so that a write to it is a compile error. */
export const readOnly = intrinsic<<T>(array: T, why: Refusal) => T>();

/** Ends the current attempt, with a constant or another attempt's as its `failure`. */
export const giveUp = intrinsic<(failure: number) => never>();

/**
 * Runs `body`, and gives up wherever it has a compile error. It is for code that is also compiled in full: once some of
 * its paths are cut short, a value may be only `undefined` on the rest, and using that would be refused.
 */
export const givingUpAtErrors = intrinsic<(failure: number, body: () => void) => void>();

/** Ends the current attempt with a failure, which must be a captured value. */
export const fail = intrinsic<(failure: Failure) => never>();

/** The failures that the kernel has been given so far. A failure's number is its place here, counted from 1. */
export const failuresSoFar = intrinsic<() => readonly FailureSite[]>();

/** Gives back an argument from the user's code, which fails at that line unless it is a number other than NaN. */
export const requireNumber = intrinsic<(value: number) => number>();

/** A frozen copy of an object, with one more field, whose value `get` gives each time that it is read. */
export const withGetter =
  intrinsic<<T, V>(object: T, name: string, get: () => V, why: Refusal) => T & Record<string, V>>();

/** Compiles `use` once for each thing that a value can be, such as each of several captured objects. */
export const eachForm = intrinsic<<T, R>(value: T, use: (value: T) => R) => R>();

/** Calls a function on the host while compiling. Its arguments have to be known then, and it may throw `Refused`. */
export const compileTime = intrinsic<<A extends unknown[], R>(fn: (...args: A) => R, ...args: A) => R>();

/** Thrown inside `compileTime` to report a compile error at the user's call. */
export class Refused extends Error {
  readonly remedy: string;

  constructor(problem: string, remedy: string) {
    super(problem);
    this.remedy = remedy;
  }
}

/** Compiles `body` once for each whole number below a constant. */
export const unroll = intrinsic<(count: number, body: (index: number) => void) => void>();

/** Runs `body(index)`, with `index` as a constant: it is compiled once for each whole number below `count`. */
export const select = intrinsic<(index: number, count: number, body: (index: number) => void) => void>();

/** Tells the compiler, with no check, that a value is an integer between two constants. */
export const assume = intrinsic<(value: number, min: number, max: number) => number>();

/** `%` for safe integers and a divisor that is not zero. */
export const integerRemainder = intrinsic<(dividend: number, divisor: number) => number>();

/** The words of a text as an array literal, with as many as its type has. */
export { wordsOf } from '../schema/text.js';

/** A key as the user's code sees it, which for a packed one is a string or a frozen object. */
export const declaredKey = intrinsic<(key: number | bigint | string) => unknown>();

/**
 * Calls the `HostFunction` that the kernel was loaded with, and gives its result. That gets the address of `words` and
 * `value`, which like the result is a u32. CPUs only, and such a kernel always runs on the calling thread.
 */
export const callHost = intrinsic<(words: View<number>, value: number) => number>();

export const popcount = intrinsic<(bits: number) => number>();

/** Nanoseconds, wrapping at 2³². GPUs only. */
export const clockNs = intrinsic<() => number>();

type Load = <V>(array: View<V>, index: number) => V;
type Store = <V>(array: View<V>, index: number, value: V) => void;
type Update = <V>(array: View<V>, index: number, value: V) => V;

/**
 * Reads shared memory between phases, without the barrier that follows any other such read. So the next phase must not
 * write that element.
 */
export const loadWithoutBarrier = intrinsic<Load>();

/** Atomics that order nothing else, and so need no fences. */
export const relaxed = {
  load: intrinsic<Load>(),
  store: intrinsic<Store>(),
  add: intrinsic<Update>(),
  or: intrinsic<Update>(),
  compareExchange: intrinsic<<V>(array: View<V>, index: number, expected: V, value: V) => V>(),
};

// The built-in kernels use these, and may be given another copy's device.
shareFunctions({ assume, popcount, ...relaxed });

/** Indivisible accesses to memory that the host uses at the same time. They order nothing else. */
export const host = { load: intrinsic<Load>(), store: intrinsic<Store>() };
