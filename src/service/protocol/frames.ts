// A frame is a text message with a JSON object, and then binary messages with the bytes of the parts that it lists.

import type { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { copyBytes } from '../../device/cpu/bytes.js';
import { isFields, MAX_PARTS, PIECE_BYTES, protocolError, type Fields } from './definitions.js';

export interface Frame {
  readonly head: Fields;
  /** Each received part starts its own buffer, so that it is aligned for any typed array. */
  readonly parts: readonly Uint8Array[];
  /** The size of the head and the parts together. */
  readonly byteLength: number;
}

export function parseHead(text: Buffer): Fields {
  let head: unknown;
  try {
    head = JSON.parse(text.toString());
  } catch {
    throw protocolError('A message is not JSON');
  }
  if (isFields(head)) return head;
  throw protocolError('A message is not a JSON object');
}

function sizesIn({ parts = [] }: Fields): number[] {
  const isSize = (size: unknown): boolean => Number.isSafeInteger(size) && (size as number) >= 0;
  if (Array.isArray(parts) && parts.length <= MAX_PARTS && parts.every(isSize)) return parts as number[];
  throw protocolError(`"parts" is not a list of at most ${MAX_PARTS} sizes`);
}

/** Puts frames together from messages. It throws `PROTOCOL_ERROR` at one that is out of place. */
export class FrameReader {
  readonly #accepts: (head: Fields, byteLength: number) => boolean;
  /** The frame that is being read. There is none while the parts of a refused frame are skipped. */
  #frame: (Frame & { parts: Uint8Array[] }) | undefined;
  #sizes: readonly number[] = [];
  #part = 0;
  #filledBytes = 0;

  /** `accepts` sees each head, and can refuse its frame before any part is kept. */
  constructor(accepts: (head: Fields, byteLength: number) => boolean = () => true) {
    this.#accepts = accepts;
  }

  /** Gives the frame that this message completes, if any. */
  read(message: Buffer, isBinary: boolean): Frame | undefined {
    const expectsBytes = this.#part < this.#sizes.length;
    if (isBinary !== expectsBytes) throw protocolError(isBinary ? 'Bytes belong to no part' : 'A part is cut short');
    if (isBinary) this.#fill(message);
    else this.#begin(message);
    for (; this.#sizes[this.#part] === 0; this.#part++) this.#frame?.parts.push(new Uint8Array(0));
    if (this.#part < this.#sizes.length) return undefined;
    const frame = this.#frame;
    this.#frame = undefined;
    return frame;
  }

  #begin(text: Buffer): void {
    const head = parseHead(text);
    this.#sizes = sizesIn(head);
    this.#part = 0;
    const byteLength = this.#sizes.reduce((sum, size) => sum + size, text.length);
    if (this.#accepts(head, byteLength)) this.#frame = { head, parts: [], byteLength };
  }

  #fill(bytes: Buffer): void {
    const [size, at] = [this.#sizes[this.#part], this.#filledBytes];
    if (bytes.length === 0 || at + bytes.length > size) throw protocolError('A message does not fit its part');
    const parts = this.#frame?.parts;
    if (bytes.length === size && bytes.buffer.byteLength === size) {
      parts?.push(new Uint8Array(bytes.buffer));
    } else if (parts) {
      // The memory need not be zeroed: no one sees the part until every byte of it has been written.
      if (at === 0) parts.push(new Uint8Array(Buffer.allocUnsafeSlow(size).buffer, 0, size));
      copyBytes(parts[this.#part].subarray(at, at + bytes.length), bytes);
    }
    this.#filledBytes += bytes.length;
    if (this.#filledBytes < size) return;
    this.#filledBytes = 0;
    this.#part++;
  }
}

/** A frame that is ready to send. Its parts are borrowed. */
export interface Outgoing {
  readonly text: string;
  readonly parts: readonly Uint8Array[];
}

/** The size of a frame, counting a character of its JSON as one byte. */
export const lengthOf = ({ text, parts }: Outgoing): number =>
  parts.reduce((sum, part) => sum + part.length, text.length);

const uncork = (stream: Duplex): void => stream.uncork();

/** Sends a frame. The WebSocket's `stream` is corked so that one tick's frames leave in one system call. */
export function sendFrame(socket: WebSocket, stream: Duplex, { text, parts }: Outgoing): void {
  if (!stream.writableCorked) {
    stream.cork();
    process.nextTick(uncork, stream);
  }
  socket.send(text);
  for (const part of parts) {
    for (let at = 0; at < part.length; at += PIECE_BYTES) socket.send(part.subarray(at, at + PIECE_BYTES));
  }
}
