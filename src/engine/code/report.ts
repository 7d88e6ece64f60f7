/** The words through which a kernel that runs rows reports to the host. */
export const REPORT = {
  words: 8,
  /** How many rows failed. */
  failed: 0,
  /** Set if some turn stalled on a full outbox buffer or heap. */
  bufferFull: 1,
  /** One more than the id of a type that had no slot for some row. */
  noSlot: 2,
  /** How many places were asked for in each outbox buffer. */
  sends: 3,
  events: 4,
  /** How many messages were past the buffer's `room`. */
  dropped: 5,
  /** GPUs only: the number of long runs, and the host's request to give up. */
  longRuns: 6,
  stop: 7,
};
