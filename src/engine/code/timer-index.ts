// The timer index: a tree over a table's slots, in which each node has a bound on the earliest timer beneath it. A turn
// touches it only to make a bound earlier, so putting a timer off costs nothing more than the store to its slot. A walk
// goes down only where a bound is due, and makes those bounds exact again.

import { assume, recordAt, relaxed, unroll } from '../../compiler/intrinsics.js';
import { LONG_WORDS } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';
import { trackedBytesOf } from '../changes/tracking.js';
import type { TypePlan } from '../plan.js';
import { COUNTER, MAX_CAPACITY, type Table } from './key-table.js';
import { slotAt } from './slot.js';

/**
 * A slot and the index hold a time as its earliness, which is this less the time. So zeroed memory has no timer, and the
 * greatest is the next to fire.
 */
const END_OF_TIME = 2n ** 53n;

/** Takes a safe integer. */
export const earlinessOf = (atMs: number): bigint =>
  BigInt.asUintN(64, END_OF_TIME - BigInt(assume(atMs, -Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER)));

export const timeOf = (earliness: bigint): number =>
  earliness === 0n ? Infinity : Number(BigInt.asIntN(64, END_OF_TIME - earliness));

/** For the host: `earlinessOf`, and `timeOf` the earliness that starts at `words[at]`. */
export const earlinessOnHost = (atMs: number): bigint => END_OF_TIME - BigInt(atMs);
export const timeOfWords = (words: Uint32Array, at: number): number =>
  words[at] === 0 && words[at + 1] === 0 ? Infinity : (2 ** 21 - words[at + 1]) * 2 ** 32 - words[at];

const earlier = (a: bigint, b: bigint): bigint => (a > b ? a : b);

/** A node covers 16 slots, or 16 nodes of the level below. The root is in the table's counters, above the last level. */
const NODE_BITS = 4;
export const LEVELS = 6;
export const NODE_SIZE = 1 << NODE_BITS;

export const nodesIn = (level: number, capacity: number): number => (capacity >>> (NODE_BITS * (level + 1))) + 1;

/** The levels follow the slots and any change list, lowest first. */
function offsetOfLevel(type: TypePlan, capacity: number, level: number): number {
  let offset = type.tracking ? trackedBytesOf(type, capacity) : (capacity + 1) * type.slotBytes;
  for (let below = 0; below < level; below++) offset += 8 * nodesIn(below, capacity);
  return offset;
}

/** The size of a table with its index. */
export const indexedBytesOf = (type: TypePlan, capacity: number): number => offsetOfLevel(type, capacity, LEVELS);

export const levelOf = (type: TypePlan, { slots, capacity }: Table, level: number): View<bigint> =>
  recordAt(slots, offsetOfLevel(type, capacity, level), LONG_WORDS);

/** One of the `COUNTER`s that hold an earliness, as an array of one. */
export const earlinessIn = ({ counters }: Table, word: number): View<bigint> =>
  recordAt(counters, 4 * word, LONG_WORDS);

/** An atomic maximum. It gives whether the value was greater. */
export function raise<V extends number | bigint>(values: View<V>, index: number, value: V): boolean {
  for (let seen = relaxed.load(values, index); seen < value;) {
    const found = relaxed.compareExchange(values, index, seen, value);
    if (found === seen) return true;
    seen = found;
  }
  return false;
}

/** Makes the bounds above a slot at least this early. Many lanes may do so at once. */
export function indexTimer(type: TypePlan, table: Table, slot: number, earliness: bigint): void {
  const nodes = levelOf(type, table, 0);
  let [node, last, start] = [slot >>> 0, table.capacity, 0];
  for (let level = 0; level < LEVELS; level++) {
    node >>>= NODE_BITS;
    last >>>= NODE_BITS;
    // Whichever lane made a node that early takes care of those above it.
    if (!raise(nodes, (start + node) >>> 0, earliness)) return;
    start = (start + last + 1) >>> 0;
  }
  raise(earlinessIn(table, COUNTER.nextTimer), 0, earliness);
}

/** Is given each timer that is due. `timer` is its position among its type's, as a constant. */
export type OnDue = (slot: number, timer: number, earliness: bigint) => void;

/** Gives the earliness of a slot's next timer, and calls `onDue` for each that is at least `due`. */
export function scanSlot(type: TypePlan, slots: View<number>, slot: number, due: bigint, onDue?: OnDue): bigint {
  const { timers } = slotAt(type, slots, slot);
  let next = 0n;
  unroll(type.timers.length, (timer) => {
    const earliness = timers[type.timers[timer]];
    next = earlier(earliness, next);
    if (onDue && earliness >= due) onDue(slot, timer, earliness);
  });
  return next;
}

/** Adds the timers of an actor that has been copied into a slot. */
export function indexSlot(type: TypePlan, table: Table, slot: number): void {
  if (type.timers.length > 0) indexTimer(type, table, slot, scanSlot(type, table.slots, slot, 0n));
}

/** Works out a node's bound afresh. */
type Visit = (node: number) => bigint;

/** Gives the greatest of `count` nodes, after visiting those that are due. */
function visitNodes(nodes: View<bigint>, first: number, count: number, due: bigint, visit: Visit | undefined): bigint {
  let next = 0n;
  for (let node = assume(first, 0, MAX_CAPACITY), end = assume(first + count, 0, MAX_CAPACITY); node < end; node++) {
    let bound = nodes[node];
    if (visit && bound >= due) nodes[node] = bound = visit(node);
    next = earlier(bound, next);
  }
  return next;
}

/** Visits a node of `level`, given how to visit its children. With no `below`, their bounds are taken as they are. */
const visitOf =
  (type: TypePlan, table: Table, level: number, due: bigint, below: Visit | undefined): Visit =>
  (node) => {
    const count = Math.min(NODE_SIZE, nodesIn(level - 1, table.capacity) - node * NODE_SIZE);
    return visitNodes(levelOf(type, table, level - 1), node * NODE_SIZE, count, due, below);
  };

/** Visits a node of level 1, which is the share of one lane in a walk by many. */
export function visitOfSlots(type: TypePlan, table: Table, due: bigint, onDue?: OnDue): Visit {
  return visitOf(type, table, 1, due, (node) => {
    const first = assume(node * NODE_SIZE, 0, MAX_CAPACITY);
    const end = Math.min(first + NODE_SIZE, assume(table.capacity, 0, MAX_CAPACITY) + 1);
    let next = 0n;
    // With no branch on what they hold, the slots' cache misses overlap.
    for (let slot = first; slot < end; slot++) next = earlier(scanSlot(type, table.slots, slot, due), next);
    if (onDue && next >= due) for (let slot = first; slot < end; slot++) scanSlot(type, table.slots, slot, due, onDue);
    return next;
  });
}

/** One lane's share of a walk by many. `walkFromRoot` has to follow, with no `lowest`. */
export function walkShare(type: TypePlan, table: Table, node: number, due: bigint, onDue?: OnDue): void {
  visitNodes(levelOf(type, table, 1), node, 1, due, visitOfSlots(type, table, due, onDue));
}

/** Walks the index on one lane, down to level 1, whose nodes `lowest` visits. */
export function walkFromRoot(type: TypePlan, table: Table, due: bigint, lowest?: Visit): void {
  const above = (level: number, below: Visit | undefined): Visit => visitOf(type, table, level, due, below);
  const [root, top] = [earlinessIn(table, COUNTER.nextTimer), levelOf(type, table, LEVELS - 1)];
  const visit = above(5, above(4, above(3, above(2, lowest))));
  if (root[0] >= due) root[0] = visitNodes(top, 0, nodesIn(LEVELS - 1, table.capacity), due, visit);
}
