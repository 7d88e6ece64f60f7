// Claims and commits as messages of a shard's log: see docs/storage-format.md.

import { GpuActorsError } from '../../base/errors.js';
import { decoded, encoded } from '../../storage/cbor.js';
import { damaged } from '../../storage/errors.js';
import type { StoreKey, StoreWrite } from '../../storage/store.js';
import type { DurableLog } from './durable-log.js';

/** A body starts with its kind, its position among its commit's parts, and its writer's epoch. */
const PART = { kind: 0, position: 4, epoch: 8, bytes: 16 };
const KIND = { claim: 1, part: 2, lastPart: 3 };

/** A commit is cut into parts of `partBytes`, of which the first is message `seq`. */
export interface CommitPosition {
  readonly seq: number;
  readonly partBytes: number;
}

export interface Commit extends CommitPosition {
  readonly parts: number;
  readonly bytes: number;
  /** No message before this one was still needed when it was written. */
  readonly floor: number;
  /** The `seq` of the commit before it, or 0. */
  readonly previous: number;
  /** `offset` is where the value lies in the commit. */
  readonly writes: readonly (StoreWrite & { offset: number })[];
}

type Index = [floor: number, entries: [key: StoreKey, length: number | null][], previous: number];

export const ownershipLost = (): GpuActorsError =>
  new GpuActorsError('STATE_CONFLICT', 'Another silo has taken this shard over. Call again, and that one will answer.');

function headerOf(kind: number, position: number, epoch: number): Buffer {
  const header = Buffer.alloc(PART.bytes);
  header.writeUInt32LE(kind, PART.kind);
  header.writeUInt32LE(position, PART.position);
  header.writeDoubleLE(epoch, PART.epoch);
  return header;
}

/** Makes this writer the log's only one, and gives its epoch: the sequence of its claim. */
export async function claim(log: DurableLog): Promise<number> {
  for (;;) {
    const epoch = (await log.state()).lastSeq + 1;
    if (await log.append(epoch, [headerOf(KIND.claim, 0, epoch), log.random.bytes(16)])) return epoch;
  }
}

/** What a writer knows before a commit. With no `floor`, no earlier message is still needed. */
export interface WriterState {
  readonly epoch: number;
  readonly seq: number;
  readonly floor: number | undefined;
  readonly previous: number;
}

/** Appends a commit, in as many parts as it needs. It gives nothing if another writer has claimed the log. */
export async function appendCommit(
  log: DurableLog,
  { epoch, seq, floor = seq, previous }: WriterState,
  writes: readonly StoreWrite[],
): Promise<Commit | undefined> {
  const entries: Index[1] = writes.map(({ key, value }) => [key, value?.length ?? null]);
  const index = encoded([floor, entries, previous] satisfies Index);
  const length = Buffer.alloc(4);
  length.writeUInt32LE(index.length);
  let bytes = length.length + index.length;
  const placed = writes.map(({ key, value }) => {
    const offset = bytes;
    bytes += value?.length ?? 0;
    return { key, value, offset };
  });
  const partBytes = log.maxBodyBytes - PART.bytes;
  const parts = cutInto(partBytes, [length, index, ...writes.flatMap(({ value }) => value ?? [])]);
  for (const [position, pieces] of parts.entries()) {
    const header = headerOf(position + 1 < parts.length ? KIND.part : KIND.lastPart, position, epoch);
    if (!(await log.append(seq + position, [header, ...pieces]))) return undefined;
  }
  return { seq, partBytes, parts: parts.length, bytes, floor, previous, writes: placed };
}

/** Cuts values into parts of `partBytes` each, without copying them. */
function cutInto(partBytes: number, values: readonly Uint8Array[]): Uint8Array[][] {
  const parts: Uint8Array[][] = [];
  let room = 0;
  for (let value of values) {
    while (value.length > 0) {
      if (room === 0) room = (parts.push([]), partBytes);
      const taken = Math.min(room, value.length);
      parts.at(-1)!.push(value.subarray(0, taken));
      [value, room] = [value.subarray(taken), room - taken];
    }
  }
  return parts;
}

/** The whole commits before a claim. Parts whose writer was cut off before its last are left out. */
export async function* commitsBefore(log: DurableLog, epoch: number): AsyncGenerator<Commit> {
  let parts: Buffer[] = [];
  let writer: number | undefined;
  for await (const [seq, body] of log.readAll((await log.state()).firstSeq, epoch)) {
    // A newer owner has purged messages that may have deleted keys, so what has been read is out of date.
    if (!body && writer !== undefined) throw ownershipLost();
    if (!Buffer.isBuffer(body)) {
      parts = [];
      continue;
    }
    const [kind, position] = [body.readUInt32LE(PART.kind), body.readUInt32LE(PART.position)];
    if (kind !== KIND.claim && writer !== undefined && body.readDoubleLE(PART.epoch) < writer)
      throw damaged(`message ${seq} of a shard's log is from an owner that had been replaced`);
    writer = body.readDoubleLE(PART.epoch);
    if (position === 0) parts = [];
    if (kind === KIND.claim || position !== parts.length) continue;
    parts.push(body.subarray(PART.bytes));
    if (kind === KIND.lastPart) yield commitOf(seq - position, parts.splice(0));
  }
}

function commitOf(seq: number, parts: readonly Buffer[]): Commit {
  const whole = Buffer.concat(parts);
  let end = 4 + whole.readUInt32LE();
  const [floor, entries, previous] = decoded<Index>(whole.subarray(4, end));
  const writes = entries.map(([key, length]) => ({
    key,
    offset: end,
    value: length === null ? undefined : whole.subarray(end, (end += length)),
  }));
  return { seq, partBytes: parts[0].length, parts: parts.length, bytes: whole.length, floor, previous, writes };
}

/** Some of a commit's bytes, or nothing if they have been purged. */
export async function readSpan(
  log: DurableLog,
  { seq, partBytes }: CommitPosition,
  offset: number,
  length: number,
): Promise<Uint8Array | undefined> {
  const span = new Uint8Array(length);
  const first = Math.floor(offset / partBytes);
  let [skipped, filled] = [offset - first * partBytes, 0];
  for await (const [, body] of log.readAll(seq + first, seq + Math.ceil((offset + length) / partBytes))) {
    if (!Buffer.isBuffer(body)) return undefined;
    filled += body.copy(span, filled, PART.bytes + skipped);
    skipped = 0;
  }
  return span;
}
