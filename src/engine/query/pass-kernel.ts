// The first kernel of every query, and the only one with users' code. It marks each actor and computes its value.

import type { Mode } from '../../compiler/front/mode.js';
import {
  declaredKey,
  assume,
  attempt,
  callUser,
  draftOf,
  giveUp,
  host,
  recordAt,
  relaxed,
  UserCode,
  type Group,
  type Reporter,
} from '../../compiler/intrinsics.js';
import { MAX_DETAIL, reportFailure } from '../../device/first-failure.js';
import { BYTES, LONG_WORDS, pointerTo, Routine, WORDS } from '../../device/routine.js';
import type { DeviceFunction } from '../../schema/actor.js';
import { defineShape, type Shape } from '../../schema/shape.js';
import { bool, f64, u32, type Values } from '../../schema/types.js';
import type { View } from '../../schema/value-types.js';
import { sharedParametersOf, type Store } from '../code/key-table.js';
import { keyAt, slotAt } from '../code/slot.js';
import { tablesObject } from '../code/turn-object.js';
import { timersObject } from '../code/turn-timers.js';
import { readOnlyState } from '../heap/turn-collections.js';
import type { TypePlan } from '../plan.js';
import { STEPS_PER_POLL } from '../stop-word.js';
import { BELOW, COUNTS, GROUP_SIZE, MAX_CHUNK_ROWS, MAX_SLOT_INDEX } from './rows.js';

const STEP_BUDGET = 10_000_000;
/** The failure for a value that a query cannot use. It is in no routine's list of failures. */
export const NOT_A_VALUE = MAX_DETAIL;
const REPORTED = NOT_A_VALUE - 1;
/** Hashes a key's words. It is odd, so keys that differ in one word never get the same priority. */
const MIXER = 0x9e3779b1;

/** A report that outranks every failure, so that the remaining actors are skipped. */
const STOPPED = 2n ** 64n - 1n;

const READONLY = {
  frozen: { problem: 'A query cannot change state.', remedy: 'Work on a local copy, or send the actors a message.' },
};

/** The parameters that an `Evaluator` needs, beside those of `sharedParametersOf`. */
export const EVALUATION = {
  /** The captured values that are not compiled in. */
  inputs: BYTES,
  slots: BYTES,
  marks: BYTES,
  /** `numbers` and `bigints` are the same memory. Which one the code writes shows what kind of value it gives. */
  numbers: pointerTo(f64),
  bigints: LONG_WORDS,
  holdsBigints: bool,
};
export type Evaluation = Values<typeof EVALUATION> & Pick<Store, 'tables' | 'heap'>;
/** The position of `inputs`, in a kernel whose parameters start with those. */
export const INPUTS_PARAMETER = 0;

const parameters = {
  ...EVALUATION,
  first: u32,
  count: u32,
  /** See `first-failure.ts`. A hashed key's words come before a failure's own. */
  report: LONG_WORDS,
  /** The stop word, which is set once no one wants the result. */
  stop: WORDS,
};
type Chunk = Values<typeof parameters> & Evaluation;

export interface QueryFunctions {
  readonly where?: DeviceFunction;
  /** The query's `of` or `by`. */
  readonly value?: DeviceFunction;
}

/** Device code that runs a query's functions on the actor in a slot, and stores its value in a row. The hooks may give up. */
export type Evaluator = (
  pass: Evaluation,
  index: number,
  row: number,
  onStart: () => void,
  onStep: () => void,
  reporter?: Reporter,
) => { mark: number; failure: number };

export const EVERY_ACTOR: Evaluator = () => ({ mark: COUNTS, failure: 0 });

export function evaluatorOf(
  type: TypePlan,
  owner: string,
  { where, value }: QueryFunctions,
  captured: Pick<Mode, 'captures' | 'inputs'>,
): Evaluator {
  const mode = { checked: true, wraps: false, fast: false, isQuery: true, owner };
  // The compiler calls a UserCode as it does a function.
  const [test, measure] = [where, value].map(
    (fn) => fn && (new UserCode(fn, { ...mode, ...captured }) as unknown as (actor: object) => unknown),
  );
  const sorter = new UserCode(byKind, { ...mode, isQuery: false });
  const budget = {
    steps: STEP_BUDGET,
    owner,
    message: `${owner} ran more than ${STEP_BUDGET} loop iterations for one actor. End the loop sooner.`,
  };

  return ({ slots, tables, heap, numbers, bigints, holdsBigints }, index, row, onStart, onStep, reporter) => {
    let mark = 0;
    let usable = true;
    const evaluate = (): void => {
      onStart();
      const actor = () => ({
        key: declaredKey(keyAt(type, slots, index)),
        state: readOnlyState(type, heap, draftOf(slotAt(type, slots, index).state, READONLY)),
        timers: timersObject(type, type.timers.length > 0 ? slotAt(type, slots, index).timers : {}),
        tables: tablesObject(type, tables),
      });
      if (test && !test(actor())) return;
      mark = COUNTS;
      if (!measure) return;
      callUser(sorter, measure(actor()), holdsBigints, {
        number(given: number) {
          numbers[row] = given;
          if (Number.isNaN(given)) mark = COUNTS | BELOW;
        },
        bigint(given: bigint) {
          bigints[row] = BigInt.asUintN(64, given);
          if (given < 0n) mark = COUNTS | BELOW;
          if (given < -(2n ** 63n) || given > 2n ** 64n - 1n) usable = false;
        },
        other: () => (usable = false),
      });
    };
    const { failure } = attempt(budget, evaluate, onStep, reporter);
    return { mark, failure: usable || failure !== 0 ? failure : NOT_A_VALUE };
  };
}

/** The pass with a lane for each slot of a chunk. */
export function passRoutine(type: TypePlan, evaluate: Evaluator): Routine {
  const keyWords = defineShape({ kind: 'array', of: u32 as Shape, length: type.keyWords });

  const keyWordsAt = (slots: View<number>, index: number): View<number> =>
    recordAt(slots, index * type.slotBytes + type.keyOffset, keyWords);

  /** Of the actors that fail, the one with the lowest priority is reported. It depends on the key alone. */
  function priorityOf(slots: View<number>, index: number): number {
    if (!type.hashed) return index;
    return keyWordsAt(slots, index).reduce((priority, word) => (Math.imul(priority, MIXER) + word) >>> 0, 0);
  }

  function markOf(chunk: Chunk, index: number, row: number): number {
    if (evaluate === EVERY_ACTOR) return COUNTS;
    const { slots, report, stop } = chunk;
    // Skip actors after the failure so far, or an endless loop would use up its budget once for every actor.
    const reported = relaxed.load(report, 0);
    if (reported !== 0n && reported >> 32n > BigInt(~priorityOf(slots, index) >>> 0)) return 0;

    // Each warp starts its count elsewhere, so that some poll even if no actor takes many steps.
    let steps = (row | 31) & (STEPS_PER_POLL - 1);
    const onStep = (): void => {
      steps = (steps + 1) & (STEPS_PER_POLL - 1);
      if (steps !== 0 || host.load(stop, 0) === 0) return;
      relaxed.store(report, 0, STOPPED);
      giveUp(0);
    };

    const reportWith = (failure: number, words: readonly number[]): number => {
      const key = type.hashed ? keyWordsAt(slots, index) : [];
      reportFailure(report, priorityOf(slots, index), failure, [...key, ...words]);
      return REPORTED;
    };
    const { mark, failure } = evaluate(chunk, index, row, onStep, onStep, { failure: reportWith });
    if (failure === 0) return mark;
    if (failure !== REPORTED) reportWith(failure, []);
    return 0;
  }

  function body(group: Group, chunk: Chunk): void {
    group.each((lane) => {
      const row = assume(group.index, 0, MAX_CHUNK_ROWS / GROUP_SIZE - 1) * GROUP_SIZE + lane;
      const index = assume(chunk.first + row, 0, MAX_SLOT_INDEX);
      const exists = row < chunk.count && slotAt(type, chunk.slots, index).life !== 0;
      chunk.marks[row] = exists ? markOf(chunk, index, row) : 0;
    });
  }
  return new Routine({ parameters: { ...parameters, ...sharedParametersOf(type) }, groupSize: GROUP_SIZE, body });
}

/** Dispatches on a value's type. It is compiled as user code, so a value that is missing on some paths fails only there. */
function byKind(
  value: unknown,
  holdsBigints: boolean,
  on: { number(value: number): void; bigint(value: bigint): void; other(): void },
): void {
  if (typeof value === 'number' || typeof value === 'boolean') on.number(Number(value));
  else if (typeof value === 'bigint' && holdsBigints) on.bigint(BigInt(value));
  else on.other();
}
