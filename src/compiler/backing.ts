// What the library's device code gives the compiler, so that it can make a list, a map or a set of some memory. The
// compiler does all the checking, and nothing here counts against a step budget unless it calls `onStep`.

import type { View } from '../schema/value-types.js';

export type EntryKey = number | bigint | string;

/** The position of no entry. */
export const NOWHERE = -1;

/** An entry has a position. In a list that is its index, and in a map or a set it lasts for the whole turn. */
export interface Backing {
  readonly memory: View<number>;
  length(): number;
  /** The byte of `memory` at which an entry is at the moment. */
  offsetOf(position: number): number;
  /** For a map or a set: the position of a key, and the first position from one on that has an entry. */
  find?(key: EntryKey, onStep: () => void): number;
  seek?(from: number): number;
}

/** A backing that can change. */
export interface OpenBacking extends Backing {
  /** Comes before a write to part of an entry. The last two are constants. */
  beforeWrite(position: number, offset: number, bytes: number, align: number): void;
  /** A new, empty one of the same type, whose entries `adopt` then takes in place of its own. */
  another(): this;
  adopt(other: this): void;
}

export interface ListBacking extends OpenBacking {
  /** These two add and remove elements at one end. New ones start unknown. */
  grow(count: number, atFront: boolean): void;
  drop(count: number, atFront: boolean): void;
  /** Makes a range of elements longer or shorter, by moving those on its shorter side. */
  resizeRange(start: number, from: number, to: number, onStep: () => void): void;
}

export interface KeyedBacking extends OpenBacking {
  /** Adds a key that is not there, and gives its position. Its value starts unknown. */
  add(key: EntryKey): number;
  remove(key: EntryKey): boolean;
  clear(): void;
}

export type Operation = Exclude<keyof ListBacking | keyof KeyedBacking, 'memory'>;

/** Memory that lasts until the turn ends. */
export interface TemporaryHeap {
  readonly memory: View<number>;
  /** Gives the offset of a new block that starts with a copy of an old one's first bytes. */
  reallocate(offset: number, keptBytes: number, bytes: number): number;
}
