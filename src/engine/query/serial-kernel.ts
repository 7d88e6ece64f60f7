// The query pass as one loop, for few actors on the calling thread. It lists the actors that count, with no gaps.

import { assume, giveUp, type Group } from '../../compiler/intrinsics.js';
import { walkInstructions } from '../../compiler/ir/machine.js';
import { Routine, WORDS } from '../../device/routine.js';
import type { Values } from '../../schema/types.js';
import { sharedParametersOf } from '../code/key-table.js';
import { slotAt } from '../code/slot.js';
import type { TypePlan } from '../plan.js';
import { EVALUATION, NOT_A_VALUE, type Evaluation, type Evaluator } from './pass-kernel.js';
import { COUNTS } from './rows.js';

export const MAX_SERIAL_SLOTS = 1 << 14;
/** The words through which the host and the kernel talk. `rows` is `GAVE_UP` after a failure or too many steps. */
export const CONTROL = { words: 3, slots: 0, steps: 1, rows: 2 };
export const GAVE_UP = 2 ** 32 - 1;

export interface SerialKernel {
  readonly routine: Routine;
  /** Its size, which bounds its work for an actor or for a step of a loop. */
  readonly instructions: number;
}

/** `indices` gets each row's slot, and needs room for one more. */
const parameters = { ...EVALUATION, indices: WORDS, control: WORDS };
type Pass = Values<typeof parameters> & Evaluation;

export function serialKernel(type: TypePlan, evaluate: Evaluator): SerialKernel {
  function serve(pass: Pass): number {
    const { slots, indices, marks, control } = pass;
    const count = assume(control[CONTROL.slots], 0, MAX_SERIAL_SLOTS);
    let [living, rows, stepsLeft] = [0, 0, control[CONTROL.steps] | 0];
    const onStep = (): void => {
      stepsLeft = (stepsLeft - 1) | 0;
      if (stepsLeft < 0) giveUp(NOT_A_VALUE);
    };
    const lifeOf = (index: number): number => slotAt(type, slots, index).life;
    // A key table's actors are scattered, so listing them first saves a branch that is hard to predict.
    for (let index = 0; type.hashed && index < count; index++) {
      indices[living] = index;
      living = assume(living + Number(lifeOf(index) !== 0), 0, MAX_SERIAL_SLOTS);
    }
    const end = type.hashed ? living : count;
    for (let i = 0; i < end; i++) {
      const index = type.hashed ? assume(indices[i], 0, MAX_SERIAL_SLOTS) : i;
      if (!type.hashed && lifeOf(index) === 0) continue;
      const { mark, failure } = evaluate(pass, index, rows, () => {}, onStep);
      if (failure !== 0) return GAVE_UP;
      marks[rows] = mark;
      indices[rows] = index;
      rows = assume(rows + (mark & COUNTS), 0, MAX_SERIAL_SLOTS);
    }
    return rows;
  }

  const body = (group: Group, pass: Pass): void => group.each(() => (pass.control[CONTROL.rows] = serve(pass)));
  const routine = new Routine({ parameters: { ...parameters, ...sharedParametersOf(type) }, groupSize: 1, body });
  let instructions = 0;
  walkInstructions(routine.machine.body, () => void instructions++);
  return { routine, instructions };
}
