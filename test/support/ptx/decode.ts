// Turns statements into steps that run with no look-up by name.
import { decodeAccess } from './access.js';
import { ARITHMETIC } from './arithmetic.js';
import { FIXED_SLOTS, type Lane, type Operation } from './lane.js';
import { refuse, type Routine, type Statement, type Syntax } from './parse.js';
import { hasResult, Slots } from './slots.js';
import type { Module } from './types.js';

export interface Step {
  /** At a `pause`, another lane may run. */
  readonly kind: 'run' | 'jumpIf' | 'jumpUnless' | 'call' | 'return' | 'barrier' | 'pause';
  readonly run: Operation;
  // The slots of the result and the operands.
  readonly d: number;
  readonly a: number;
  readonly b: number;
  readonly c: number;
  /** The position of the step that a jump or a call leads to. */
  target: number;
  readonly source: string;
}

export interface Program extends Module {
  readonly steps: readonly Step[];
  readonly entry: number;
  readonly constants: Uint8Array;
  /** A new lane's words, and which of its slots hold values. */
  readonly words: Int32Array;
  readonly assigned: Uint8Array;
  /** Lanes that have ended, for later ones to use again. */
  readonly spareLanes: Lane[];
}

interface Callee {
  readonly entry: number;
  readonly formals: readonly number[];
  /** Makes its registers uninitialised again. */
  readonly reset: Operation;
}

const { none } = FIXED_SLOTS;
const nothing: Operation = () => {};
const copy = ARITHMETIC.get('mov.b64')!;
const readClock: Operation = (lane, d) => (lane.s64[d >> 1] = BigInt(lane.environment.clock()));

function readParameter(index: number): Operation {
  return ({ s32, environment }, d) => {
    s32[d] = environment.parameters[2 * index];
    s32[d + 1] = environment.parameters[2 * index + 1];
  };
}

export function decode(syntax: Syntax): Program {
  const slots = new Slots(syntax);
  const steps: Step[] = [];
  const callees = new Map<string, Callee>();
  for (const [name, routine] of syntax.routines) callees.set(name, decodeRoutine(routine, slots, callees, steps));

  const assigned = new Uint8Array(slots.length);
  for (const slot of slots.preset.values()) assigned[slot] = 1;
  const { entry } = callees.get('main')!;
  return {
    parameterSizes: syntax.parameterSizes,
    localBytes: syntax.variables.local?.bytes ?? 0,
    sharedBytes: syntax.variables.shared?.bytes ?? 0,
    maxGroupSize: syntax.maxGroupSize,
    steps,
    entry,
    constants: syntax.constants,
    words: slots.initialWords(),
    assigned,
    spareLanes: [],
  };
}

/** Appends the routine to `steps`. No routine calls itself, so each has one set of slots. */
function decodeRoutine(routine: Routine, slots: Slots, callees: ReadonlyMap<string, Callee>, steps: Step[]): Callee {
  const firstSlot = slots.length;
  const registers = slots.allocate(routine);
  const endSlot = slots.length;
  const jumps: { step: Step; label: number }[] = [];

  function decodeStatement(statement: Statement): void {
    const { opcode, operands, guard, source } = statement;
    const add = (kind: Step['kind'], run = nothing, [d = none, a = none, b = none, c = none]: number[] = []) => {
      const step = { kind, run, d, a, b, c, target: 0, source };
      steps.push(step);
      return step;
    };
    const slotOf = (operand: string) => registers.get(operand) ?? slots.literal(operand, source);
    const result = () => registers.get(operands[0]) ?? refuse('The result is no declared register', source);
    const operandSlots = () =>
      hasResult(statement) ? [result(), ...operands.slice(1).map(slotOf)] : [none, ...operands.map(slotOf)];

    if (opcode === 'bra') {
      const condition = slotOf(guard?.replace('!', '') ?? '1');
      const step = add(guard?.startsWith('!') ? 'jumpUnless' : 'jumpIf', nothing, [none, condition]);
      jumps.push({ step, label: routine.labels.get(operands[0]) ?? refuse('Unknown label', source) });
    } else if (guard) {
      refuse('Unknown instruction', source);
    } else if (opcode === 'call') {
      const { entry, formals, reset } = callees.get(operands[1]) ?? refuse('Unknown function', source);
      if (operands.length !== formals.length + 1) refuse('Wrong number of arguments', source);
      add('run', reset);
      operands.slice(2).forEach((arg, index) => add('run', copy, [formals[index + 1], slotOf(arg)]));
      add('call').target = entry;
      add('run', copy, [result(), formals[0]]);
    } else if (opcode === 'ret') {
      add('return');
    } else if (opcode === 'barrier.sync' && operands.join() === '0') {
      add('barrier');
    } else if (opcode === 'fence.sc.gpu') {
      add('pause');
    } else if (opcode === 'mov.u64' && operands[1] === '%globaltimer') {
      add('run', readClock, [result()]);
    } else if (/^ld\.param\.[bf](32|64)$/.test(opcode)) {
      const index = routine.formals.indexOf(operands[1]);
      if (index < 0 || statement.displacement > 0) refuse('Unknown parameter', source);
      add('run', readParameter(index), [result()]);
    } else if (ARITHMETIC.has(opcode)) {
      add('run', ARITHMETIC.get(opcode), operandSlots());
    } else {
      const { run, weak } = decodeAccess(opcode, statement.displacement) ?? refuse('Unknown instruction', source);
      if (!weak) add('pause');
      add('run', run, operandSlots());
      if (!weak) add('pause');
    }
  }

  const positions = routine.statements.map((statement) => {
    const position = steps.length;
    decodeStatement(statement);
    return position;
  });
  if (routine.statements.at(-1)?.opcode !== 'ret') throw new Error('A routine does not end in ret');
  for (const { step, label } of jumps) step.target = positions[label] ?? refuse('Jump past the end', step.source);
  return {
    entry: positions[0],
    formals: routine.formals.map((name) => registers.get(name)!),
    reset: (lane) => lane.assigned.fill(0, firstSlot, endSlot),
  };
}
