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
  /** Writes a record that is in no batch yet. It throws as `write` does. */
  readonly draft: (key: unknown, args: unknown) => Draft;
  readonly decodeReply: Decoder;
}

export function endpointOf(method: Method): Endpoint {
  const { returns } = method.message;
  const write = writerOf(method);
  let latest: Draft | undefined;
  function draft(key: unknown, args: unknown): Draft {
    const own = latest && !latest.isInUse ? latest : (latest = new Draft(method));
    own.isInUse = true;
    write(own.view, 0, key, args);
    return own;
  }
  return { method, write, draft, decodeReply: returns ? decoderOf(returns) : () => undefined };
}

/**
 * A record up to its reply, in memory of its own. Reading an argument can run a getter, which can call the silo and so
 * fill, move or end a batch. Where that matters, a call's record is written here first, and joins its batch in one step.
 */
export class Draft {
  readonly words: Int32Array;
  readonly view: DataView;
  readonly recordBytes: number;
  /** Until it has been added to a batch, another call needs another draft. */
  isInUse = false;

  constructor({ replyOffset, recordBytes }: Method) {
    this.words = new Int32Array(replyOffset / 4);
    this.view = new DataView(this.words.buffer);
    this.recordBytes = recordBytes;
  }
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
/** A loop copies fewer words than this sooner than `set` does. */
const FEW_WORDS = 32;

/** Call records end to end, in memory that grows. */
export class CallRecords {
  words = new Int32Array(FIRST_BYTES / 4);
  view = new DataView(this.words.buffer);
  byteLength = 0;
  #isWriting = false;
  /** Set for good once an argument's getter has added a record while its own call's was half written. */
  #isReentered = false;

  /** Makes room for this many bytes in all. */
  reserve(byteLength: number): void {
    if (byteLength <= 4 * this.words.length) return;
    const words = new Int32Array(Math.max(byteLength, 2 * this.words.byteLength) / 4);
    words.set(this.words);
    this.words = words;
    this.view = new DataView(words.buffer);
  }

  /** Adds a call's record. It throws, and adds nothing, if the key or an argument is not of its type. */
  write(endpoint: Endpoint, key: unknown, args: unknown): void {
    if (this.#isWriting || this.#isReentered) return this.#writeByDraft(endpoint, key, args);
    const { recordBytes } = endpoint.method;
    this.reserve(this.byteLength + recordBytes);
    const { words, byteLength: offset } = this;
    this.#isWriting = true;
    try {
      endpoint.write(this.view, offset, key, args);
    } finally {
      this.#isWriting = false;
    }
    if (this.#isReentered) {
      this.reserve(this.byteLength + recordBytes);
      this.words.set(words.subarray(offset / 4, (offset + recordBytes) / 4), this.byteLength / 4);
    }
    this.byteLength += recordBytes;
  }

  #writeByDraft(endpoint: Endpoint, key: unknown, args: unknown): void {
    // The record that is half written is left the old memory to finish in.
    if (!this.#isReentered) this.view = new DataView((this.words = this.words.slice()).buffer);
    this.#isReentered = true;
    const draft = endpoint.draft(key, args);
    this.reserve(this.byteLength + draft.recordBytes);
    this.append(draft);
  }

  /** Adds a record, for which there has to be room, and lets its draft be used again. */
  append(draft: Draft): void {
    const source = draft.words;
    const target = this.words;
    const start = this.byteLength >>> 2;
    if (source.length >= FEW_WORDS) target.set(source, start);
    else for (let i = 0; i < source.length; i++) target[start + i] = source[i];
    this.byteLength += draft.recordBytes;
    draft.isInUse = false;
  }
}
