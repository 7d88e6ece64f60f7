import { select, type Group } from '../../compiler/intrinsics.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { f64, u32, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { FAILURE_WORD, METHOD_WORD, SKIPPED } from '../call-record.js';
import { openRounds, serialParameters, type SerialTargets, type LaneLimits } from '../code/delivery.js';
import { homeOf, NO_SLOT, slotOf } from '../code/key-table.js';
import { callAt } from '../code/single-call.js';
import { bitsOf } from '../code/slot.js';
import { callableMethodsOf } from '../plan.js';
import { isStall, STALL } from '../stall.js';
import { touch } from './touch.js';

/** The words through which the host controls the kernel. They are in memory, so its arguments can be reused. */
export const CURSOR = {
  words: 8,
  next: 0,
  end: 1,
  allowance: 2,
  stall: 3,
  touched: 4,
  hasFailed: 5,
  work: 6,
  /** If set, a call whose handler may send or log stalls. */
  mayNotSend: 7,
};

/** How many bytes of call records have their slots prefetched at a time. */
const LOOK_AHEAD_BYTES = 8 << 10;

interface Calls extends SerialTargets {
  records: View<number>;
  cursor: View<number>;
  undo: View<number>;
  now: View<number>;
}

/** The CPU's kernel that runs single calls in order, then their messages, until a stall or the end of its allowance. */
export function callsRoutine(analysis: Analysis, laneLimits: LaneLimits): Routine {
  const [{ types }, methods] = [analysis.plan, callableMethodsOf(analysis.plan)];
  const typeIds = methods.map((method) => method?.type.id ?? 0);
  const recordBytes = methods.map((method) => method?.recordBytes ?? 0);

  const sizeOf = (id: number): number => recordBytes[id & ~SKIPPED];

  /** Prefetches the slots of the next calls, and gives the offset at which it stopped. */
  function touchAhead({ stores, records, cursor }: Calls, first: number, end: number): number {
    let [offset, touched] = [first, 0];
    while (offset < Math.min(end, first + LOOK_AHEAD_BYTES)) {
      const call = callAt(records, offset);
      const id = call.words[METHOD_WORD];
      select(typeIds[id & ~SKIPPED], types.length, (known) => {
        const [type, store] = [types[known], stores[known]];
        const key = call.keyFor(type);
        touched ^= touch(type, store, type.hashed ? homeOf(store, bitsOf(key)) : (key as number));
      });
      offset = (offset + sizeOf(id)) >>> 0;
    }
    cursor[CURSOR.touched] = touched >>> 0;
    return offset;
  }

  function serve(calls: Calls): void {
    const { stores, records, cursor } = calls;
    const [end, allowance, now] = [cursor[CURSOR.end], cursor[CURSOR.allowance], calls.now[0]];
    const undoArea = { memory: calls.undo, offset: 0 };
    let [offset, failure, work] = [cursor[CURSOR.next], 0, 0];
    // The first call has none before it whose time could hide its cache miss.
    for (let ahead = (offset + 1) >>> 0; offset < end && work < allowance; work++) {
      if (types.length > 0 && offset >= ahead) ahead = touchAhead(calls, offset, end);
      const call = callAt(records, offset);
      const id = call.words[METHOD_WORD];
      select(id < SKIPPED ? id : 0, methods.length, (known) => {
        const method = methods[known];
        if (!method) return;
        const isBarred = (analysis.sends[known] || analysis.logs[known]) && cursor[CURSOR.mayNotSend] !== 0;
        const slot = isBarred ? NO_SLOT : slotOf(method.type, stores[method.type.id], call.keyFor(method.type));
        const outcome =
          slot === NO_SLOT
            ? { failure: STALL.noSlot, steps: 0 }
            : call.run(analysis, method, calls, slot, now, undoArea);
        call.words[FAILURE_WORD] = failure = outcome.failure;
        work += outcome.steps;
      });
      if (failure !== 0) {
        cursor[CURSOR.hasFailed] = 1;
        if (isStall(failure)) break;
      }
      offset = (offset + sizeOf(id)) >>> 0;
    }
    cursor[CURSOR.next] = offset;
    cursor[CURSOR.work] = Math.min(work, allowance);
    cursor[CURSOR.stall] = isStall(failure) ? failure : 0;
    if (!analysis.hasOutput || offset < end) return;
    const rounds = openRounds(analysis, calls, now);
    rounds.drain(undoArea, laneLimits);
    rounds.close();
  }

  const parameters = {
    ...serialParameters(analysis),
    records: pointerTo(u8),
    cursor: pointerTo(u32),
    undo: pointerTo(u8),
    now: pointerTo(f64),
  };
  return new Routine(
    { parameters, groupSize: 1, runsAlone: true, body: (group: Group, calls: Calls) => group.each(() => serve(calls)) },
    analysis.captures,
  );
}
