// Device code for one turn's use of a heap: taking blocks, and undoing its writes to those that were there before.

import type { Failure } from '../../compiler/front/failure.js';
import { assume, canStillFail, fail, giveUp, recordAt, relaxed } from '../../compiler/intrinsics.js';
import { LONG_WORDS, WORDS } from '../../device/routine.js';
import type { View } from '../../schema/value-types.js';
import { STALL } from '../stall.js';
import { CONTROL, isCold, MAX_UNITS, MAX_WAITING, UNIT_BYTES } from './layout.js';

/** A lane's log has room for this many writes, each as an offset and the 8 bytes that were there. */
const LOG_ENTRIES = 32;
export const LOG_BYTES = 16 * LOG_ENTRIES;
/** A full log moves to a block, and is followed there by its count and the block of the log before it. */
export const LOG_UNITS = LOG_ENTRIES + 1;

/** Up to this size, a block is taken by an addition, which never has to be retried. Even if every lane's fails, `top` cannot wrap. */
const MAX_ADDED_UNITS = 1024;

/** Enough for the offset of any byte of a heap. */
const OFFSET_BITS = Math.log2(MAX_UNITS * UNIT_BYTES);

const NO_ROOM: Failure = {
  code: 'OUT_OF_MEMORY',
  message:
    'The turn changed nothing, since there is no room for a list, a map or a set to grow. ' +
    'Remove some elements or actors, or raise limits.deviceBytes and limits.hostBytes.',
};
const TOO_LARGE: Failure = {
  code: 'OUT_OF_MEMORY',
  message:
    'The turn did not run, since the collections of its actor are in host memory and the device has no room for them. ' +
    'Raise limits.deviceBytes.',
};

/** Rounds up to whole units. It divides as a bigint, since most GPUs are slow at f64. */
const unitsFor = (bytes: number): number =>
  Math.min(Number((BigInt(assume(bytes, 0, 2 ** 52)) + BigInt(UNIT_BYTES - 1)) / BigInt(UNIT_BYTES)), MAX_UNITS);

export const longsAt = (memory: View<number>, offset: number): View<bigint> => recordAt(memory, offset, LONG_WORDS);

export function copyBlock(to: View<bigint>, from: View<bigint>, units: number): void {
  for (let i = 0, end = 2 * assume(units, 0, 2 ** 30 - 1); i < end; i++) to[i] = from[i];
}

/** `log` is the lane's. With `alwaysUndoes`, the turn is rolled back even if it does not fail. */
export function openHeap(memory: View<number>, log: View<bigint>, alwaysUndoes: boolean, slot = 0) {
  const control = recordAt<View<number>>(memory, 0, WORDS);
  let [taken, logged, lastLog, logUnits] = [0, 0, 0, 0];

  const isPutOff = (): boolean => ((slot ^ control[CONTROL.prioritySlot]) & control[CONTROL.mask]) !== 0;

  /** Gives a block of zeros, or 0 if there is no room. */
  function tryToAllocate(units: number): number {
    const limit = isPutOff() ? 0 : control[CONTROL.limit];
    let top = relaxed.load(control, CONTROL.top);
    while (top + units <= limit) {
      if (units <= MAX_ADDED_UNITS) {
        top = relaxed.add(control, CONTROL.top, units);
        return top + units <= limit ? top : 0;
      }
      const seen = relaxed.compareExchange(control, CONTROL.top, top, top + units);
      if (seen === top) return top;
      top = seen;
    }
    return 0;
  }

  function allocate(units: number): number {
    taken = assume(Math.min(taken + units, MAX_UNITS), 0, MAX_UNITS);
    const block = tryToAllocate(units);
    if (block !== 0) return block;
    if (isPutOff()) {
      relaxed.store(control, CONTROL.putOff, (slot + 1) >>> 0);
      giveUp(STALL.heapFull);
    }
    if (taken > (control[CONTROL.refusedUnits] - 1) >>> 0) fail(NO_ROOM);
    if (relaxed.add(control, CONTROL.wanting, 1) === 0)
      [control[CONTROL.wantedByFirst], control[CONTROL.slotOfFirst]] = [taken, slot];
    if (relaxed.load(control, CONTROL.wanted) < MAX_UNITS)
      relaxed.add(control, CONTROL.wanted, Math.min(taken, MAX_ADDED_UNITS));
    return giveUp(STALL.heapFull);
  }

  return {
    memory,
    salt: (): number => control[CONTROL.salt],
    allocate,
    tryToAllocate,
    /** Counts the blocks that `run` takes as this turn's, since it needs room for those too. The lane has to run alone. */
    including<T>(run: () => T): T {
      const top = relaxed.load(control, CONTROL.top);
      const result = run();
      taken = assume(Math.min(taken + ((relaxed.load(control, CONTROL.top) - top) >>> 0), MAX_UNITS), 0, MAX_UNITS);
      return result;
    },
    /** Stalls if the greatest of an actor's blocks is cold, until the host has brought them all back. */
    requireOnDevice(block: number): void {
      if (!isCold(block)) return;
      if (block === control[CONTROL.refusedBlock]) fail(TOO_LARGE);
      const place = relaxed.add(control, CONTROL.waiting, 1);
      if (place < MAX_WAITING) control[CONTROL.waitingSlots + place] = slot;
      giveUp(STALL.heapFull);
    },
    reallocate(offset: number, keptBytes: number, bytes: number): number {
      const block = allocate(unitsFor(bytes));
      copyBlock(longsAt(memory, block * UNIT_BYTES), longsAt(memory, offset), unitsFor(keptBytes));
      return block * UNIT_BYTES;
    },

    /** The size of the logs that have moved to blocks. */
    logUnits: (): number => logUnits,
    hasLogRoom: (entries: number): boolean => logged + entries <= LOG_ENTRIES,
    needsLog: (): boolean => alwaysUndoes || canStillFail(),
    /** Logs the 8 bytes at an offset, which is a multiple of 8. */
    log(offset: number): void {
      log[2 * logged] = BigInt(offset);
      log[2 * logged + 1] = longsAt(memory, offset)[0];
      logged = assume(logged + 1, 1, LOG_ENTRIES);
    },
    moveLogTo(block: number): void {
      const copy = longsAt(memory, block * UNIT_BYTES);
      copyBlock(copy, log, logged);
      [copy[2 * LOG_ENTRIES], copy[2 * LOG_ENTRIES + 1]] = [BigInt(logged), BigInt(lastLog)];
      [logged, lastLog, logUnits] = [0, block, (logUnits + LOG_UNITS) >>> 0];
    },
    rollBack(): void {
      const undo = (entries: View<bigint>, count: number): void => {
        for (let i = count - 1; i >= 0; i--)
          longsAt(memory, Number(BigInt.asUintN(OFFSET_BITS, entries[2 * i])))[0] = entries[2 * i + 1];
      };
      undo(log, logged);
      while (lastLog !== 0) {
        const copy = longsAt(memory, lastLog * UNIT_BYTES);
        undo(copy, assume(Number(BigInt.asUintN(32, copy[2 * LOG_ENTRIES])), 0, LOG_ENTRIES));
        lastLog = assume(Number(BigInt.asUintN(32, copy[2 * LOG_ENTRIES + 1])), 0, MAX_UNITS);
      }
    },

    /** Notes that a slot refers to a block of another size. */
    noteResize: (from: number, to: number): void => void relaxed.add(control, CONTROL.live, (to - from) >>> 0),
    /** Ends a turn that has not stalled. */
    close(): void {
      if (taken > 0 && !relaxed.load(control, CONTROL.hasProgressed)) relaxed.store(control, CONTROL.hasProgressed, 1);
    },
  };
}
export type TurnHeap = ReturnType<typeof openHeap>;
