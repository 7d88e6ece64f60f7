// How dead letters are stored. They are numbered, with those that a batch did not keep counted too.

import type { DeadLetterBlock } from '../../engine/dead-letters.js';
import type { StoreKey } from '../store.js';

export const DEAD_LETTERS_HEAD: StoreKey = ['actors', 'dead letters'];
export const DEAD_LETTER_CHUNKS: StoreKey = ['actors', 'dead letter'];

/** A place in the log of dead letters: a chunk's number, a dead letter's place in that, and the size of all before it. */
type Position = Readonly<Record<'chunk' | 'index' | 'bytes', number>>;

/** The stored chunks run from `first` up to `end`. */
export interface DeadLettersHead {
  readonly first: Position;
  readonly end: Position;
  /** `read` is the number of the next dead letter that the consumer expects. */
  readonly consumers: [name: string, position: Position, read: number][];
}

/** A block, with the number of its first dead letter. Those that it missed come before that. */
export interface NumberedBlock extends DeadLetterBlock {
  readonly number: number;
}
