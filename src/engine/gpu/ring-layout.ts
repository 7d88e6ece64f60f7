// The ring is 8-byte words in host memory, each with one writer. The low half of a word is data, and the high half is a
// tag: the sequence number of its entry, or the number of a launch. So each word says by itself whether it is new, and
// neither side needs a fence.
//
// A request is its call record's words, with a header in the first and the time in the second. A reply is its failure,
// then its value.
//
// Entries are published alone or as a burst. A lone entry has all of its first `polledWords` written, so the kernel
// knows from their tags that it has the whole call. The headers of a burst have `HEADER.burstTag` in their tags.

import type { Analysis } from '../analysis.js';
import { callableMethodsOf, undoBytesOf, type Method } from '../plan.js';

export type RingLayout = Readonly<ReturnType<typeof ringLayoutOf>>;

/** The number of call records for lone calls, after a burst's. The kernel polls into one while it runs the other. */
export const LONE_RECORDS = 2;

/** The positions of the ring's control words. */
export const CONTROL = {
  /** The host tags this word with the launch that is to park. */
  park: 0,
  /** The host tags this word with a sequence number, to have the calls before that skipped. */
  abandon: 1,
  /** A launch that parks tags these with its number, and writes the first entry that it did not take, and any stall. */
  parked: 16,
  stall: 17,
};

/** The first two words of a request, which are all that an entry with no method has. */
export const REQUEST = { header: 0, time: 1, bareWords: 2 };
/** A request's header has its method's id. In a burst it also has how many entries are left, and flags. */
export const HEADER = {
  idMask: 0xffff,
  leftShift: 16,
  /** Makes one lane run all of the burst in order, since its calls add to the outboxes, or log. */
  inOrder: 1 << 30,
  /** Marks the tag of a burst's header. No sequence number has this bit. */
  burstTag: 1 << 31,
};
/** The reply to a finishing entry is how many words of events it wrote, or this if the host has to take over. */
export const UNFINISHED = 1 << 30;

export const USAGE_WORDS = 2;

const BURSTS = 4;
/** One GPU cache line. */
const MAX_POLLED_WORDS = 16;
const RECORDS_BYTES = 1 << 20;
const UNDO_BYTES = 32 << 20;
/** The most words of events that go through the ring. More than this are faster to copy than for one lane to write. */
const EVENT_WORDS = 512;

export function ringLayoutOf({ plan, hasOutput }: Analysis, maxBurst: number, isCounted = false) {
  const most = (size: (method: Method) => number, least: number): number =>
    callableMethodsOf(plan).reduce((best, method) => Math.max(best, method ? size(method) : 0), least);
  const recordBytes = most((method) => method.recordBytes, 16);
  const undoBytes = undoBytesOf(plan.types);
  const burst = Math.max(1, Math.floor(Math.min(maxBurst, RECORDS_BYTES / recordBytes, UNDO_BYTES / undoBytes)));
  const entries = BURSTS * burst;
  const requestWords = most((method) => method.requestWords, REQUEST.bareWords);
  // A short request then lies in one cache line, which is one read across the bus.
  const requestStride = 8 * Math.ceil(requestWords / 8);
  const replyStride = 1 + most((method) => method.replyWords, 0);
  const requests = 2 * CONTROL.parked;
  const replies = requests + entries * requestStride;
  const [events, eventWords] = [replies + entries * replyStride, hasOutput ? EVENT_WORDS : 0];
  const usage = hasOutput && isCounted ? events + eventWords : 0;
  return {
    /** The most calls that the kernel takes at once. */
    burst,
    entries,
    /** How many words of the next entry the kernel reads each time that it polls. */
    polledWords: Math.min(requestWords, MAX_POLLED_WORDS),
    /** Where entry 0 starts, and how far apart entries are, in words. */
    requests,
    requestStride,
    replies,
    replyStride,
    /** Where a batch's events go, and how many words of them fit. */
    events,
    eventWords,
    /** Where a batch's counts of rounds and sends go, or 0 if no one wants them. */
    usage,
    words: events + eventWords + (usage ? USAGE_WORDS : 0),
    /** The largest call record and undo log of any method. */
    recordBytes,
    undoBytes,
    /** Room for the kernel's call records. */
    inboxBytes: (LONE_RECORDS + burst) * recordBytes,
    /** The id of the entry that ends a batch in which some call may have sent or emitted. It runs the batch's rounds. */
    finishId: plan.methods.length,
  };
}
