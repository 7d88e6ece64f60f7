// The order in which the timers of one millisecond fire: by type, key and name. It is that of a list of unsigned words,
// each of which is some bits of a timer's record, with some flipped. So one piece of device code serves every type.

import { assume, compileTime, recordAt } from '../../compiler/intrinsics.js';
import { pointerTo } from '../../device/routine.js';
import { integerBounds, STORAGE } from '../../schema/storage.js';
import { f64 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { tagOf, writeRecord } from '../code/outbox.js';
import type { Key } from '../code/slot.js';
import { timeOf } from '../code/timer-index.js';
import type { MessageType } from '../message-type.js';
import type { TypePlan } from '../plan.js';

interface Part {
  /** The word of the record. */
  readonly word: number;
  readonly mask: number;
  readonly flip: number;
}

const ALL = 2 ** 32 - 1;
const constantPart = (value: number): Part => ({ word: 0, mask: 0, flip: value });

/** The words of a record's key, the most significant first. */
function keyPartsOf({ actor: { key }, keyWords, outboxKeyOffset, denseCount }: TypePlan): Part[] {
  const words = Array.from({ length: keyWords }, (_, i) => outboxKeyOffset / 4 + i);
  if (key.kind !== 'scalar') return words.map((word) => ({ word, mask: ALL, flip: 0 }));
  const bits = denseCount === undefined ? Math.min(32, 8 * STORAGE[key.storage].bytes) : bitsIn(denseCount - 1);
  const sign = integerBounds(key.storage)!.min < 0 ? 2 ** (bits - 1) : 0;
  return words.reverse().map((word, i) => ({ word, mask: 2 ** bits - 1, flip: i === 0 ? sign : 0 }));
}

export const bitsIn = (value: number): number => 32 - Math.clz32(value);

export type TimerOrder = ReturnType<typeof timerOrderOf>;

export function timerOrderOf({ plan, messages }: Analysis) {
  const types = plan.types.filter(({ timers }) => timers.length > 0);
  const keyWords = Math.max(...types.map((type) => type.keyWords));
  const byTag = messages.recordTypes.map(({ type, name, method }) => {
    const key = method.isTimer ? keyPartsOf(type) : [];
    const padded = Array.from({ length: keyWords }, (_, i) => key[i] ?? constantPart(0));
    const [ofType, ofName] = method.isTimer ? [types.indexOf(type), type.timers.indexOf(name)] : [0, 0];
    return [constantPart(ofType), ...padded, constantPart(ofName)];
  });
  const columnOf = (field: keyof Part): Uint32Array => Uint32Array.from(byTag.flat(), (part) => part[field]);
  const bits = byTag[0].map((_, i) => bitsIn(byTag.reduce((all, parts) => all | parts[i].mask | parts[i].flip, 0)));
  const timers = messages.recordTypes.filter(({ method }) => method.isTimer);
  return {
    /** The types that have timers, and the message for each of their timers. */
    types,
    messages: types.map((type) => timers.filter((message) => message.type === type)),
    /** The size of the largest record of a timer. */
    recordBytes: Math.max(...timers.map(({ outboxBytes }) => outboxBytes)),
    /** For each word of the order, how many of its low bits can be set. The last word is for the timer's name. */
    bits,
    /** The first word of a key is below this. */
    keySpan: 2 ** bits[1],
    words: columnOf('word'),
    masks: columnOf('mask'),
    flips: columnOf('flip'),
    /** By tag, where a record has its time. */
    timeOffsets: Uint32Array.from(messages.recordTypes, ({ outboxArgsOffset }) => outboxArgsOffset),
  };
}

/** Device code: one word of the order, for the record that `words` starts at. */
export function orderWordOf(order: TimerOrder, words: View<number>, part: number): number {
  const entry = assume(words[0] * order.bits.length + part, 0, order.words.length - 1);
  return ((words[order.words[entry]] & order.masks[entry]) ^ order.flips[entry]) >>> 0;
}

const TIMES = pointerTo(f64);

/** Device code: the time of a timer's record. */
export function timeIn({ timeOffsets }: TimerOrder, words: View<number>): number {
  return recordAt<View<number>>(words, timeOffsets[assume(words[0], 0, timeOffsets.length - 1)], TIMES)[0];
}

/** Device code: whether one record comes after another, by the first `parts` words of the order. */
export function isAfter(order: TimerOrder, a: View<number>, b: View<number>, parts: number): boolean {
  for (let part = order.types.length > 1 ? 0 : 1; part < parts; part++) {
    const [ofA, ofB] = [orderWordOf(order, a, part), orderWordOf(order, b, part)];
    if (ofA !== ofB) return ofA > ofB;
  }
  return false;
}

/** Device code: writes the record of a timer that is due. */
export function writeTimer(
  { messages }: Analysis,
  message: MessageType,
  { memory, offset }: { memory: View<number>; offset: number },
  key: Key,
  earliness: bigint,
): void {
  const tag = compileTime(tagOf, messages.recordTypes, message);
  writeRecord(memory, offset, tag, message, { key, args: { atMs: timeOf(earliness) } });
}
