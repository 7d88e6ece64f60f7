// The mail of a batch while one lane has it all to itself. Run in order, letters need no sorting: each is added to the
// end of the next round's. So a small round costs no launch and no barrier.

import { commit, compileTime, draftOf, giveUp, recordAt, type Group } from '../../compiler/intrinsics.js';
import { pointerTo, Routine } from '../../device/routine.js';
import { structShape } from '../../schema/shape.js';
import { f64, u32, u8 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { isObstacle, OBSTACLE } from '../obstacle.js';
import type { RecordFormat, Analysis } from '../analysis.js';
import { activate, type Surroundings } from './activation.js';
import { NO_SLOT, slotOf, storesShapeOf, type Stores } from './key-table.js';
import { tagOf, writeLetter, type Outbox } from './letter.js';
import { messageSource } from './row-source.js';
import type { UndoArea } from './undo-log.js';

/** How far a batch's mail has got. It is all zeros between batches. */
export interface Ledger {
  /** Why the device stopped: a `STATUS` or an obstacle. */
  status: number;
  /** How many events are waiting for the host. */
  events: number;
  failure: number;
  /** Which half of the mail buffer holds this round, the next of its letters, and how many it has. */
  side: number;
  cursor: number;
  count: number;
  /** How many letters are in the other half. */
  posted: number;
  /** The rounds begun so far, and the letters in them. */
  rounds: number;
  sends: number;
}
export const LEDGER_FIELDS = [
  'status',
  'events',
  'failure',
  'side',
  'cursor',
  'count',
  'posted',
  'rounds',
  'sends',
] as const;
const LEDGER = structShape(Object.fromEntries(LEDGER_FIELDS.map((name) => [name, u32])), 'ledger');

export const STATUS = {
  done: 0,
  /** The next round is too large for one lane, or would pass a limit. */
  betweenRounds: 1,
  outOfAllowance: 2,
  /** The letter at the cursor failed. */
  failed: 3,
};

/** So many letters past the limit on sends are kept, to be shown as dead letters. */
export const KEPT_DEAD_LETTERS = 1000;

/** The mail buffer has two halves, and then one more place for the letters that are not wanted. */
export interface Mailbox {
  ledger: View<number>;
  mail: View<number>;
  mailCapacity: number;
  events: View<number>;
  eventCapacity: number;
}
const BYTES = pointerTo(u8);
export const MAILBOX = structShape(
  { ledger: BYTES, mail: BYTES, mailCapacity: u32, events: BYTES, eventCapacity: u32 },
  'mailbox',
);

export interface Pace {
  /** The largest round that one lane runs. */
  readonly smallRound: number;
  /** The work, in turns and loop iterations, after which it goes back to the host. */
  readonly allowance: number;
}

export function openMailbox(analysis: Analysis, mailbox: Mailbox, now: number) {
  const { limits } = analysis.plan;
  const stored = recordAt<Ledger>(mailbox.ledger, 0, LEDGER);
  const ledger = draftOf(stored);

  const outbox = (
    format: RecordFormat,
    letters: View<number>,
    field: 'posted' | 'events',
    placeFor: (count: number) => number,
  ): Outbox => ({
    open() {
      let count = ledger[field];
      return {
        post(recordType, key, args) {
          const wanted = field === 'events' || count < limits.sends - ledger.sends + KEPT_DEAD_LETTERS;
          const place = wanted ? placeFor(count) : 2 * mailbox.mailCapacity;
          if (wanted) count = (count + 1) >>> 0;
          writeLetter(
            letters,
            place * format.stride,
            compileTime(tagOf, format.recordTypes, recordType),
            recordType,
            key,
            args,
          );
        },
        commit: () => void (ledger[field] = count),
      };
    },
  });

  const around: Surroundings = {
    now,
    sends: outbox(analysis.messages, mailbox.mail, 'posted', (count) => {
      if (count >= mailbox.mailCapacity) giveUp(OBSTACLE.mailFull);
      return (ledger.side ? 0 : mailbox.mailCapacity) + count;
    }),
    events: outbox(analysis.events, mailbox.events, 'events', (count) => {
      if (count >= mailbox.eventCapacity) giveUp(OBSTACLE.eventsFull);
      return count;
    }),
  };

  function runRounds(stores: Stores, undoArea: UndoArea, pace: Pace): number {
    const source = compileTime(messageSource, analysis);
    for (let work = 0; ; work++) {
      if (ledger.cursor === ledger.count) {
        const { posted } = ledger;
        if (posted === 0) return STATUS.done;
        // A shard's letters go through the host, which takes out those for other shards.
        if (analysis.plan.received) return STATUS.betweenRounds;
        if (posted > pace.smallRound || posted > limits.sends - ledger.sends || ledger.rounds >= limits.rounds)
          return STATUS.betweenRounds;
        Object.assign(ledger, {
          side: ledger.side ? 0 : 1,
          cursor: 0,
          count: posted,
          posted: 0,
          rounds: ledger.rounds + 1,
          sends: ledger.sends + posted,
        });
      }
      if (work >= pace.allowance) return STATUS.outOfAllowance;
      const message = source.messageAt(mailbox.mail, (ledger.side ? mailbox.mailCapacity : 0) + ledger.cursor);
      let failure = OBSTACLE.noSlot;
      message.withType((type) => {
        const key = message.keyFor(type);
        const slot = slotOf(type, stores[type.id], key);
        if (slot === NO_SLOT) return;
        const actor = activate(analysis, type, stores[type.id], slot, key, undoArea);
        const outcome = message.run(type, actor, around);
        actor.close();
        failure = outcome.failure;
        work += outcome.steps;
      });
      ledger.failure = failure;
      if (failure !== 0) return isObstacle(failure) ? failure : STATUS.failed;
      ledger.cursor++;
    }
  }

  return {
    around,
    ledger,
    /** Runs rounds until none is left or the host is needed, and puts the reason in the ledger. */
    drain(stores: Stores, undoArea: UndoArea, pace: Pace): void {
      ledger.status = analysis.messages.recordTypes.length > 0 ? runRounds(stores, undoArea, pace) : STATUS.done;
    },
    close: (): void => commit(stored, ledger),
  };
}

/** A kernel that does nothing but drain the mailbox. */
export function drainRoutine(analysis: Analysis, pace: Pace): Routine {
  function body(
    group: Group,
    { stores, mailbox, undo, now }: { stores: Stores; mailbox: Mailbox; undo: View<number>; now: number },
  ): void {
    group.each(() => {
      const { drain, close } = openMailbox(analysis, mailbox, now);
      drain(stores, { memory: undo, offset: 0 }, pace);
      close();
    });
  }
  const parameters = { stores: storesShapeOf(analysis.plan.types), mailbox: MAILBOX, undo: BYTES, now: f64 };
  return new Routine({ parameters, groupSize: 1, body }, analysis.captures);
}
