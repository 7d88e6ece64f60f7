import { bodiesOf, operandsOf, walkInstructions } from '../ir/machine.js';
import type { Body, Instruction, Operand, Register } from '../ir/machine.js';

function hasEffect(instruction: Instruction): boolean {
  const { kind } = instruction;
  if (kind === 'load') return instruction.visibility !== 'plain';
  return kind === 'store' || kind === 'atomic' || kind === 'jump' || kind === 'barrier';
}

/** Keeps what has an effect, what computes `result`, and the branches around those. */
export function removeDeadCode(body: Body, result: Register): Instruction[] {
  /** The instructions that assign each register, until the register is found to be used. */
  const writers: (Instruction[] | undefined)[] = [];
  const parents = new Map<Instruction, Instruction>();
  const pending: Instruction[] = [];
  walkInstructions(body, (instruction) => {
    for (const inner of bodiesOf(instruction)) for (const child of inner) parents.set(child, instruction);
    if (hasEffect(instruction)) pending.push(instruction);
    if ('out' in instruction) (writers[instruction.out.id] ??= []).push(instruction);
  });

  const use = (operand: Operand): void => {
    if (!('id' in operand)) return;
    for (const writer of writers[operand.id] ?? []) pending.push(writer);
    writers[operand.id] = undefined;
  };
  use(result);
  const live = new Set<Instruction>();
  for (let instruction = pending.pop(); instruction; instruction = pending.pop()) {
    if (live.has(instruction)) continue;
    live.add(instruction);
    operandsOf(instruction).forEach(use);
    const parent = parents.get(instruction);
    if (parent) pending.push(parent);
  }

  function sweep(instructions: Body): Instruction[] {
    const kept: Instruction[] = [];
    for (const each of instructions) {
      if (!live.has(each) || (each.kind === 'barrier' && kept.at(-1)?.kind === 'barrier')) continue;
      if (each.kind === 'if') kept.push(branchOrSelect(each.condition, sweep(each.then), sweep(each.else)));
      else kept.push('body' in each ? { ...each, body: sweep(each.body) } : each);
    }
    return kept;
  }
  const swept = sweep(body);
  if (swept.at(-1)?.kind === 'barrier') swept.pop();
  return swept;
}

/** Turns a branch that only picks between two values into a `select`, which needs no unpredictable jump. */
function branchOrSelect(condition: Operand, then: Instruction[], otherwise: Instruction[]): Instruction {
  const [a, b] = [then, otherwise].map((arm) =>
    arm.length === 1 && arm[0].kind === 'op' && arm[0].op === 'move' ? arm[0] : undefined,
  );
  if (!a || !b || a.out !== b.out) return { kind: 'if', condition, then, else: otherwise };
  return { kind: 'op', op: 'select', out: a.out, args: [condition, a.args[0], b.args[0]] };
}
