import { registersReadBy, type Body, type Instruction, type MachineFunction, type Register } from '../../ir/machine.js';
import { getOrAdd } from '../../maps.js';

/** The interval in which a register holds a value. Positions count reads and writes in program order. */
export interface Lifetime {
  readonly register: Register;
  start: number;
  end: number;
  /** Whether it is assigned in a loop that began after it, as an accumulator is. */
  carried: boolean;
}

export interface Lifetimes {
  readonly byId: ReadonlyMap<number, Lifetime>;
  /** For each phase, the older registers that it assigns. Every lane must start from their values before the phase. */
  readonly overwritten: ReadonlyMap<Instruction, ReadonlySet<Register>>;
}

type Code = Omit<MachineFunction, 'result'> & { readonly result?: Register };

/** Finds each interval: from a register's first mention to its last, or to the end of a later loop that uses it. */
export function findLifetimes(code: Code): Lifetimes {
  const byId = new Map<number, Lifetime>();
  const overwritten = new Map<Instruction, Set<Register>>();
  const readCounts: number[] = [];
  const loops: { start: number; outliving: Set<Lifetime>; overwritten?: Set<Register> }[] = [];
  let position = 0;

  function mention(register: Register): Lifetime {
    const lifetime = getOrAdd(byId, register.id, () => ({ register, start: position, end: position, carried: false }));
    lifetime.end = position++;
    while (readCounts.length <= register.id) readCounts.push(0);
    // Most registers are made in the loop that uses them.
    if (lifetime.start < (loops.at(-1)?.start ?? 0))
      loops.find((loop) => loop.start > lifetime.start)!.outliving.add(lifetime);
    return lifetime;
  }

  function read(register: Register): void {
    mention(register);
    readCounts[register.id]++;
  }

  function write(register: Register): void {
    const lifetime = mention(register);
    for (const loop of loops) {
      if (loop.start <= lifetime.start) continue;
      lifetime.carried = true;
      loop.overwritten?.add(lifetime.register);
    }
  }

  function visit(instruction: Instruction): void {
    registersReadBy(instruction).forEach(read);
    if ('out' in instruction) write(instruction.out);
    if (instruction.kind === 'if') [...instruction.then, ...instruction.else].forEach(visit);
    if (instruction.kind === 'block') instruction.body.forEach(visit);
    if (instruction.kind === 'loop' || instruction.kind === 'phase') {
      if (instruction.kind === 'phase') overwritten.set(instruction, new Set());
      loops.push({ start: position, outliving: new Set(), overwritten: overwritten.get(instruction) });
      instruction.body.forEach(visit);
      for (const lifetime of loops.pop()!.outliving) lifetime.end = position;
      position++;
    }
  }

  code.parameters.forEach(write);
  code.body.forEach(visit);
  if (code.result) read(code.result);
  for (const id of findUnproven(code, readCounts)) Object.assign(byId.get(id)!, { start: 0, end: Infinity });
  return { byId, overwritten };
}

/** The registers that every path so far has assigned, or undefined where no path leads. */
type Assigned = Set<number> | undefined;

function meet(a: Assigned, b: Assigned): Assigned {
  if (a && b) for (const id of a) if (!b.has(id)) a.delete(id);
  return a ?? (b && new Set(b));
}

/**
 * Finds the registers that are read where not every path has assigned them. Such a read may take its value from an
 * earlier iteration of a loop, so they need their locals for the whole function.
 */
function findUnproven({ parameters, body, result }: Code, readsLeft: number[]): Set<number> {
  const unproven = new Set<number>();
  const atBlockEnd = new Map<number, Assigned>();

  function run(instructions: Body, assigned: Assigned): Assigned {
    for (const instruction of instructions) {
      for (const { id } of registersReadBy(instruction)) {
        if (assigned && !assigned.has(id)) unproven.add(id);
        // Forgetting a register after its last read keeps the sets as small as the number of live values.
        if (--readsLeft[id] === 0) assigned?.delete(id);
      }
      assigned = step(instruction, assigned);
    }
    return assigned;
  }

  function step(instruction: Instruction, assigned: Assigned): Assigned {
    switch (instruction.kind) {
      case 'if':
        return meet(run(instruction.then, assigned && new Set(assigned)), run(instruction.else, assigned));
      case 'block':
        return meet(run(instruction.body, assigned), atBlockEnd.get(instruction.label));
      case 'loop':
      case 'phase':
        return run(instruction.body, assigned);
      case 'jump':
        atBlockEnd.set(instruction.label, meet(atBlockEnd.get(instruction.label), assigned));
        return undefined;
      default:
        return 'out' in instruction && readsLeft[instruction.out.id] ? assigned?.add(instruction.out.id) : assigned;
    }
  }

  const atEnd = run(body, new Set(parameters.map(({ id }) => id)));
  if (result && atEnd && !atEnd.has(result.id)) unproven.add(result.id);
  return unproven;
}
