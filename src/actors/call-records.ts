// Turns single calls and sends into call records.

import { evaluated } from '../base/hot-path.js';
import { FAILURE_WORD, KEY_OFFSET, METHOD_WORD } from '../engine/call-record.js';
import type { Method } from '../engine/plan.js';
import { decoderOf, encoderOf, type Decoder } from '../schema/codec.js';
import { storesOf } from '../schema/scalar-source.js';

/** Writes a whole record at an offset. It throws if the key or an argument is not of its type. */
export type RecordWriter = (view: DataView, offset: number, key: unknown, args: unknown) => void;

/** A message of an actor type, with the functions that turn its calls into records and its replies into values. */
export interface Endpoint {
  readonly method: Method;
  readonly write: RecordWriter;
  readonly decodeReply: Decoder;
}

export function endpointOf(method: Method): Endpoint {
  const { returns } = method.message;
  return { method, write: writerOf(method), decodeReply: returns ? decoderOf(returns) : () => undefined };
}

function writerOf(method: Method): RecordWriter {
  const { id, label, message, type, argsOffset } = method;
  const encodeKey = encoderOf(type.actor.key, `${label}: the key`);
  const encodeArgs = encoderOf(message.args, `${label}: args`);
  const write: RecordWriter = (view, offset, key, args) => {
    encodeKey(view, offset + KEY_OFFSET, key);
    encodeArgs(view, offset + argsOffset, args);
    view.setInt32(offset + 4 * METHOD_WORD, id, true);
    view.setInt32(offset + 4 * FAILURE_WORD, 0, true);
  };
  const refusal = 'return write(view, offset, key, args);';
  const source = `(view, offset, key, args) => {
    ${storesOf(type.actor.key, 'key', KEY_OFFSET, refusal) ?? `encodeKey(view, offset + ${KEY_OFFSET}, key);`}
    ${storesOf(message.args, 'args', argsOffset, refusal) ?? `encodeArgs(view, offset + ${argsOffset}, args);`}
    view.setInt32(offset + ${4 * METHOD_WORD}, ${id}, true);
    view.setInt32(offset + ${4 * FAILURE_WORD}, 0, true);
  }`;
  return evaluated<RecordWriter>(source, { write, encodeKey, encodeArgs }) ?? write;
}

const FIRST_BYTES = 1024;

/** Call records end to end, in memory that grows. */
export class CallRecords {
  words = new Int32Array(FIRST_BYTES / 4);
  view = new DataView(this.words.buffer);
  byteLength = 0;

  /** Makes room for this many bytes in all. */
  reserve(byteLength: number): void {
    if (byteLength <= 4 * this.words.length) return;
    const words = new Int32Array(Math.max(byteLength, 2 * this.words.byteLength) / 4);
    words.set(this.words);
    this.words = words;
    this.view = new DataView(words.buffer);
  }
}
