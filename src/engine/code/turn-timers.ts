// Device code for the timers of one turn.

import {
  commit,
  compileTime,
  draftOf,
  objectOf,
  readOnly,
  Refused,
  requireNumber,
  withGetter,
} from '../../compiler/intrinsics.js';
import { EXPIRY } from '../../schema/contract.js';
import { timerTimeOf } from '../../schema/timer-time.js';
import type { TypePlan } from '../plan.js';
import { COUNTER, type Table } from './key-table.js';
import type { Slot } from './slot.js';
import { earlinessIn, earlinessOf, indexTimer, raise, timeOf } from './timer-index.js';

const ASSIGNED = { problem: 'A timer cannot be assigned to.', remedy: 'Call its set() or clear().' };

function refuseChange(): never {
  throw new Refused(
    'A readonly message or a query cannot set or clear a timer.',
    'Do that in a message that is not readonly.',
  );
}

const declaredTimersOf = ({ actor }: TypePlan): readonly string[] => actor.timers ?? [];

/** The `timers` that a handler or a query sees. With no `set`, they can only be read. */
export function timersObject(
  type: TypePlan,
  timers: Slot['timers'],
  set?: (name: string, atMs: number) => void,
): object {
  const object = objectOf(compileTime(declaredTimersOf, type), (name) => {
    const methods = {
      set: (atMs: number) => (set ? set(name, requireNumber(atMs)) : compileTime(refuseChange)),
      clear: () => (set ? void (timers[name] = 0n) : compileTime(refuseChange)),
    };
    return withGetter(methods, 'atMs', () => timeOf(timers[name]), ASSIGNED);
  });
  return readOnly(object, ASSIGNED);
}

/** Opens a draft of an actor's timers. `onSet` is compiled wherever a handler sets one. */
export function openTimers(type: TypePlan, held: Slot, now: number, onSet?: (name: string) => void) {
  const draft = type.timers.length > 0 ? draftOf(held.timers) : {};
  /** The greatest earliness among the timers that were brought forward, and among those set for a time already reached. */
  let [sooner, overdue] = [0n, 0n];

  function set(name: string, atMs: number): void {
    const timeMs = timerTimeOf(atMs);
    if (timeMs === Infinity) return void (draft[name] = 0n);
    if (name !== EXPIRY) onSet?.(name);
    const earliness = (draft[name] = earlinessOf(timeMs));
    if (earliness > held.timers[name] && earliness > sooner) sooner = earliness;
    if (name !== EXPIRY && timeMs <= now && earliness > overdue) overdue = earliness;
  }

  return {
    draft,
    set,
    /** Keeps the draft, for a turn that commits and does not remove its actor. */
    commit(table: Table, slot: number): void {
      if (type.timers.length === 0) return;
      if (type.actor.ttlMs !== undefined) set(EXPIRY, now + type.actor.ttlMs);
      commit(held.timers, draft);
      if (sooner !== 0n) indexTimer(type, table, slot, sooner);
      if (overdue !== 0n) raise(earlinessIn(table, COUNTER.overdueTimer), 0, overdue);
    },
  };
}
