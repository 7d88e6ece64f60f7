// Gives registers and literals their places in a lane.
import { FIXED_SLOTS } from './lane.js';
import { BASES } from './memory.js';
import { refuse, type Routine, type Statement, type Syntax } from './parse.js';

export const hasResult = ({ opcode }: Statement): boolean => !/^(st|bra|barrier|fence|ret)\b/.test(opcode);

/** The slots of a module. */
export class Slots {
  /** The number of 32-bit words in a lane. */
  length = 2 * Object.keys(FIXED_SLOTS).length;
  /** The slots that hold a value from the start, by the text that names them. */
  readonly preset = new Map<string, number>(Object.entries(FIXED_SLOTS));
  readonly #values = new Map<number, bigint>();
  readonly #addresses: Map<string, number>;

  constructor({ variables }: Syntax) {
    this.#addresses = new Map(Object.entries(variables).map(([space, variable]) => [variable!.name, BASES[space]]));
  }

  add(): number {
    return (this.length += 2) - 2;
  }

  literal(text: string, source: string): number {
    let slot = this.preset.get(text);
    if (slot !== undefined) return slot;
    const value = /^(0f[\da-f]{8}|0d[\da-f]{16})$/i.test(text)
      ? `0x${text.slice(2)}`
      : /^-?(0|[1-9]\d*)$/.test(text)
        ? text
        : (this.#addresses.get(text) ?? refuse(`Unknown operand ${text}`, source));
    this.preset.set(text, (slot = this.add()));
    this.#values.set(slot, BigInt(value));
    return slot;
  }

  /** The words of a lane that has not yet run. */
  initialWords(): Int32Array {
    const slots = new BigInt64Array(this.length / 2);
    for (const [slot, value] of this.#values) slots[slot / 2] = value;
    return new Int32Array(slots.buffer);
  }

  /**
   * The slots of a routine's registers, which lie together. Most registers are assigned and then read with no label
   * between. They cannot be read uninitialised, so they take turns in a few slots, which keeps lanes small.
   */
  allocate(routine: Routine): Map<string, number> {
    const slots = new Map(routine.formals.map((name) => [name, this.add()]));
    const free: number[] = [];
    const released: number[][] = [];
    let position = 0;
    for (const [name, { first, last, brief }] of lifetimes(routine)) {
      for (; position < first; position++) free.push(...(released[position] ?? []));
      const slot = (brief ? free.pop() : undefined) ?? this.add();
      slots.set(name, slot);
      if (brief) (released[last] ??= []).push(slot);
    }
    return slots;
  }
}

/** The declared registers, in order of first mention. */
function lifetimes({ statements, labels, registers }: Routine) {
  const found = new Map<string, { first: number; last: number; brief: boolean }>();
  const targets = new Set(labels.values());
  let lastTarget = 0;
  for (const [position, statement] of statements.entries()) {
    if (targets.has(position)) lastTarget = position;
    const mention = (name: string, assigns: boolean) => {
      const lifetime = found.get(name);
      if (lifetime) {
        lifetime.last = position;
        lifetime.brief &&= lifetime.first >= lastTarget;
        return;
      }
      const [, prefix = '', index] = /^(%[a-z]+)(\d+)$/.exec(name) ?? [];
      if (Number(index) < (registers.get(prefix) ?? 0))
        found.set(name, { first: position, last: position, brief: assigns });
    };
    const { guard, operands } = statement;
    if (guard) mention(guard.replace('!', ''), false);
    // Operands are read before the result is written.
    for (let index = operands.length - 1; index >= 0; index--)
      mention(operands[index], index === 0 && hasResult(statement));
  }
  return found;
}
