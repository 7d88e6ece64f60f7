import { randomInt } from 'node:crypto';
import { deserialize, serialize } from 'node:v8';
import { LRUCache } from 'lru-cache';
import type { Nats } from './connection.js';
import { PROTOCOL } from './session.js';

/** A piece starts with a number that all of its value's pieces share, its position among them, and their count. */
const PIECE = { value: 0, position: 6, count: 8, bytes: 10 };
const VALUE_BYTES = PIECE.position - PIECE.value;
/** Values whose last piece was lost are forgotten once there are this many. */
const MAX_UNFINISHED = 256;

const subjectOf = (nats: Nats, topic: string): string => nats.subject(`v${PROTOCOL}`, topic);

/** Tells whoever listens, at most once. A value may be larger than NATS lets a message be. */
export function broadcast(nats: Nats, topic: string, value: unknown): void {
  const [whole, room] = [serialize(value), nats.payloadBytes - PIECE.bytes];
  const [header, count] = [Buffer.alloc(PIECE.bytes), Math.ceil(whole.length / room)];
  header.writeUIntLE(randomInt(2 ** (8 * VALUE_BYTES) - 1), PIECE.value, VALUE_BYTES);
  header.writeUInt16LE(count, PIECE.count);
  for (let position = 0; position < count; position++) {
    header.writeUInt16LE(position, PIECE.position);
    nats.publish(
      subjectOf(nats, topic),
      Buffer.concat([header, whole.subarray(position * room, (position + 1) * room)]),
    );
  }
}

export function onBroadcast<T>(nats: Nats, topic: string, onValue: (value: T) => void): void {
  const unfinished = new LRUCache<number, Buffer[]>({ max: MAX_UNFINISHED });
  function completedBy(piece: Buffer): { value: T } | undefined {
    const number = piece.readUIntLE(PIECE.value, VALUE_BYTES);
    const bodies = unfinished.get(number) ?? [];
    unfinished.delete(number);
    if (piece.readUInt16LE(PIECE.position) !== bodies.length) return undefined;
    if (bodies.push(piece.subarray(PIECE.bytes)) === piece.readUInt16LE(PIECE.count))
      return { value: deserialize(Buffer.concat(bodies)) as T };
    unfinished.set(number, bodies);
    return undefined;
  }
  nats.listen(subjectOf(nats, topic), (bytes) => {
    let completed;
    try {
      completed = completedBy(Buffer.from(bytes));
    } catch {
      // Some other program published it.
    }
    if (completed) onValue(completed.value);
  });
}
