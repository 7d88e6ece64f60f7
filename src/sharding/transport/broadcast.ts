// Messages to every member, such as heartbeats. A value that is too large for one message goes in pieces.

import { LRUCache } from 'lru-cache';
import { decodeValue, encodeValue } from '../../base/codec.js';
import { PROTOCOL, type Transport } from './transport.js';

/** A piece starts with a number that all of its value's pieces share, its position among them, and their count. */
const PIECE = { value: 0, position: 6, count: 8, bytes: 10 };
const VALUE_BYTES = PIECE.position - PIECE.value;
/** Values whose last piece was lost are forgotten once there are this many. */
const MAX_UNFINISHED = 256;

/** Sends a value to every subscriber of the topic. It may be lost. */
export function broadcast(transport: Transport, topic: string, value: unknown): void {
  const [whole, room] = [encodeValue(value), transport.maxMessageBytes - PIECE.bytes];
  const [header, count] = [Buffer.alloc(PIECE.bytes), Math.ceil(whole.length / room)];
  header.set(transport.random.bytes(VALUE_BYTES), PIECE.value);
  header.writeUInt16LE(count, PIECE.count);
  for (let position = 0; position < count; position++) {
    header.writeUInt16LE(position, PIECE.position);
    const body = whole.subarray(position * room, (position + 1) * room);
    transport.publish(`v${PROTOCOL}.${topic}`, Buffer.concat([header, body]));
  }
}

export function onBroadcast<T>(transport: Transport, topic: string, onValue: (value: T) => void): void {
  const unfinished = new LRUCache<number, Buffer[]>({ max: MAX_UNFINISHED });
  function completedBy(piece: Buffer): { value: T } | undefined {
    const number = piece.readUIntLE(PIECE.value, VALUE_BYTES);
    const bodies = unfinished.get(number) ?? [];
    unfinished.delete(number);
    if (piece.readUInt16LE(PIECE.position) !== bodies.length) return undefined;
    if (bodies.push(piece.subarray(PIECE.bytes)) === piece.readUInt16LE(PIECE.count))
      return { value: decodeValue<T>(Buffer.concat(bodies)) };
    unfinished.set(number, bodies);
    return undefined;
  }
  transport.subscribe(`v${PROTOCOL}.${topic}`, (piece) => {
    let completed;
    try {
      completed = completedBy(piece);
    } catch {
      // Some other program published it.
    }
    if (completed) onValue(completed.value);
  });
}
