// The forms that one value takes: in device code, on its way to the device, and on its way back.

/** The methods that the program's own `lib` gives arrays. With an older one, its arrays would otherwise not fit. */
type IfKnown<Methods> = Pick<Methods, keyof Methods & keyof unknown[]>;

interface RecentMethods<V> {
  findLast(test: (value: V, index: number) => unknown): V | undefined;
  findLastIndex(test: (value: V, index: number) => unknown): number;
  toSorted(compare?: (a: V, b: V) => number): View<V>;
}

/** What device code can do with any array without changing it. Plain, readonly and typed arrays all fit. */
export interface Sequence<V> extends Iterable<V>, IfKnown<RecentMethods<V>> {
  readonly [index: number]: V;
  readonly length: number;
  at(index: number): V | undefined;
  includes(value: V, fromIndex?: number): boolean;
  indexOf(value: V, fromIndex?: number): number;
  lastIndexOf(value: V, fromIndex?: number): number;
  keys(): Iterable<number>;
  values(): Iterable<V>;
  entries(): Iterable<[number, V]>;
  slice(start?: number, end?: number): View<V>;
  filter(test: (value: V, index: number) => unknown): View<V>;
  // With two signatures, a typed array's `map` fits too, though it can only give its own type.
  map<T>(transform: (value: V, index: number) => T): View<T>;
  map<T>(transform: (value: V, index: number) => T, self: unknown): View<T>;
  forEach(visit: (value: V, index: number) => void): void;
  some(test: (value: V, index: number) => unknown): boolean;
  every(test: (value: V, index: number) => unknown): boolean;
  find(test: (value: V, index: number) => unknown): V | undefined;
  findIndex(test: (value: V, index: number) => unknown): number;
  reduce(step: (total: V, value: V, index: number) => V): V;
  reduce<T>(step: (total: T, value: V, index: number) => T, initial: T): T;
}

/** An array as device code sees it. Plain and typed arrays fit too, so one helper serves all three. */
export interface View<V> extends Sequence<V> {
  [index: number]: V;
  fill(value: V, start?: number, end?: number): View<V>;
  reverse(): View<V>;
  sort(compare?: (a: V, b: V) => number): View<V>;
  copyWithin(target: number, start: number, end?: number): View<V>;
  /** `set(source, offset = 0)` copies an array into this one. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- Plain arrays lack it, and only `any` is both optional and callable.
  set?: any;
}

/** No value has this type, and the type checker's complaint shows why. */
export interface Refused<Why extends string> {
  readonly refused: Why;
}

/** A table, or an array of the state in a `readonly` message. As with `readonly` fields, it still fits a `View`. */
export interface ReadonlyView<V> extends Sequence<V> {
  fill(value: V & Refused<'this array is read-only'>, start?: number, end?: number): View<V>;
  reverse(this: Refused<'this array is read-only'>): View<V>;
  sort(this: Refused<'this array is read-only'>, compare?: (a: V, b: V) => number): View<V>;
  copyWithin(this: Refused<'this array is read-only'>, target: number, start: number, end?: number): View<V>;
  set?(source: Refused<'this array is read-only'>, offset?: number): void;
}

/** A value that device code can only read. */
export type Frozen<V> =
  V extends Map<infer K, infer E>
    ? ReadonlyMap<K, Frozen<E>>
    : V extends Set<infer K>
      ? ReadonlySet<K>
      : V extends (infer E)[]
        ? readonly Frozen<E>[]
        : V extends View<infer E>
          ? ReadonlyView<Frozen<E>>
          : V extends object
            ? { readonly [K in keyof V]: Frozen<V[K]> }
            : V;

/** A value that device code hands over to be copied: a reply, an event, or the arguments of a sent message. */
export type Copied<V> =
  V extends Map<infer K, infer E>
    ? ReadonlyMap<K, Copied<E>>
    : V extends Set<infer K>
      ? ReadonlySet<K>
      : V extends View<infer E>
        ? Sequence<Copied<E>>
        : V extends object
          ? Omissible<{ [K in keyof V]: Copied<V[K]> }>
          : V;

type OptionalNames<V> = { [K in keyof V]: undefined extends V[K] ? K : never }[keyof V];

/** An object whose optional fields may be left out. */
export type Omissible<V> = [OptionalNames<V>] extends [never] ? V : Omit<V, OptionalNames<V>> & Partial<V>;

/** A value that the host passes in. */
export type Input<V> =
  V extends Map<infer K, infer E>
    ? ReadonlyMap<K, Input<E>>
    : V extends Set<infer K>
      ? ReadonlySet<K>
      : V extends View<infer E>
        ? [E] extends [string]
          ? readonly E[]
          : ArrayLike<Input<E>>
        : V extends object
          ? Omissible<{ [K in keyof V]: Input<V[K]> }>
          : V extends undefined
            ? undefined | null
            : V;

/** A value that the host gets back, given its column `C`. Arrays of numbers are typed arrays, and the rest plain. */
export type Output<V, C> = [V] extends [void]
  ? V
  : true extends (
        undefined extends V ? true : V extends unknown[] | Map<unknown, unknown> | Set<unknown> ? true : false
      )
    ? C extends readonly (infer Row)[]
      ? Row
      : V
    : V extends View<infer E>
      ? [E] extends [number | bigint]
        ? Owned<C>
        : Output<E, C>[]
      : V extends object
        ? { [K in keyof V]: Output<V[K], C[K & keyof C]> }
        : V;

/** A column that the library made for the caller to keep, and so is backed by an `ArrayBuffer`, as a slice is. */
export type Owned<C> = C extends { slice(): infer Copy } ? Copy : { [K in keyof C]: Owned<C[K]> };

/** The result of a function that has no reply to give: it is ignored, but cannot be a promise. */
export type Synchronous = void | null | boolean | number | bigint | string | (object & NotAsync);
interface NotAsync {
  readonly then?: Refused<'device code cannot be async'>;
}
