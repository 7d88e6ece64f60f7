import { assume, relaxed, unroll, type Group } from '../../compiler/intrinsics.js';
import { Routine, WORDS } from '../../device/routine.js';
import { u32, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { activate } from '../code/activation.js';
import { findOrClaim, hashOf, isInRange, NO_SLOT, scale } from '../code/key-table.js';
import { OUTBOX_BLOCK } from '../code/outbox-buffer.js';
import { REPORT } from '../code/report.js';
import type { RowSource } from '../code/row-source.js';
import { openLane, rowParameters, type Rows } from '../code/rows.js';
import { bitsOf } from '../code/slot.js';
import { isWorthLookingAhead, placeLists } from '../heap/look-ahead.js';
import { undoBytesOf, type TypePlan } from '../plan.js';
import { skipOthers, touch } from './touch.js';

/** Each lane keeps its progress in a cache line of its own, whose first word is the row to resume at. */
export const PROGRESS_WORDS = 16;

/** A lane scans `SPAN` keys at a time until it has `TILE` rows of its own, then prefetches their slots and runs them. */
const [TILE, SPAN] = [128, 256];
/** Dense keys are assigned to lanes in blocks of at least this size, so that threads seldom share a cache line. */
const BLOCK_BYTES = 1024;
/** Blocks of this size keep a core's prefetcher off other cores' lines too. They suit a large job on many actors. */
const LARGE_BLOCK_BYTES = 32 << 10;
const LARGE_JOB_ROWS = 1 << 18;
const MIN_BLOCKS = 256;

const shiftFor = (blockBytes: number, { slotBytes }: TypePlan): number =>
  Math.max(0, Math.ceil(Math.log2(Math.max(BLOCK_BYTES, blockBytes) / slotBytes)));

const PARTITION = { progress: WORDS, allowance: u32, jobRows: u32 };
type Partition = Rows & Values<typeof PARTITION>;

/** The CPU's kernel for rows. Each group reads every key and runs those that it owns, so it needs no sort and no lock. */
export function rowsRoutine(analysis: Analysis, source: RowSource): Routine {
  const shifts = analysis.plan.types.map((type) => ({
    small: shiftFor(BLOCK_BYTES, type),
    large: shiftFor(Math.min(LARGE_BLOCK_BYTES, ((type.denseCount ?? 0) * type.slotBytes) / MIN_BLOCKS), type),
  }));
  const anyHashed = source.types.some(({ hashed }) => hashed);
  const withHeaps = source.types.filter(({ collections }) => collections.length > 0);
  const undoBytes = undoBytesOf(source.types);

  function serve(chunk: Partition, lane: number, lanes: number): void {
    const { stores, columns, progress, allowance } = chunk;
    const end = assume(chunk.rows, 0, 2 ** 30);
    const [rows, homes] = [new Uint32Array(TILE + SPAN), new Uint32Array(TILE + SPAN)];
    const rowAt = (i: number): number => assume(rows[i], 0, 2 ** 30);
    const undoArea = { memory: chunk.undo, offset: lane * undoBytes };
    const output = openLane(analysis, source, chunk, OUTBOX_BLOCK);
    let next = assume(progress[lane * PROGRESS_WORDS], 0, 2 ** 30);
    const isLarge = chunk.jobRows >= LARGE_JOB_ROWS;
    const places = withHeaps.length > 0 ? placeLists(TILE + SPAN) : undefined;
    let [work, touched, hasLargeHeap] = [0, 0, false];
    unroll(withHeaps.length, (i) => void (hasLargeHeap ||= isWorthLookingAhead(stores[withHeaps[i].id].heap!)));

    /** Adds this lane's rows from the next span. There is room for a whole span, so the loop need not check the count. */
    function pickMore(before: number): number {
      let count = before;
      const last = Math.min(end, next + SPAN);
      for (; next < last; next++) {
        const message = source.messageAt(columns, next);
        message.withType((type) => {
          const key = message.keyFor(type);
          const { salt, capacity } = stores[type.id];
          const shift = isLarge ? shifts[type.id].large : shifts[type.id].small;
          const hash = type.hashed ? hashOf(bitsOf(key), salt) : Math.imul((key as number) >>> shift, 0x9e3779b1) >>> 0;
          rows[count] = next;
          homes[count] = type.hashed ? scale(hash, capacity) : (key as number);
          // The host has checked dense keys, but the caller can still change the column.
          const taken = Number(scale(hash, lanes) === lane) & Number(isInRange(type, key));
          count = assume(count + taken, 0, TILE + SPAN);
        });
      }
      return count;
    }

    /** Resolves `homes` to slots, up to the first row that gets none. Mispredictions cost less here than among the turns. */
    function locate(count: number): number {
      let i = 0;
      for (let slot = 0; i < count && slot !== NO_SLOT; i += Number(slot !== NO_SLOT)) {
        const message = source.messageAt(columns, rowAt(i));
        message.withType((type) => {
          if (!type.hashed) return;
          const [store, bits] = [stores[type.id], bitsOf(message.keyFor(type))];
          slot = findOrClaim(type, store, bits, skipOthers(type, store, bits, homes[i]));
          if (slot === NO_SLOT) relaxed.store(chunk.report, REPORT.noSlot, type.id + 1);
          else homes[i] = slot;
        });
      }
      return i;
    }

    function lookAhead(count: number): void {
      const eachRow = (use: (i: number, type: TypePlan, heap: View<number>) => void): void => {
        for (let i = 0; i < count; i++) {
          source.messageAt(columns, rowAt(i)).withType((type) => {
            const { heap } = stores[type.id];
            if (heap) use(i, type, heap);
          });
        }
      };
      eachRow((i, type) => {
        const [message, note] = [source.messageAt(columns, rowAt(i)), places!.noting(i)];
        note(0, 0, 0, 0, 0);
        const actor = activate(analysis, type, stores[type.id], homes[i], message.keyFor(type), undoArea);
        message.run(type, actor, { now: chunk.now, lookAhead: note });
      });
      eachRow((i, _, heap) => void (touched ^= places!.loadFirst(heap, i)));
      eachRow((i, _, heap) => void (touched ^= places!.loadSecond(heap, i)));
    }

    /** Runs a row, and gives false if it stalled. */
    function run(row: number, slot: number): boolean {
      const message = source.messageAt(columns, row);
      let over = false;
      message.withType((type) => {
        const actor = activate(analysis, type, stores[type.id], slot, message.keyFor(type), undoArea);
        const outcome = message.run(type, actor, output.env);
        actor.close();
        work += 1 + outcome.steps;
        over = output.record(row, outcome);
      });
      return over;
    }

    while (next < end) {
      let count = 0;
      while (count < TILE && next < end) count = pickMore(count);
      for (let i = 0; i < count; i++) {
        source.messageAt(columns, rowAt(i)).withType((type) => (touched ^= touch(type, stores[type.id], homes[i])));
      }
      const located = anyHashed ? locate(count) : count;
      if (places && hasLargeHeap) lookAhead(located);
      let done = 0;
      // In this form the compiler can tell that `done` is an integer.
      for (; done < located; done++) if (work >= allowance || !run(rowAt(done), homes[done])) break;
      if (done === count) continue;
      next = rowAt(done);
      break;
    }
    output.close();
    progress[lane * PROGRESS_WORDS] = next;
    progress[lane * PROGRESS_WORDS + 1] = touched >>> 0;
  }

  const parameters = { ...rowParameters(source), ...PARTITION };
  const body = (group: Group, chunk: Partition): void =>
    group.each(() => serve(chunk, assume(group.index, 0, 1023), group.count));
  return new Routine({ parameters, groupSize: 1, body }, analysis.captures);
}
