// Every call that is not batched with others, once it has been checked. A new method of the client adds one here.

import { KEY_OFFSET } from '../engine/call-record.js';
import type { TypePlan } from '../engine/plan.js';
import type { Behaviour } from '../schema/actor.js';
import type { Advance } from './advance.js';
import type { AllCall, ManyCall } from './bulk-call.js';
import type { Endpoint } from './call-records.js';
import type { Peek, Query } from './queries.js';
import type { Sends } from './sends.js';
import type { TableWrite } from './tables.js';

export type Operation =
  KeyedCall | Sends | ManyCall | AllCall | Query | Peek | TableWrite | Replacement | Advance | Snapshot;

export const changesState = ({ op }: Operation): boolean => op !== 'query' && op !== 'peek' && op !== 'snapshot';

/** A single call with an idempotency key, which is a batch of its own. */
export interface KeyedCall extends Endpoint {
  readonly op: 'call';
  /** Its call record. */
  readonly words: Int32Array;
  readonly idempotencyKey: string;
}

/** New handlers for a type. */
export interface Replacement {
  readonly op: 'replace';
  readonly type: TypePlan;
  readonly behaviour: Behaviour;
}

/** A moment at which the storage has all the calls before it, and no part of a batch without the rest. */
export interface Snapshot {
  readonly op: 'snapshot';
  /** Called at that moment, before the storage can close. */
  take(): void;
}

export function checkKeyedCall(endpoint: Endpoint, key: unknown, args: unknown, idempotencyKey: string): KeyedCall {
  const words = new Int32Array(endpoint.method.recordBytes / 4);
  endpoint.write(new DataView(words.buffer), 0, key, args);
  return { ...endpoint, op: 'call', words, idempotencyKey };
}

/** The bytes of a keyed call's key and arguments. */
export const inputOf = ({ words, method }: KeyedCall): Uint8Array =>
  new Uint8Array(words.buffer, KEY_OFFSET, method.replyOffset - KEY_OFFSET);

/** Decodes a keyed call's reply, once its record has been filled in. */
export const replyOf = ({ words, method, decodeReply }: KeyedCall): unknown =>
  decodeReply(new DataView(words.buffer), method.replyOffset);
