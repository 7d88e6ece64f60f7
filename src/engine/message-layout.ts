// Where a message's values are in its record, as plain data. It goes with dead letters and with messages to other
// shards, so that they can be read with no contract at hand.

import { decoderOf, encoderOf } from '../schema/codec.js';
import { stored } from '../schema/place.js';
import type { Shape, StructShape } from '../schema/shape.js';

/** A packed value in a record. */
export interface RecordField {
  readonly shape: Shape;
  readonly offset: number;
}

export interface MessageLayout {
  readonly actor: string;
  readonly message: string;
  readonly bytes: number;
  readonly key: RecordField;
  readonly args: RecordField;
  /** The sender's type and key. A message from the host, or of a timer, has none. */
  readonly from?: RecordField & { readonly actor: string };
  /** The arguments that the sender gave its answer to a failure, and the layout of that answer. */
  readonly onError?: RecordField & { readonly answer: MessageLayout };
}

export const valueIn = ({ shape, offset }: RecordField, view: DataView, at: number): unknown =>
  decoderOf(shape)(view, at + offset);

/** Whether the library fills in this argument of an answer. */
export const isFilledIn = (name: string, shape: Shape): boolean =>
  name === 'reply' || (name === 'code' && shape.kind === 'text');

/** Makes the `onError` answer to a message that will not run, as a record of `bytes` with a tag of 0. */
export function errorAnswerTo(layout: MessageLayout, view: DataView, at: number, code: string, bytes: number) {
  const { answer } = layout.onError!;
  const record = new Uint8Array(bytes);
  const write = ({ shape, offset }: RecordField, value: unknown): void =>
    encoderOf(shape, answer.message)(new DataView(record.buffer), offset, stored(shape, value, answer.message, true));
  const takesCode = (answer.args.shape as StructShape).fields.code?.kind === 'text';
  write(answer.key, valueIn(layout.from!, view, at));
  write(answer.args, { ...(valueIn(layout.onError!, view, at) as object), ...(takesCode && { code }) });
  write(answer.from!, valueIn(layout.key, view, at));
  return record;
}
