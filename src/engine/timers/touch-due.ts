// Device code that brings the slots of the timers that are due into a CPU's cache, before one lane walks to them.

import { assume, recordAt, unroll } from '../../compiler/intrinsics.js';
import { BYTES } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';
import { MAX_CAPACITY, type Table } from '../code/key-table.js';
import { levelOf, LEVELS, NODE_SIZE, nodesIn } from '../code/timer-index.js';
import type { TypePlan } from '../plan.js';

const LINE_BYTES = 64;
const MAX_LISTED = 1024;

/** Room for the due nodes of two levels, which one lane's types take turns to use. */
export function nodeLists(wanted: number) {
  const most = Math.min(wanted, MAX_LISTED);
  return { most, parents: new Uint32Array(most + NODE_SIZE), blocks: new Uint32Array(most + NODE_SIZE) };
}

/**
 * A walk goes depth first, and so waits for each cache miss in turn. This lists the first nodes that are due a level at a
 * time, and then loads their slots, in loops where the misses overlap. The caller has to store the result, or the loads
 * are optimised away.
 */
export function touchDue(type: TypePlan, table: Table, due: bigint, lists: ReturnType<typeof nodeLists>): number {
  const { most, parents, blocks } = lists;
  let [blockCount, touched] = [1, 0];
  blocks[0] = 0;
  for (let level = LEVELS - 1; level >= 0; level--) {
    const [nodes, count, parentCount] = [levelOf(type, table, level), nodesIn(level, table.capacity), blockCount];
    for (let i = 0; i < parentCount; i++) {
      const first = assume((parents[i] = blocks[i]) * NODE_SIZE, 0, MAX_CAPACITY);
      // A node's children lie in up to three cache lines.
      unroll(
        3,
        (half) => void (touched ^= Number(nodes[Math.min(first + ((half * (NODE_SIZE - 1)) >> 1), count - 1)] & 1n)),
      );
    }
    blockCount = 0;
    for (let i = 0; i < parentCount && blockCount < most; i++) {
      const first = assume(parents[i] * NODE_SIZE, 0, MAX_CAPACITY);
      for (let node = first, end = Math.min(first + NODE_SIZE, count); node < end; node++) {
        blocks[blockCount] = node;
        blockCount = assume(blockCount + Number(nodes[node] >= due), 0, most + NODE_SIZE - 1);
      }
    }
  }
  const step = Math.max(1, Math.floor(LINE_BYTES / type.slotBytes));
  for (let i = 0; i < blockCount; i++) {
    const first = assume(blocks[i] * NODE_SIZE, 0, MAX_CAPACITY);
    for (let slot = first; slot <= first + NODE_SIZE; slot += step)
      touched ^= recordAt<View<number>>(table.slots, Math.min(slot, table.capacity) * type.slotBytes, BYTES)[0];
  }
  return touched;
}
