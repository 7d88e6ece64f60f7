import { undoBytesOf, type Method } from '../plan.js';
import type { Wiring } from '../wiring.js';

/**
 * The ring is 8-byte words in host memory, each with one writer. The low half of a word is data, and the high half is a
 * tag: the sequence number of its entry, or the number of a launch. So each word says by itself whether it is new, and
 * neither side needs a fence.
 *
 * A request is its call record's words, with a header in the first and the time in the second. A reply is its failure,
 * then its value.
 */
export interface RingLayout {
  /** The most calls that the kernel takes at once. */
  readonly burst: number;
  readonly entries: number;
  /** Where entry 0 starts, and how far apart entries are, in words. */
  readonly requests: number;
  readonly requestStride: number;
  readonly replies: number;
  readonly replyStride: number;
  /** Where a batch's events go, and how many words of them fit. */
  readonly events: number;
  readonly eventWords: number;
  /** Where a batch's counts of rounds and sends go, or 0 if no one wants them. */
  readonly spent: number;
  readonly words: number;
  /** The largest call record and undo log of any method. */
  readonly recordBytes: number;
  readonly undoBytes: number;
  /** The id of the entry that ends a batch in which some call may have sent or emitted. It runs the batch's rounds. */
  readonly finishId: number;
}

export const RING_LANES = 256;

/** The host tags this word with the launch that is to park. */
export const PARK_WORD = 0;
/** The host tags this word with a sequence number, and no one wants the calls before that any more. */
export const ABANDON_WORD = 1;
/** A launch that has parked tags these, and gives the first entry that it did not take and any obstacle to that. */
export const PARKED_WORD = 16;
export const OBSTACLE_WORD = 17;

export const HEADER_WORD = 0;
export const TIME_WORD = 1;
/** A header has the method's id, above that how many entries are left in the burst, and then the burst's flag. */
export const LEFT_SHIFT = 16;
export const ID_MASK = (1 << LEFT_SHIFT) - 1;
/** One lane runs all of the burst in order, since its calls add to the mailbox. */
export const IN_ORDER = 1 << 30;
/** The words of an entry with no method. */
export const BARE_REQUEST_WORDS = 2;
/** The reply to a finishing entry is how many words of events it wrote, or this if the host has to take over. */
export const UNFINISHED = 1 << 30;

export const SPENT_WORDS = 2;

const BURSTS = 4;
const RECORDS_BYTES = 1 << 20;
const UNDO_BYTES = 32 << 20;
/** More events than this are copied sooner than one lane can write them out. */
const EVENT_WORDS = 512;

export function ringLayoutOf({ plan, hasOutput }: Wiring, maxBurst: number, isCounted = false): RingLayout {
  const most = (size: (method: Method) => number, least: number): number =>
    plan.methods.reduce((best, method) => Math.max(best, method ? size(method) : 0), least);
  const recordBytes = most((method) => method.recordBytes, 16);
  const undoBytes = undoBytesOf(plan.types);
  const burst = Math.max(1, Math.floor(Math.min(maxBurst, RECORDS_BYTES / recordBytes, UNDO_BYTES / undoBytes)));
  const entries = BURSTS * burst;
  // A short request then lies in one cache line, which is one read across the bus.
  const requestStride = 8 * Math.ceil(most((method) => method.requestWords, BARE_REQUEST_WORDS) / 8);
  const replyStride = 1 + most((method) => method.replyWords, 0);
  const requests = 2 * PARKED_WORD;
  const replies = requests + entries * requestStride;
  const [events, eventWords] = [replies + entries * replyStride, hasOutput ? EVENT_WORDS : 0];
  const spent = hasOutput && isCounted ? events + eventWords : 0;
  const finishId = plan.methods.length;
  return {
    burst,
    entries,
    requests,
    requestStride,
    replies,
    replyStride,
    events,
    eventWords,
    spent,
    words: events + eventWords + (spent ? SPENT_WORDS : 0),
    recordBytes,
    undoBytes,
    finishId,
  };
}
