// Dead letters as they are handed on and stored: packed, since one batch can make millions.

import { GpuActorsError } from '../base/errors.js';
import { plainError, revivedError, type PlainError } from '../base/plain-error.js';
import { layoutOf } from '../schema/layout.js';
import { viewOf } from '../schema/storage.js';
import { valueIn, type MessageLayout } from './message-layout.js';

/** The most bytes of dead letters that are kept: of one batch, for one reader, and in one store. */
export const DEAD_LETTER_BYTES = 64 << 20;

/** An entry is the positions of its layout and of its error, as two words, and then its message's record. */
const HEADER_BYTES = 8;

/** Dead letters in order. It is plain data, and holds all that is needed to read it. */
export interface DeadLetterBlock {
  readonly layouts: readonly MessageLayout[];
  readonly errors: readonly PlainError[];
  readonly entries: Uint8Array;
  readonly count: number;
  /** How many more its batch made, which were not kept. */
  readonly missed: number;
}

/** A message whose turn failed, or that was dropped. */
export interface DeadLetter {
  actor: string;
  key: unknown;
  message: string;
  args: Record<string, unknown>;
  /** The actor that sent it. It is absent for a timer, and for what the host sent. */
  from?: { actor: string; key: unknown };
  error: GpuActorsError;
  /** Present if this many dead letters were dropped unread since the one before, for lack of room. */
  missed?: number;
}

const weightOf = ({ message, reason = '' }: Pick<PlainError, 'message' | 'reason'>): number =>
  message.length + reason.length;

/** About how much memory a block takes. */
export const sizeOfBlock = ({ entries, errors }: DeadLetterBlock): number =>
  errors.reduce((sum, error) => sum + weightOf(error), entries.length);

/** Gathers one batch's dead letters. */
export class DeadLetterWriter {
  count = 0;
  missed = 0;
  readonly #layouts: MessageLayout[] = [];
  readonly #errors: PlainError[] = [];
  readonly #errorPositions = new Map<string, number>();
  #entries = Buffer.alloc(0);
  #end = 0;
  #errorBytes = 0;

  /** Once it is, further ones are only counted. */
  get isFull(): boolean {
    return this.#end + this.#errorBytes >= DEAD_LETTER_BYTES;
  }

  /** Adds the message whose record starts at `records[at]`. */
  add(layout: MessageLayout, records: Uint8Array, at: number, error: GpuActorsError): void {
    if (this.isFull) return void this.missed++;
    const start = this.#end;
    this.#end += HEADER_BYTES + layout.bytes;
    if (this.#end > this.#entries.length) this.#entries = Buffer.concat([this.#entries], 2 * this.#end);
    if (!this.#layouts.includes(layout)) this.#layouts.push(layout);
    if (!this.#errorPositions.has(error.message)) {
      this.#errorPositions.set(error.message, this.#errors.push(plainError(error)) - 1);
      this.#errorBytes += weightOf(error);
    }
    this.#entries.writeUInt32LE(this.#layouts.indexOf(layout), start);
    this.#entries.writeUInt32LE(this.#errorPositions.get(error.message)!, start + 4);
    // Padding holds what earlier messages left there, so only the fields are copied.
    for (const field of [layout.key, layout.args, layout.from]) {
      const end = field ? field.offset + layoutOf(field.shape).bytes : 0;
      for (let i = field?.offset ?? 0; i < end; i++) this.#entries[start + HEADER_BYTES + i] = records[at + i];
    }
    this.count++;
  }

  /** Hands them to the sink, if there are any, and gives their number with those that were missed. */
  flushTo(sink: { deadLetters(block: DeadLetterBlock): void }): number {
    const { count, missed } = this;
    const entries = new Uint8Array(this.#entries.subarray(0, this.#end));
    if (count > 0) sink.deadLetters({ layouts: this.#layouts, errors: this.#errors, entries, count, missed });
    return count + missed;
  }
}

/** Decodes a block's dead letters one by one. */
export function* lettersIn({ layouts, errors, entries }: DeadLetterBlock): Generator<DeadLetter> {
  const [view, revived] = [viewOf(entries), errors.map(revivedError)];
  for (let at = HEADER_BYTES; at <= entries.length;) {
    const { actor, message, key, args, from, bytes } = layouts[view.getUint32(at - HEADER_BYTES, true)];
    yield {
      actor,
      key: valueIn(key, view, at),
      message,
      args: valueIn(args, view, at) as DeadLetter['args'],
      ...(from && { from: { actor: from.actor, key: valueIn(from, view, at) } }),
      error: revived[view.getUint32(at - 4, true)],
    };
    at += HEADER_BYTES + bytes;
  }
}

/** Cuts a block into some of about `bytes` each, with only their own errors. The first has its `missed`. */
export function* splitBlock(block: DeadLetterBlock, bytes: number): Generator<DeadLetterBlock> {
  const all = new Uint8Array(block.entries);
  const view = viewOf(all);
  for (let start = 0, end = 0; start < all.length; start = end) {
    const [errors, positions] = [[] as PlainError[], new Map<number, number>()];
    let [count, errorBytes] = [0, 0];
    for (; end < Math.min(all.length, start + bytes - errorBytes); count++) {
      const position = view.getUint32(end + 4, true);
      if (!positions.has(position)) {
        positions.set(position, errors.push(block.errors[position]) - 1);
        errorBytes += weightOf(block.errors[position]);
      }
      view.setUint32(end + 4, positions.get(position)!, true);
      end += HEADER_BYTES + block.layouts[view.getUint32(end, true)].bytes;
    }
    yield { ...block, errors, entries: all.subarray(start, end), count, missed: start === 0 ? block.missed : 0 };
  }
}

/** A block's dead letters of one layout. */
interface DeadLetterGroup {
  readonly layout: MessageLayout;
  /** Where its first is among the block's letters, and among their bytes. */
  readonly position: number;
  readonly start: number;
  readonly end: number;
  count: number;
  /** How many of it are among the block's first `earlyCount`. */
  early: number;
}

/** Groups a block's dead letters, in order of first appearance. Those that it missed count in the first group. */
export function groupsIn({ layouts, entries, missed }: DeadLetterBlock, earlyCount = 0): DeadLetterGroup[] {
  const view = viewOf(entries);
  const groups = new Map<number, DeadLetterGroup>();
  for (let position = 0, start = 0, end; start < entries.length; position++, start = end) {
    const id = view.getUint32(start, true);
    const layout = layouts[id];
    end = start + HEADER_BYTES + layout.bytes;
    let group = groups.get(id);
    if (!group)
      groups.set(id, (group = { layout, position, start, end, count: position === 0 ? missed : 0, early: 0 }));
    group.count++;
    if (position < earlyCount) group.early++;
  }
  return [...groups.values()];
}
