import { assume, popcount, relaxed, type Group } from '../../compiler/intrinsics.js';
import { BYTES, Routine } from '../../device/routine.js';
import { sumAcrossLanes } from '../../kernels/prefix-sum.js';
import { u16, u32, type Values } from '../../schema/types.js';
import type { Analysis } from '../analysis.js';
import { activate } from '../code/activation.js';
import { hashOf, isInRange, NO_SLOT, scale, slotOf } from '../code/key-table.js';
import { REPORT } from '../code/report.js';
import { mayLackRoom, type RowSource } from '../code/row-source.js';
import { openLane, rowParameters, type Rows } from '../code/rows.js';
import { bitsOf } from '../code/slot.js';
import { undoBytesOf } from '../plan.js';
import { actorQueues, END, QUEUE_LANES, type Location } from './actor-queues.js';
import { isStopped, watchForStop } from './stop.js';

/** The most rows that the kernel takes. A lane's share of them fits one bit mask. */
export const MAX_SMALL_JOB_ROWS = 16 * QUEUE_LANES;
/** Half of what a group runs at once, so that a group with more than its share seldom needs a second pass. */
export const ROWS_PER_GROUP = QUEUE_LANES / 2;

/** The rows to run are those from `from` up to `rows`. `over` says of each whether an earlier launch has run it. */
const SMALL_JOB = { from: u32, over: BYTES };

/**
 * The kernel that runs a small job of rows in one launch, with no sort. Each group reads every key, and runs the rows
 * whose keys hash to it, so no two groups share an actor. And since each sees every key, all refuse a bad one.
 */
export function smallJobRoutine(analysis: Analysis, source: RowSource): Routine {
  const undoBytes = undoBytesOf(source.types);
  const mayRepeat = mayLackRoom(source) || source.types.some(({ hashed }) => hashed);

  function body(group: Group, job: Rows & Values<typeof SMALL_JOB>): void {
    const { stores, columns, report, over } = job;
    const [from, rows] = [assume(job.from, 0, MAX_SMALL_JOB_ROWS), assume(job.rows, 0, MAX_SMALL_JOB_ROWS)];
    const rowsPerLane = (rows + QUEUE_LANES - 1) >>> 8;
    const queues = actorQueues(group);
    /** The group's rows: as a mask for each lane's share of all the rows, and then listed in order. */
    const [masks, listed] = [group.shared(u32, QUEUE_LANES), group.shared(u16, MAX_SMALL_JOB_ROWS)];
    const [listedCount, isHalted] = [group.shared(u32, 1), group.shared(u32, 1)];

    function pick(lane: number): number {
      let mask = 0;
      for (let bit = 0; bit < rowsPerLane; bit++) {
        const row = lane * rowsPerLane + bit;
        if (row < from || row >= rows) continue;
        const message = source.messageAt(columns, row);
        message.withType((type) => {
          const key = message.keyFor(type);
          if (!isInRange(type, key)) {
            relaxed.store(report, REPORT.noSlot, type.id + 1);
            relaxed.store(isHalted, 0, 1);
          } else if (scale(hashOf(bitsOf(key), stores[type.id].salt), group.count) === group.index) {
            if (!mayRepeat || !over[row]) mask |= 1 << bit;
          }
        });
      }
      masks[lane] = mask >>> 0;
      return popcount(mask);
    }

    function list(lane: number, first: number): void {
      let place = assume(first, 0, MAX_SMALL_JOB_ROWS);
      for (let bit = 0; bit < rowsPerLane; bit++) {
        if ((masks[lane] >>> bit) & 1) [listed[place], place] = [lane * rowsPerLane + bit, (place + 1) & 0xffff];
      }
      if (lane === QUEUE_LANES - 1) listedCount[0] = place;
    }

    function locate(row: number): Location {
      const message = source.messageAt(columns, row);
      const location = { typeId: 0, slot: 0 };
      message.withType((type) => {
        Object.assign(location, { typeId: type.id, slot: slotOf(type, stores[type.id], message.keyFor(type)) });
        if (location.slot === NO_SLOT) relaxed.store(report, REPORT.noSlot, type.id + 1);
      });
      return location;
    }

    /** Runs the queue that starts with the row listed at `first + head`. Gives whether it got to its end. */
    function runQueue(first: number, head: number): boolean {
      const output = openLane(analysis, source, job, 1);
      const firstRow = listed[first + head];
      const message = source.messageAt(columns, firstRow);
      let at = head;
      message.withType((type) => {
        const undoArea = { memory: job.undo, offset: firstRow * undoBytes };
        const actor = activate(analysis, type, stores[type.id], queues.slotOf(head), message.keyFor(type), undoArea);
        const goesOn = watchForStop(job);
        do {
          const row = listed[first + at];
          const outcome = source.messageAt(columns, row).run(type, actor, output.env);
          if (!output.record(row, outcome)) break;
          if (mayRepeat) over[row] = 1;
          if (!goesOn(outcome.steps)) break;
          at = assume(queues.links[at], 0, END);
        } while (at !== END);
        actor.close();
      });
      return at === END;
    }

    group.each((lane) => {
      if (lane === 0) isHalted[0] = Number(isStopped(job));
    });
    const countBefore = sumAcrossLanes(group, pick);
    group.each((lane) => list(lane, countBefore(lane)));
    const total = assume(listedCount[0], 0, MAX_SMALL_JOB_ROWS);
    // Later rows must not overtake a stalled one, so the group ends after the first pass that leaves any.
    for (let first = 0; first < total && !isHalted[0]; first += QUEUE_LANES) {
      const count = Math.min(QUEUE_LANES, total - first);
      const queued = queues.fill(count, (message) => locate(listed[first + message]));
      group.each((lane) => {
        const head = lane < queued ? assume(queues.heads[lane], 0, END) : END;
        if (head !== END && !runQueue(first, head)) relaxed.store(isHalted, 0, 1);
        if (lane === 0 && first + count < total && isStopped(job)) relaxed.store(isHalted, 0, 1);
      });
      if (queued < count) break;
    }
  }

  const parameters = { ...rowParameters(source), ...SMALL_JOB };
  return new Routine({ parameters, groupSize: QUEUE_LANES, body }, analysis.captures);
}
