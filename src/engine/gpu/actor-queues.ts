import { assume, popcount, relaxed, type Group } from '../../compiler/intrinsics.js';
import { u32, u64 } from '../../schema/types.js';
import { NO_SLOT } from '../code/key-table.js';

/** The size of a group that uses these queues, and so the most messages that they hold. */
export const QUEUE_LANES = 256;
/** Stands for no message, at the end of a queue. */
export const END = 0xffff;

const MASK_WORDS = QUEUE_LANES / 32;
const TABLE_BITS = 9;
const TABLE_SIZE = 1 << TABLE_BITS;

/** Where an actor is. `slot` is `NO_SLOT` if its table has no room for it. */
export interface Location {
  typeId: number;
  slot: number;
}

/**
 * Sorts a group's messages, one for each lane, into a linked queue for each actor, with constant work for each. A hash
 * table in shared memory gives each actor to one lane, and a bit mask of that actor's messages puts them in order.
 * `heads` and `links` get `spare` more elements, for queues that the caller makes itself.
 */
export function actorQueues(group: Group, spare = 0) {
  const actors = group.shared<bigint>(u64, QUEUE_LANES);
  /** One more than the lane that owns each entry, or 0. */
  const table = group.shared(u32, TABLE_SIZE);
  const masks = group.shared(u32, MASK_WORDS * QUEUE_LANES);
  const located = group.shared(u32, 1);
  /** The first message in each lane's queue, and the one after each message. */
  const [heads, links] = [group.shared(u32, QUEUE_LANES + spare), group.shared(u32, QUEUE_LANES + spare)];

  function ownerOf(message: number): number {
    const actor = actors[message];
    const hash = Math.imul(Number(BigInt.asUintN(32, actor)) ^ (Number(actor >> 32n) << 24), 0x9e3779b1);
    for (let entry = hash >>> (32 - TABLE_BITS); ; entry = (entry + 1) & (TABLE_SIZE - 1)) {
      const found = relaxed.compareExchange(table, entry, 0, message + 1);
      const owner = found === 0 ? message : assume(found - 1, 0, QUEUE_LANES - 1);
      if (actors[owner] === actor) return owner;
    }
  }

  /** The first message in a lane's mask, from `from` on. */
  function firstIn(lane: number, from: number): number {
    for (let at = from; at < QUEUE_LANES; at = (at | 31) + 1) {
      const bits = masks[(at >> 5) * QUEUE_LANES + lane] >>> at;
      if (bits !== 0) return at + popcount((bits - 1) & ~bits);
    }
    return END;
  }

  /**
   * Queues the first `count` messages, up to the first that has no slot, and gives how many that is. A later one might
   * be for the same actor, and must not overtake it. `inOneQueue` gives them all to lane 0.
   */
  function fill(count: number, locate: (message: number) => Location, inOneQueue = false): number {
    group.each((lane) => {
      table[lane] = table[QUEUE_LANES + lane] = 0;
      for (let word = 0; word < MASK_WORDS; word++) masks[word * QUEUE_LANES + lane] = 0;
      if (lane === 0) located[0] = count;
    });
    group.each((message) => {
      if (message >= count) return;
      const { typeId, slot } = locate(message);
      actors[message] = (BigInt(typeId >>> 0) << 32n) | BigInt(slot >>> 0);
      if (slot !== NO_SLOT) return;
      for (let least = count; message < least;) least = relaxed.compareExchange(located, 0, least, message);
    });
    const queued = assume(located[0], 0, QUEUE_LANES);
    group.each((message) => {
      if (message >= queued) return;
      const owner = (links[message] = inOneQueue ? 0 : ownerOf(message));
      relaxed.or(masks, (message >> 5) * QUEUE_LANES + owner, 1 << message);
    });
    group.each((lane) => {
      if (lane >= queued) return;
      heads[lane] = firstIn(lane, 0);
      links[lane] = firstIn(assume(links[lane], 0, QUEUE_LANES - 1), lane + 1);
    });
    return queued;
  }

  return { heads, links, fill, slotOf: (message: number): number => Number(BigInt.asUintN(31, actors[message])) };
}
