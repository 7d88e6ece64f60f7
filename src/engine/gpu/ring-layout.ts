import { undoBytesOf, type Plan } from '../plan.js';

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
  readonly words: number;
  /** The largest call record and undo log of any method. */
  readonly recordBytes: number;
  readonly undoBytes: number;
}

export const RING_LANES = 256;

/** The host tags this word with the launch that is to park. */
export const PARK_WORD = 0;
/** The host tags this word with a sequence number, and no one wants the entries before that any more. */
export const ABANDON_WORD = 1;
/** A launch that has parked tags this word, and gives the sequence number of the first entry that it did not take. */
export const PARKED_WORD = 16;

/** A header is the method's id, and above that the size of the burst that the entry starts. */
export const BURST_SHIFT = 16;
export const HEADER_WORD = 0;
export const TIME_WORD = 1;
/** The words of a call with no method. */
export const BARE_REQUEST_WORDS = 2;
/** Set in a reply's failure when the call added a key to its type's table. */
export const CLAIMED = 1 << 31;

const BURSTS = 4;
const RECORDS_BYTES = 1 << 20;
const UNDO_BYTES = 32 << 20;

export function ringLayoutOf({ types, methods }: Plan, maxBurst: number): RingLayout {
  const most = (size: (method: Plan['methods'][number] & object) => number, least: number): number =>
    methods.reduce((best, method) => Math.max(best, method ? size(method) : 0), least);
  const recordBytes = most((method) => method.recordBytes, 16);
  const undoBytes = Math.max(0, ...types.map(undoBytesOf));
  const burst = Math.max(1, Math.floor(Math.min(maxBurst, RECORDS_BYTES / recordBytes, UNDO_BYTES / undoBytes)));
  const entries = BURSTS * burst;
  // A short request then lies in one cache line, which is one read across the bus.
  const requestStride = 8 * Math.ceil(most((method) => method.requestWords, BARE_REQUEST_WORDS) / 8);
  const replyStride = 1 + most((method) => method.replyWords, 0);
  const requests = 2 * PARKED_WORD;
  const replies = requests + entries * requestStride;
  return {
    burst,
    entries,
    requests,
    requestStride,
    replies,
    replyStride,
    words: replies + entries * replyStride,
    recordBytes,
    undoBytes,
  };
}
