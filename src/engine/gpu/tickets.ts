// A ticket is 64 bits: an actor's number in its high word, and a row in its low word. The types' slots are numbered end
// to end. Once tickets are sorted, each actor's rows are a run of them, in order.

import { assume, compileTime, recordAt } from '../../compiler/intrinsics.js';
import { LONG_WORDS, WORDS } from '../../device/routine.js';
import { structShape } from '../../schema/shape.js';
import { u32 } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import type { Analysis } from '../analysis.js';
import { activate } from '../code/activation.js';
import { mayLackRoom, type Message, type RowSource } from '../code/row-source.js';
import { openLane, rowParameters, type Rows } from '../code/rows.js';
import type { Key } from '../code/slot.js';
import { undoBytesOf, type TypePlan } from '../plan.js';
import { watchForStop } from './stop.js';

export const MAX_ROWS = 2 ** 30;
/** The bit that marks a row as finished, for when a full outbox buffer or heap makes the chunk run again. */
const OVER = MAX_ROWS;

export interface Ticketed extends Rows {
  tickets: View<bigint>;
  /** By a type's id, the number of its first slot. */
  firstActors: Record<number, number>;
  /** How many lanes run turns. It is less than `rows` only where their undo logs would take too much memory. */
  lanes: number;
  /** Where each long run starts and ends among the tickets. */
  longRuns: View<number>;
}

export const ticketParameters = ({ types }: RowSource): object => ({
  tickets: LONG_WORDS,
  firstActors: structShape(Object.fromEntries(types.map(({ id }) => [id, u32])), 'firstActors'),
});

export const turnParameters = (source: RowSource): object => ({
  ...rowParameters(source),
  ...ticketParameters(source),
  lanes: u32,
  longRuns: WORDS,
});

/** A ticket's two words. Any lane may read the actor. Only the lane that runs the row may read or mark the other. */
const wordsAt = ({ tickets }: Ticketed, position: number): View<number> =>
  recordAt(tickets as never, 8 * position, WORDS);

export const actorAt = (chunk: Ticketed, position: number): number => wordsAt(chunk, position)[1];
export const rowWordAt = (chunk: Ticketed, position: number): number => wordsAt(chunk, position)[0];
export const rowIn = (rowWord: number): number => assume(rowWord & (OVER - 1), 0, MAX_ROWS);

/** Compiles `use` for each type that the actor of a ticket could have. */
export function withActorAt(
  source: RowSource,
  chunk: Ticketed,
  position: number,
  use: (type: TypePlan, slot: number, key: Key) => void,
): void {
  const message = source.messageAt(chunk.columns, rowIn(rowWordAt(chunk, position)));
  message.withType((type) =>
    use(type, (actorAt(chunk, position) - chunk.firstActors[type.id]) >>> 0, message.keyFor(type)),
  );
}

export interface Run {
  /** The position of one of its tickets. */
  start: number;
  /** The lane whose undo log it uses. */
  lane: number;
  /** Added to the numbers of its failures. */
  firstFailure: number;
  /** Whether it has few turns, so that only their loops can make it long. */
  isBounded: boolean;
}

/** Runs the row of one ticket, unless that has finished already. Gives whether to go on with the next. */
type RunTicket = (position: number, rowWord: number, messageAt: (row: number) => Pick<Message, 'run'>) => boolean;

/** Keeps a run's actor in registers while `serve` runs its tickets. */
export function withRun(
  analysis: Analysis,
  source: RowSource,
  chunk: Ticketed,
  { start, lane, firstFailure, isBounded }: Run,
  serve: (run: RunTicket) => void,
): void {
  const mayRepeat = mayLackRoom(source);
  const output = openLane(analysis, source, chunk, 1);
  const undoArea = { memory: chunk.undo, offset: lane * compileTime(undoBytesOf, source.types) };
  withActorAt(source, chunk, start, (type, slot, key) => {
    const actor = activate(analysis, type, chunk.stores[type.id], slot, key, undoArea);
    const goesOn = watchForStop(chunk);
    serve((position, rowWord, messageAt) => {
      if (mayRepeat && rowWord >= OVER) return true;
      const row = assume(rowWord, 0, MAX_ROWS - 1);
      const { failure, steps } = messageAt(row).run(type, actor, output.env);
      if (!output.record(row, { failure: failure && failure + firstFailure, steps })) return false;
      if (mayRepeat) wordsAt(chunk, position)[0] = row + OVER;
      return goesOn(isBounded ? steps : steps + 1);
    });
    actor.close();
  });
}
