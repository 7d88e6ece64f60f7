/**
 * What can keep a turn from running, until the host has made room for it. The turn changes nothing and is run again.
 * They are reported as failures are, and are numbered above any of those.
 */
export const STALL = { noSlot: 2 ** 30, messagesFull: 2 ** 30 + 1, eventsFull: 2 ** 30 + 2 };

export const isStall = (failure: number): boolean => failure >= STALL.noSlot;
