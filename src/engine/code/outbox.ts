// Device code that writes and reads message and event records.

import { copyInto, recordAt, storeAsCaller } from '../../compiler/intrinsics.js';
import { WORDS } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';
import type { MessageType } from '../message-type.js';
import type { RecordType, TypePlan } from '../plan.js';
import type { Key } from './slot.js';

/** What goes into a record. Only a message has the last three, and only those that its type asks for. */
export interface Contents {
  key: Key;
  args: object;
  from?: Key;
  /** The arguments that the sender gives each answer. */
  onReply?: object;
  onError?: object;
}

export type Post = (recordType: RecordType, contents: Contents) => void;

/** One turn's part of an outbox. What the turn posts counts only after `commit`. */
export interface TurnOutbox {
  post: Post;
  /** Forgets what a turn that failed had posted, so that its answer can be posted instead. */
  restart(): void;
  commit(): void;
}

/** Where turns put their messages, or their events. */
export interface Outbox {
  open(row: number): TurnOutbox;
}

export const tagOf = (types: readonly RecordType[], recordType: RecordType): number => types.indexOf(recordType);

/** Writes a message or event record. A key or an argument that does not fit fails the turn that posts it. */
export function writeRecord(
  memory: View<number>,
  offset: number,
  tag: number,
  recordType: RecordType,
  { key, args, from, onReply, onError }: Contents,
): void {
  const { type } = recordType;
  recordAt<View<number>>(memory, offset, WORDS)[0] = tag;
  storeAsCaller(recordAt(memory, offset + type.outboxKeyOffset, type.key), 0, key);
  storeAsCaller(recordAt(memory, offset + recordType.outboxArgsOffset, recordType.args), 0, args);
  const message = recordType as MessageType;
  if (message.from) copyInto(recordAt(memory, offset + message.from.offset, message.from.key), 0, from);
  if (message.onReply)
    storeAsCaller(recordAt(memory, offset + message.onReply.offset, message.onReply.given), 0, onReply);
  if (message.onError)
    storeAsCaller(recordAt(memory, offset + message.onError.offset, message.onError.given), 0, onError);
}

export const recordTag = (memory: View<number>, offset: number): number =>
  recordAt<View<number>>(memory, offset, WORDS)[0];

export const recordKey = (type: TypePlan, memory: View<number>, offset: number): Key =>
  recordAt<View<Key>>(memory, offset + type.outboxKeyOffset, type.key)[0];
