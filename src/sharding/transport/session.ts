import { decodeParts, encodeParts } from '../../base/codec-parts.js';
import { weightOf } from '../links/envelope.js';
import { PROTOCOL, type Transport } from './transport.js';

/** A piece's header. `sent` counts its side's pieces with this one, and `received` the other side's. */
export const PIECE = {
  protocol: 0,
  kind: 1,
  isFromCaller: 2,
  session: 4,
  member: 8,
  sent: 16,
  received: 20,
  bytes: 24,
};
const KIND = { more: 1, last: 2, heartbeat: 3, reset: 4 };

/** What one side may have unacknowledged. NATS drops a subscriber that falls 64 MiB behind. */
const WINDOW_BYTES = 2 << 20;
const GROUP_BYTES = 1 << 20;
/** NATS's client copies a message that spans reads of its socket into ever larger buffers, and a read has 64 KiB. */
const MAX_PIECE_BYTES = 32 << 10;
const MAX_SPARE_PIECES = 256;

/** Full-sized pieces that have been acknowledged, to be filled again. New buffers would set off full collections. */
const sparePieces: Buffer[] = [];

export interface SessionParts {
  readonly number: number;
  readonly isCaller: boolean;
  /** This side's name, as 8 bytes. */
  readonly member: Uint8Array;
  readonly transport: Transport;
  /** Where the other side listens. */
  readonly topic: string;
  /** Takes the messages that were sent together. */
  onMessages(messages: never[]): void;
  onClose(): void;
}

/**
 * One side of a conversation over a transport that may lose or reorder pieces. A session delivers messages of
 * any size in order, at the pace of its other side, and closes rather than leave one out.
 */
export class Session {
  readonly #parts: SessionParts;
  readonly #queue: unknown[] = [];
  /** What is left of the messages that are being sent. */
  #outgoing: Uint8Array[] = [];
  #incoming: Uint8Array[] = [];
  readonly #unacknowledged: Buffer[] = [];
  #windowBytes = WINDOW_BYTES;
  #sent = 0;
  #received = 0;
  /** How much it has received since it last told the other side. */
  #unreportedBytes = 0;
  #silentHeartbeats = 0;
  #isFlushDue = false;
  #cancelDelay: (() => void) | undefined;
  #isClosed = false;

  constructor(parts: SessionParts) {
    this.#parts = parts;
  }

  /** The message's arrays are read as it is sent, and may not be changed. */
  send(message: unknown): void {
    if (this.#isClosed) return;
    this.#queue.push(message);
    if (!this.#isFlushDue) this.#parts.transport.clock.immediate(this.flush);
    this.#isFlushDue = true;
  }

  /** Sends a message with the next one, or after a delay if none comes. */
  sendWithin(delayMs: number, message: unknown): void {
    if (this.#isClosed) return;
    this.#queue.push(message);
    this.#cancelDelay ??= this.#parts.transport.clock.after(delayMs, this.flush);
  }

  receive(piece: Buffer): void {
    const kind = piece[PIECE.kind];
    const expected = (this.#received + Number(kind !== KIND.heartbeat)) >>> 0;
    if (kind === KIND.reset || piece.readUInt32LE(PIECE.sent) !== expected) return this.close();
    this.#received = expected;
    this.#silentHeartbeats = 0;
    const outstanding = (this.#sent - piece.readUInt32LE(PIECE.received)) >>> 0;
    while (this.#unacknowledged.length > outstanding) this.#release(this.#unacknowledged.shift()!);
    if (this.#outgoing.length > 0 || (this.#queue.length > 0 && !this.#isFlushDue)) this.flush();
    if (kind === KIND.heartbeat) return;

    if ((this.#unreportedBytes += piece.length) >= WINDOW_BYTES / 4) this.#publish(KIND.heartbeat);
    this.#incoming.push(piece.subarray(PIECE.bytes));
    if (kind === KIND.last) this.#parts.onMessages(decodeParts(this.#incoming.splice(0)));
  }

  /** Lets the other side notice a lost piece. It closes once `maxSilent` heartbeats in a row have had no reply. */
  heartbeat(maxSilent: number): void {
    if (++this.#silentHeartbeats > maxSilent) this.close();
    else this.#publish(KIND.heartbeat);
  }

  /** Ends it now, and tells the other side. */
  close(): void {
    if (this.#isClosed) return;
    this.#publish(KIND.reset);
    this.#isClosed = true;
    this.#parts.onClose();
  }

  readonly flush = (): void => {
    this.#isFlushDue = false;
    this.#cancelDelay?.();
    this.#cancelDelay = undefined;
    while (!this.#isClosed && this.#windowBytes > 0 && (this.#outgoing.length > 0 || this.#queue.length > 0)) {
      if (this.#outgoing.length === 0) this.#outgoing = encodeParts(this.#takeGroup());
      const piece = this.#takePiece();
      this.#sent = (this.#sent + 1) >>> 0;
      this.#unacknowledged.push(piece);
      this.#windowBytes -= piece.length;
      this.#publish(this.#outgoing.length > 0 ? KIND.more : KIND.last, piece);
    }
  };

  #takeGroup(): unknown[] {
    let [count, bytes] = [0, 0];
    while (count < this.#queue.length && bytes < GROUP_BYTES) bytes += weightOf(this.#queue[count++]);
    return this.#queue.splice(0, count);
  }

  /** Moves as much as fits of what is being sent into a piece, after the room for its header. */
  #takePiece(): Buffer {
    const outgoing = this.#outgoing;
    const wanted = outgoing.reduce((sum, part) => sum + part.length, PIECE.bytes);
    const length = Math.min(wanted, MAX_PIECE_BYTES, this.#parts.transport.maxMessageBytes);
    const piece = (length === MAX_PIECE_BYTES && sparePieces.pop()) || Buffer.allocUnsafe(length);
    for (let at = PIECE.bytes; at < length;) {
      const taken = outgoing[0].subarray(0, length - at);
      piece.set(taken, at);
      at += taken.length;
      if (taken.length < outgoing[0].length) outgoing[0] = outgoing[0].subarray(taken.length);
      else outgoing.shift();
    }
    return piece;
  }

  #release(piece: Buffer): void {
    this.#windowBytes += piece.length;
    if (piece.length === MAX_PIECE_BYTES && sparePieces.length < MAX_SPARE_PIECES) sparePieces.push(piece);
  }

  #publish(kind: number, piece: Buffer = Buffer.allocUnsafe(PIECE.bytes)): void {
    const { number, isCaller, member, transport, topic } = this.#parts;
    piece.set([PROTOCOL, kind, Number(isCaller), 0]);
    piece.writeUInt32LE(number, PIECE.session);
    piece.set(member, PIECE.member);
    piece.writeUInt32LE(this.#sent, PIECE.sent);
    piece.writeUInt32LE(this.#received, PIECE.received);
    this.#unreportedBytes = 0;
    transport.publish(topic, piece);
  }
}
