import { decodeValue, encodeValue } from '../../base/codec.js';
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

export interface SessionParts {
  readonly number: number;
  readonly isCaller: boolean;
  /** This side's name, as 8 bytes. */
  readonly member: Uint8Array;
  readonly transport: Transport;
  /** Where the other side listens. */
  readonly topic: string;
  onMessage(message: never): void;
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
  #outgoing: Uint8Array = new Uint8Array(0);
  #incoming: Uint8Array[] = [];
  /** The size of each piece that has not been acknowledged. */
  readonly #unacknowledged: number[] = [];
  #windowBytes = WINDOW_BYTES;
  #sent = 0;
  #received = 0;
  /** How much it has received since it last told the other side. */
  #unreportedBytes = 0;
  #silentHeartbeats = 0;
  #isFlushDue = false;
  #isClosed = false;

  constructor(parts: SessionParts) {
    this.#parts = parts;
  }

  send(message: unknown): void {
    if (this.#isClosed) return;
    this.#queue.push(message);
    if (!this.#isFlushDue) this.#parts.transport.clock.immediate(this.flush);
    this.#isFlushDue = true;
  }

  receive(piece: Buffer): void {
    const kind = piece[PIECE.kind];
    const expected = (this.#received + Number(kind !== KIND.heartbeat)) >>> 0;
    if (kind === KIND.reset || piece.readUInt32LE(PIECE.sent) !== expected) return this.close();
    this.#received = expected;
    this.#silentHeartbeats = 0;
    const outstanding = (this.#sent - piece.readUInt32LE(PIECE.received)) >>> 0;
    while (this.#unacknowledged.length > outstanding) this.#windowBytes += this.#unacknowledged.shift()!;
    if (this.#outgoing.length > 0 || (this.#queue.length > 0 && !this.#isFlushDue)) this.flush();
    if (kind === KIND.heartbeat) return;

    if ((this.#unreportedBytes += piece.length) >= WINDOW_BYTES / 4) this.#publish(KIND.heartbeat);
    this.#incoming.push(piece.subarray(PIECE.bytes));
    if (kind !== KIND.last) return;
    const pieces = this.#incoming.splice(0);
    for (const message of decodeValue<never[]>(pieces.length > 1 ? Buffer.concat(pieces) : pieces[0]))
      this.#parts.onMessage(message);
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
    while (!this.#isClosed && this.#windowBytes > 0 && (this.#outgoing.length > 0 || this.#queue.length > 0)) {
      if (this.#outgoing.length === 0) this.#outgoing = encodeValue(this.#takeGroup());
      const body = this.#outgoing.subarray(0, this.#parts.transport.maxMessageBytes - PIECE.bytes);
      this.#outgoing = this.#outgoing.subarray(body.length);
      this.#sent = (this.#sent + 1) >>> 0;
      this.#unacknowledged.push(PIECE.bytes + body.length);
      this.#windowBytes -= PIECE.bytes + body.length;
      this.#publish(this.#outgoing.length > 0 ? KIND.more : KIND.last, body);
    }
  };

  #takeGroup(): unknown[] {
    let [count, bytes] = [0, 0];
    while (count < this.#queue.length && bytes < GROUP_BYTES) bytes += weightOf(this.#queue[count++]);
    return this.#queue.splice(0, count);
  }

  #publish(kind: number, body?: Uint8Array): void {
    const { number, isCaller, member, transport, topic } = this.#parts;
    const piece = Buffer.allocUnsafe(PIECE.bytes + (body?.length ?? 0));
    piece.set([PROTOCOL, kind, Number(isCaller), 0]);
    piece.writeUInt32LE(number, PIECE.session);
    piece.set(member, PIECE.member);
    piece.writeUInt32LE(this.#sent, PIECE.sent);
    piece.writeUInt32LE(this.#received, PIECE.received);
    if (body) piece.set(body, PIECE.bytes);
    this.#unreportedBytes = 0;
    transport.publish(topic, piece);
  }
}
