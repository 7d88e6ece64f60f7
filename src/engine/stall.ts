/**
 * Why a turn could not finish without the host. The turn is rolled back, the host removes the cause, and the turn runs
 * again. Kernels report stalls in place of a failure's number, so they are numbered above any failure.
 */
export const STALL = {
  noSlot: 2 ** 30,
  messagesFull: 2 ** 30 + 1,
  eventsFull: 2 ** 30 + 2,
  /** A long turn saw the stop word set. It runs again only if its batch is still wanted. */
  interrupted: 2 ** 30 + 3,
  heapFull: 2 ** 30 + 4,
};

export const isStall = (failure: number): boolean => failure >= STALL.noSlot;
