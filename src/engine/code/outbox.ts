// Device code that writes and reads message and event records.

import { recordAt, storeAsCaller } from '../../compiler/intrinsics.js';
import { WORDS } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';
import type { RecordType, TypePlan } from '../plan.js';
import type { Key } from './slot.js';

/** Where turns put their messages, or their events. */
export interface Outbox {
  /** Opens it for one turn. What the turn posts counts only after `commit`. */
  open(row: number): { post(recordType: RecordType, key: Key, args: object): void; commit(): void };
}

export const tagOf = (types: readonly RecordType[], recordType: RecordType): number => types.indexOf(recordType);

/** Writes a message or event record. A key or an argument that does not fit fails the turn that posts it. */
export function writeRecord(
  memory: View<number>,
  offset: number,
  tag: number,
  recordType: RecordType,
  key: Key,
  args: object,
): void {
  const { type } = recordType;
  recordAt<View<number>>(memory, offset, WORDS)[0] = tag;
  storeAsCaller(recordAt(memory, offset + type.outboxKeyOffset, type.key), 0, key);
  storeAsCaller(recordAt(memory, offset + recordType.outboxArgsOffset, recordType.args), 0, args);
}

export const recordTag = (memory: View<number>, offset: number): number =>
  recordAt<View<number>>(memory, offset, WORDS)[0];

export const recordKey = (type: TypePlan, memory: View<number>, offset: number): Key =>
  recordAt<View<Key>>(memory, offset + type.outboxKeyOffset, type.key)[0];
