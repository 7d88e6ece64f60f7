// PTX has only jumps, so this lays structured code out in a line, and then shortens the paths through it.

import type { Body, Instruction, InstructionOf, MachineOp, Operand, Operation, Register } from '../../ir/machine.js';

/** An instruction that holds no others and does not jump. */
type Simple = Exclude<Instruction, { kind: 'if' | 'block' | 'loop' | 'phase' | 'jump' }>;

/** A jump to a label. With a `test`, it is taken only if the register has that value. */
interface Goto {
  readonly kind: 'goto';
  label: number;
  readonly test?: { readonly register: Register; readonly is: boolean };
}

export type Line = Simple | Goto | { readonly kind: 'label'; readonly label: number };

/** Each jump's label is the position of the step that it leads to. */
type Steps = readonly (Simple | Goto)[];

export const layOut = (body: Body): Line[] => threadJumps(flatten(body));

function flatten(body: Body): Steps {
  const steps: (Simple | Goto)[] = [];
  const jumps = new Map<number, Goto[]>();
  const goto = (test?: Goto['test']): Goto => {
    const step: Goto = { kind: 'goto', label: NaN, test };
    steps.push(step);
    return step;
  };

  function branch({ condition, then, else: otherwise }: InstructionOf<'if'>): void {
    if ('value' in condition) return add(condition.value ? then : otherwise);
    if (then[0]?.kind === 'jump') {
      jumps.get(then[0].label)!.push(goto({ register: condition, is: true }));
      return add(otherwise);
    }
    const toElse = goto({ register: condition, is: false });
    add(then);
    const toEnd = otherwise.length > 0 ? goto() : undefined;
    toElse.label = steps.length;
    add(otherwise);
    if (toEnd) toEnd.label = steps.length;
  }

  function add(instructions: Body): void {
    for (const instruction of instructions) {
      if (instruction.kind === 'if') branch(instruction);
      else if (instruction.kind === 'phase') add(instruction.body);
      else if (instruction.kind === 'jump') jumps.get(instruction.label)!.push(goto());
      else if ('body' in instruction) {
        const start = steps.length;
        jumps.set(instruction.label, []);
        add(instruction.withFloatAdd ?? instruction.body);
        for (const jump of jumps.get(instruction.label)!)
          jump.label = instruction.kind === 'loop' ? start : steps.length;
      } else steps.push(instruction);
    }
  }

  add(body);
  return steps;
}

/** The booleans and 32-bit integers that registers are known to hold, by id. */
type Known = Map<number, unknown>;

/** How many known values are kept. Only the latest few decide a branch, and each jump copies them all. */
const MAX_KNOWN = 64;
/** How much a jump may copy to get past a branch. Moves count for little, since the assembler drops nearly all. */
const MAX_COPIED = 8;
const MOVE_COST = 1 / 8;

const FOLDS: Partial<Record<MachineOp, (a: number, b: number) => unknown>> = {
  eq: (a, b) => a === b,
  ne: (a, b) => a !== b,
  ltS: (a, b) => a < b,
  ltU: (a, b) => a >>> 0 < b >>> 0,
};

function valueOf({ op, args }: Operation, known: Known): unknown {
  const read = (arg: Operand): unknown =>
    'id' in arg ? known.get(arg.id) : arg.type === 'bool' || arg.type === 'i32' ? arg.value : undefined;
  const [a, b, c] = args.map(read);
  if (op === 'move') return a;
  if (a === undefined) return undefined;
  if (op === 'select') return a ? b : c;
  if (op === 'not' && args[0].type === 'bool') return !a;
  return b === undefined ? undefined : FOLDS[op]?.(a as number, b as number);
}

function learn(known: Known, { id }: Register, value: unknown): void {
  known.delete(id);
  if (value !== undefined) known.set(id, value);
  if (known.size > MAX_KNOWN) known.delete(known.keys().next().value!);
}

function execute(step: Simple, known: Known): void {
  if ('out' in step) learn(known, step.out, step.kind === 'op' ? valueOf(step, known) : undefined);
}

/** Whether a jump is taken, or undefined if that is known only at run time. */
function isTaken({ test }: Goto, known: Known): boolean | undefined {
  if (!test) return true;
  return known.has(test.register.id) ? known.get(test.register.id) === test.is : undefined;
}

/**
 * Jump threading. Paths often set a flag or a failure's number and then meet at a test of it, as after `a && b` or a
 * turn. The assembler keeps both, so this sends each path straight to where the test would send it.
 */
function threadJumps(steps: Steps): Line[] {
  const loopStarts = new Set(steps.flatMap((step, at) => (step.kind === 'goto' && step.label <= at ? step.label : [])));
  /** For each position that the lines so far jump forward to, what all those jumps know. */
  const arrivals = new Map<number, Known>();
  const lines: Line[] = [];

  /** Copies the steps from `start` to the last branch that `known` decides, and returns where that branch leads. */
  function follow(start: number, known: Known): number {
    const ahead = new Map(known);
    const copied: Simple[] = [];
    let [end, cost] = [start, 0];
    for (let at = start; at < steps.length && !loopStarts.has(at) && cost <= MAX_COPIED;) {
      const step = steps[at];
      if (step.kind === 'op') {
        execute(step, ahead);
        copied.push(step);
        cost += step.op === 'move' || ahead.has(step.out.id) ? MOVE_COST : 1;
        at++;
        continue;
      }
      const taken = step.kind === 'goto' && step.label > at ? isTaken(step, ahead) : undefined;
      if (step.kind !== 'goto' || taken === undefined) break;
      at = taken ? step.label : at + 1;
      if (!step.test) continue;
      for (const each of copied.splice(0)) {
        execute(each, known);
        lines.push(each);
      }
      end = at;
    }
    return end;
  }

  function meet(position: number, known: Known): void {
    const others = arrivals.get(position);
    if (!others) arrivals.set(position, new Map(known));
    else for (const [id, value] of others) if (known.get(id) !== value) others.delete(id);
  }

  function jump(label: number, known: Known, test?: Goto['test']): void {
    lines.push({ kind: 'goto', label, test });
    meet(label, known);
  }

  /** What is known at this point, or undefined where control cannot reach. */
  let known: Known | undefined = new Map();
  for (let at = 0; at <= steps.length; at++) {
    if (known && arrivals.has(at)) {
      const end = follow(at, known);
      if (end === at) meet(at, known);
      else jump(end, known);
    }
    if (arrivals.has(at)) known = arrivals.get(at);
    if (!known) continue;
    if (loopStarts.has(at)) known = new Map();
    if (loopStarts.has(at) || arrivals.has(at)) lines.push({ kind: 'label', label: at });

    const step = steps[at];
    if (!step) break;
    if (step.kind !== 'goto') {
      execute(step, known);
      lines.push(step);
      continue;
    }
    const taken = isTaken(step, known);
    if (taken) {
      jump(follow(step.label, known), known);
      known = undefined;
    } else if (taken === undefined) {
      const { register, is } = step.test!;
      learn(known, register, is);
      jump(step.label, known, step.test);
      learn(known, register, !is);
    }
  }
  return lines;
}
