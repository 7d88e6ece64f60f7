/**
 * What can keep a turn from running, until the host has made room for it. The turn changes nothing and is run again.
 * They are reported as failures are, and are numbered above any of those.
 */
export const OBSTACLE = { noSlot: 2 ** 30, mailFull: 2 ** 30 + 1, eventsFull: 2 ** 30 + 2 };

export const isObstacle = (failure: number): boolean => failure >= OBSTACLE.noSlot;
