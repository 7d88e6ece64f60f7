import { registersReadBy, walkInstructions, type Instruction, type MachineKernel } from '../../ir/machine.js';

/**
 * The registers whose values differ between lanes and outlast a phase. A work-item that runs several lanes, one in each
 * pass over a phase, needs a copy of these for each.
 */
export function findLaneState(kernel: MachineKernel): Set<number> {
  const phases = new Map<Instruction, Instruction>();
  walkInstructions(kernel.body, (phase) => {
    if (phase.kind === 'phase') walkInstructions(phase.body, (instruction) => phases.set(instruction, phase));
  });

  const firstSeenIn = new Map<number, Instruction | undefined>();
  const [crossing, assigned] = [new Set<number>(), new Set<number>()];
  /** By register, those that are computed from it between phases. */
  const copies = new Map<number, number[]>();
  walkInstructions(kernel.body, (instruction) => {
    const phase = phases.get(instruction);
    const inputs = registersReadBy(instruction).map(({ id }) => id);
    const outputs = 'out' in instruction ? [instruction.out.id] : [];
    for (const id of [...inputs, ...outputs]) {
      if (!firstSeenIn.has(id)) firstSeenIn.set(id, phase);
      else if (firstSeenIn.get(id) !== phase) crossing.add(id);
    }
    if (phase) return outputs.forEach((id) => assigned.add(id));
    for (const id of inputs) (copies.get(id) ?? copies.set(id, []).get(id)!).push(...outputs);
  });

  const state = new Set([...assigned].filter((id) => crossing.has(id)));
  for (const id of state) for (const copy of copies.get(id) ?? []) state.add(copy);
  return state;
}
