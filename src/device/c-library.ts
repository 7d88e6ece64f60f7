// Binds C libraries through koffi. A function is declared once, as C, and its TypeScript type is read from that.
import { loadAddOn } from '../base/add-ons.js';
import { requireAtRunTime } from '../base/installation.js';

/** An object of a driver's, such as a context or a stream. Any user-space or device address fits in a number. */
export type Handle = number;
/** A call's result code, which is zero for success. */
export type Status = number;
/** Where a call leaves a result. */
export type Out<T = number> = [T];

/** The functions of one C library, as koffi is to bind them. */
export interface Bindings {
  readonly library: string;
  /** The structs that the prototypes name, with the type of each field. */
  readonly structs?: Readonly<Record<string, Readonly<Record<string, string>>>>;
  /** Each function's prototype, by its name. */
  readonly prototypes: Readonly<Record<string, string>>;
}

/** What is passed for a pointer, by the type that it points to. Any other pointer is an `_Out_` to a number. */
interface Pointers {
  void: ArrayBufferView | null;
  'const char': string;
  'const char*': readonly string[];
  'const size_t': readonly number[];
  'const uintptr_t': readonly Handle[];
}
type PointerTo<Target> = Target extends keyof Pointers ? Pointers[Target] : Out;
type Usual<Parameter> = Parameter extends `${infer Target}* ${string}` ? PointerTo<Target> : number;
type Arguments<List, Exact> = List extends `${infer First}, ${infer Rest}`
  ? [...Arguments<First, Exact>, ...Arguments<Rest, Exact>]
  : List extends ''
    ? []
    : [List extends keyof Exact ? Exact[List] : Usual<List>];

/**
 * The functions in a table of C parameter lists, such as `{ write: 'int file, void* bytes, size_t count' }`. `Exact`
 * gives the types of parameters that do not take the usual one.
 */
export type CallsOf<Table, Exact = object> = {
  [Name in keyof Table]: (...args: Arguments<Table[Name], Exact>) => number;
};

/** The bindings of such a table. A function returns an `int`, or an address if its name matches `givesPointer`. */
export function bindingsOf(library: string, table: Record<string, string>, givesPointer?: RegExp): Bindings {
  const prototypeOf = (name: string) => `${givesPointer?.test(name) ? 'uintptr_t' : 'int'} ${name}(${table[name]})`;
  return { library, prototypes: Object.fromEntries(Object.keys(table).map((name) => [name, prototypeOf(name)])) };
}

let koffi: typeof import('koffi') | undefined;

export const loadKoffi = (): typeof import('koffi') => (koffi ??= loadAddOn<typeof import('koffi')>('koffi'));

/** The file from which another thread or process loads it. It throws as `loadKoffi` does. */
export const koffiPath = (): string => (loadKoffi(), requireAtRunTime.resolve('koffi'));

/** Binds functions that are called on this thread. It throws if the library cannot be loaded. */
export function bind<Calls>({ library, prototypes }: Bindings): Calls {
  const loaded = loadKoffi().load(library);
  return Object.fromEntries(Object.entries(prototypes).map(([name, text]) => [name, loaded.func(text)])) as Calls;
}
