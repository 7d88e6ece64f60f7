// Where a silo with no storage keeps what its calls with idempotency keys came to.

import { createHash } from 'node:crypto';
import type { Clock } from '../base/clock.js';
import { decodeValue, encodeValue } from '../base/codec.js';
import { GpuActorsError } from '../base/errors.js';
import { RecordMap } from '../engine/store/record-map.js';
import { forgottenReply, type KeptReply, type ReplyStore } from './idempotency.js';

const RECENT_LIMITS = { keys: 2 ** 24, replyBytes: 256 << 20 };

const HOUR_MS = 3_600_000;
const KEY_LIFETIME_MS = 24 * HOUR_MS;
const DIGEST_WORDS = 4;
const BLOCK_BYTES = 1 << 20;

/** The keys that were first used in one hour, which are forgotten together. Beside each are its reply's block and offset. */
interface Generation {
  readonly endMs: number;
  readonly keys: RecordMap;
}

const digestOf = (key: string): Uint32Array =>
  new Uint32Array(new Uint8Array(createHash('sha256').update(key).digest()).buffer, 0, DIGEST_WORDS);

/**
 * Replies in memory. It knows every key for a day, so that no call runs twice, and refuses new keys rather than forget one sooner. Only
 * replies, which can be large, are dropped for room. All of it lies outside V8's heap.
 */
export class RecentReplies implements ReplyStore {
  readonly #limits: typeof RECENT_LIMITS;
  readonly #clock: Clock;
  readonly #generations: Generation[] = [];
  /** The replies in order, each after its length. The first block here has the number `#firstBlock`. */
  readonly #blocks: Buffer[] = [];
  #firstBlock = 0;
  #filled = 0;
  #bytes = 0;

  constructor(clock: Clock, limits = RECENT_LIMITS) {
    this.#limits = limits;
    this.#clock = clock;
  }

  get(key: string): KeptReply | undefined {
    const place = this.#placeOf(digestOf(key));
    if (!place) return undefined;
    const [block, offset] = [this.#blocks[place[0] - this.#firstBlock], place[1]];
    if (!block) throw forgottenReply(key);
    // The reply's arrays are views of what it is read from.
    const bytes = Buffer.from(block.subarray(offset + 4, offset + 4 + block.readUInt32LE(offset)));
    const [call, form, parts, errors, failedSends, rejection] = decodeValue<never[]>(bytes);
    return { call, form, parts, errors, failedSends, rejection };
  }

  requireRoom(): void {
    const count = this.#generations.reduce((sum, { keys }) => sum + keys.count, 0);
    if (count < this.#limits.keys) return;
    throw new GpuActorsError(
      'OVERLOADED',
      `This call was not run. The silo holds ${count} idempotency keys from the last day, which is the most that it ` +
        'can without `storage`. Use storage, or put many rows under each key with many().',
    );
  }

  set(key: string, { call, form, parts, errors, failedSends, rejection }: KeptReply): void {
    const records = digestOf(key);
    const extras = this.#append(encodeValue([call, form, parts, errors, failedSends, rejection]));
    const known = this.#placeOf(records);
    if (known) return known.set(extras);
    const nowMs = this.#clock.monotonicMs();
    if (!(nowMs < (this.#generations.at(-1)?.endMs ?? -Infinity)))
      this.#generations.push({ endMs: nowMs + HOUR_MS, keys: new RecordMap(DIGEST_WORDS, 0, DIGEST_WORDS) });
    this.#generations.at(-1)!.keys.add({ records, extras }, 0);
  }

  #placeOf(digest: Uint32Array): Uint32Array | undefined {
    const [generations, nowMs] = [this.#generations, this.#clock.monotonicMs()];
    while (generations.length > 0 && nowMs >= generations[0].endMs + KEY_LIFETIME_MS) generations.shift();
    return generations.find(({ keys }) => keys.has(digest, 0))?.keys.find(digest, 0)!.extras;
  }

  /** Gives the block and the offset. The newest reply is kept whatever its size. */
  #append(reply: Buffer): Uint32Array {
    const [blocks, length] = [this.#blocks, 4 + reply.length];
    if (blocks.length === 0 || this.#filled + length > blocks.at(-1)!.length) {
      blocks.push(Buffer.alloc(Math.max(BLOCK_BYTES, length)));
      [this.#filled, this.#bytes] = [0, this.#bytes + blocks.at(-1)!.length];
      for (; blocks.length > 1 && this.#bytes - blocks[0].length > this.#limits.replyBytes; this.#firstBlock++)
        this.#bytes -= blocks.shift()!.length;
    }
    const [block, offset] = [blocks.at(-1)!, this.#filled];
    reply.copy(block, block.writeUInt32LE(reply.length, offset));
    this.#filled += length;
    return Uint32Array.of(this.#firstBlock + blocks.length - 1, offset);
  }
}
