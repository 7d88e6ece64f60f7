import type { TypedArray } from '../../../schema/storage.js';

/**
 * Functions as data that another process can compile: their source, and the captured values that compiling them reads.
 * It consists of plain objects, arrays, primitives and typed arrays.
 */
export interface Portable {
  readonly functions: readonly (Link | undefined)[];
  readonly nodes: readonly PortableNode[];
}

/** A position in `nodes`. Objects are reached through these, so they keep their identity and may form cycles. */
export interface Link {
  readonly node: number;
}

export type PortableValue = number | bigint | boolean | string | null | undefined | Link;
export type Entries = readonly (readonly [name: string, value: PortableValue])[];

/** `facts` are those of `source/facts.ts`. They are all that stands for a `Map` or a `Set`. */
export type PortableNode =
  // A function with no source can be compared and read from, but not called.
  | { kind: 'function'; name: string; source?: string; scope: Entries; fields: Entries; facts?: Entries }
  | { kind: 'builtin'; name: string; fields: Entries }
  // Spreading it leaves out what is `hidden`: inherited fields, and those that are not enumerable.
  | { kind: 'object'; fields: Entries; hidden: Entries; facts?: Entries }
  // A list of numbers has them as a `Float64Array`.
  | { kind: 'list'; items: readonly PortableValue[] | Float64Array }
  | { kind: 'typed'; data: TypedArray }
  | { kind: 'type'; type: unknown }
  | { kind: 'actor'; actor: unknown; fields: Entries }
  | { kind: 'symbol' };
