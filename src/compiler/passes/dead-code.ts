import type { Instruction, Operand, Register } from '../ir/machine.js';

function bodiesOf(instruction: Instruction): (readonly Instruction[])[] {
  if (instruction.kind === 'if') return [instruction.then, instruction.else];
  return 'body' in instruction ? [instruction.body] : [];
}

export function walkInstructions(body: readonly Instruction[], visit: (instruction: Instruction) => void): void {
  for (const instruction of body) {
    visit(instruction);
    for (const inner of bodiesOf(instruction)) walkInstructions(inner, visit);
  }
}

function inputsOf(instruction: Instruction): readonly Operand[] {
  return [
    ...('args' in instruction ? instruction.args : []),
    ...('address' in instruction ? [instruction.address.offset] : []),
    ...(instruction.kind === 'store' ? [instruction.value] : instruction.kind === 'if' ? [instruction.condition] : []),
  ];
}

const hasEffect = (instruction: Instruction): boolean =>
  instruction.kind === 'load'
    ? instruction.visibility !== 'plain'
    : ['store', 'atomic', 'jump', 'barrier'].includes(instruction.kind);

/** Keeps what has an effect, what computes `result`, and the branches around those. */
export function removeDeadCode(body: readonly Instruction[], result?: Register): Instruction[] {
  const writers = new Map<number, Instruction[]>();
  const parents = new Map<Instruction, Instruction>();
  const pending: Instruction[] = [];
  walkInstructions(body, (instruction) => {
    for (const inner of bodiesOf(instruction)) for (const child of inner) parents.set(child, instruction);
    if (hasEffect(instruction)) pending.push(instruction);
    if (!('out' in instruction)) return;
    if (!writers.has(instruction.out.id)) writers.set(instruction.out.id, []);
    writers.get(instruction.out.id)!.push(instruction);
  });

  const use = (operand: Operand): void => {
    if (!('id' in operand)) return;
    for (const writer of writers.get(operand.id) ?? []) pending.push(writer);
    writers.delete(operand.id);
  };
  if (result) use(result);
  const live = new Set<Instruction>();
  for (let instruction = pending.pop(); instruction; instruction = pending.pop()) {
    if (live.has(instruction)) continue;
    live.add(instruction);
    inputsOf(instruction).forEach(use);
    const parent = parents.get(instruction);
    if (parent) pending.push(parent);
  }

  const sweep = (instructions: readonly Instruction[]): Instruction[] =>
    instructions
      .filter((instruction) => live.has(instruction))
      .filter((instruction, i, kept) => instruction.kind !== 'barrier' || kept[i - 1]?.kind !== 'barrier')
      .flatMap((instruction) => {
        if (instruction.kind === 'if')
          return branchOrSelect(instruction.condition, sweep(instruction.then), sweep(instruction.else));
        return 'body' in instruction ? { ...instruction, body: sweep(instruction.body) } : instruction;
      });
  const swept = sweep(body);
  if (swept.at(-1)?.kind === 'barrier') swept.pop();
  return swept;
}

/** A branch that only picks between values is cheaper without the jump, which data can make unpredictable. */
function branchOrSelect(condition: Operand, then: Instruction[], otherwise: Instruction[]): Instruction[] {
  const [a, b] = [then, otherwise].map((arm) =>
    arm.length === 1 && arm[0].kind === 'op' && arm[0].op === 'move' ? arm[0] : undefined,
  );
  if (!a || !b || a.out !== b.out) return [{ kind: 'if', condition, then, else: otherwise }];
  return [{ kind: 'op', op: 'select', out: a.out, args: [condition, a.args[0], b.args[0]] }];
}
