import { STORAGE, type Storage } from '../../schema/storage.js';
import { isFloat, type Access, type Address, type AtomicOp, type Space, type Visibility } from '../ir/machine.js';
import type { Body, MachineFunction, MachineKernel, MachineType, Operand, Operation, Register } from '../ir/machine.js';
import { bytesOfParameter, checkParameterBytes } from '../ir/parameters.js';
import { getOrAdd } from '../maps.js';
import { layOut, type Line } from './ptx/flow.js';
import { literal, OPERATIONS, TYPES } from './ptx/operations.js';

/** Emits a PTX module whose one entry is `main`. PTX 6.0 is the first version with sm_70 and its memory model. */
export function emitPtx(kernel: MachineKernel): string {
  checkParameterBytes(kernel);
  return [
    '.version 6.0',
    '.target sm_70',
    '.address_size 64',
    ...constantData(kernel.constants),
    ...kernel.functions.map((callee, index) => emitFunction(kernel, callee, index)),
    emitEntry(kernel),
    '',
  ].join('\n');
}

/** Declares the constants as global memory: `.const` holds only 64 KiB, and serves a warp one address at a time. */
function constantData(constants: Uint8Array): string[] {
  if (constants.length === 0) return [];
  const words = new Uint32Array(Math.ceil(constants.length / 4));
  new Uint8Array(words.buffer).set(constants);
  return [`.global .align 16 .b32 constant[${words.length}] = {${words.join(',')}};`];
}

function emitEntry(kernel: MachineKernel): string {
  const body = new BodyWriter(kernel);
  body.sequence(kernel.body);
  const variables = Object.entries({ shared: kernel.sharedBytes, local: kernel.localBytes })
    .filter(([, bytes]) => bytes > 0)
    .map(([space, bytes]) => `.${space} .align 16 .b8 ${space}[${bytes}]`);
  const parameters = kernel.parameters.map((type, index) => `.param .b${8 * bytesOfParameter(type)} parameter${index}`);
  // `.maxntid` has the assembler use no more registers than a whole group can have.
  return `.visible .entry main(${parameters.join(', ')}) .maxntid ${kernel.groupSize} ${body.finish(variables)}`;
}

/** The calling convention has no predicates, so a bool crosses a call as 0 or 1. */
const passedAs = (type: MachineType): MachineType => (type === 'bool' ? 'i32' : type);

function emitFunction(kernel: MachineKernel, { parameters, result, body }: MachineFunction, index: number): string {
  const writer = new BodyWriter(kernel);
  parameters.forEach((parameter, position) => writer.receive(parameter, `%argument${position}`));
  writer.sequence(body);
  writer.pass('%result', result);
  const formal = ({ type }: Register, name: string) => `.reg .${TYPES[passedAs(type)].bits} ${name}`;
  const formals = parameters.map((parameter, position) => formal(parameter, `%argument${position}`));
  return `.func (${formal(result, '%result')}) function${index}(${formals.join(', ')}) ${writer.finish()}`;
}

/** With a `fence.sc` before each access, `ordered` is NVIDIA's own mapping of sequential consistency. */
const ORDERING: Record<Visibility, Record<'ld' | 'st' | 'atom', string>> = {
  plain: { ld: '', st: '', atom: '.relaxed.gpu' },
  device: { ld: '.relaxed.gpu', st: '.relaxed.gpu', atom: '.relaxed.gpu' },
  host: { ld: '.relaxed.sys', st: '.relaxed.sys', atom: '.relaxed.sys' },
  ordered: { ld: '.acquire.gpu', st: '.relaxed.gpu', atom: '.acquire.gpu' },
};

const ATOMICS: Record<AtomicOp, string> = {
  add: 'add.u',
  and: 'and.b',
  or: 'or.b',
  xor: 'xor.b',
  exchange: 'exch.b',
  compareExchange: 'cas.b',
};

const stateSpace = (space: Space): string =>
  typeof space === 'number' ? 'global' : space === 'constant' ? 'global.nc' : space;

/** A load into a wider register extends by the sign of this type, and a store from one keeps the low bits. */
const memoryType = (storage: Storage): string => (storage === 'bool' ? 'u8' : storage.replace('i', 's'));

const MAX_DISPLACEMENT = 2 ** 31 - 1;

/**
 * The operands of one `mul.wide` that can replace two lines which widen an index and scale it. Otherwise the assembler
 * spends an instruction on the high half of every address.
 */
function wideProduct(widen: Line | undefined, scale: Line): Operand[] | undefined {
  if (widen?.kind !== 'op' || widen.op !== 'convertU' || widen.args[0].type !== 'i32') return undefined;
  if (scale.kind !== 'op' || scale.op !== 'mul' || scale.out.type !== 'i64') return undefined;
  const [index, size] = scale.args;
  const fits = 'id' in index && index.id === widen.out.id && 'value' in size && BigInt(size.value) >> 31n === 0n;
  return fits ? [scale.out, widen.args[0], size] : undefined;
}

/** The registers that only `min` and `max` of two registers assign. Any NaN in them is already canonical. */
function withCanonicalNaN(lines: readonly Line[]): Set<number> {
  const [canonical, others] = [new Set<number>(), new Set<number>()];
  for (const line of lines) {
    if (!('out' in line)) continue;
    const isExtremum = line.kind === 'op' && (line.op === 'min' || line.op === 'max');
    (isExtremum && line.args.every((arg) => 'id' in arg) ? canonical : others).add(line.out.id);
  }
  return new Set([...canonical].filter((id) => !others.has(id)));
}

/** If two lines replace a register's NaN with the canonical one, returns that register. */
function canonicalised(test: Line | undefined, choice: Line): Register | undefined {
  if (test?.kind !== 'op' || test.op !== 'eq' || choice.kind !== 'op' || choice.op !== 'select') return undefined;
  const [condition, value, otherwise] = choice.args;
  const isOfValue = condition === test.out && test.args.every((arg) => arg === value);
  return isOfValue && 'id' in value && 'value' in otherwise && Number.isNaN(otherwise.value) ? value : undefined;
}

/** Writes the body of the entry or of one function. */
class BodyWriter {
  readonly #kernel: MachineKernel;
  readonly #counts = new Map<MachineType, number>();
  readonly #names = new Map<number, string>();
  readonly #bases = new Map<Space, string>();
  readonly #prologue: string[] = [];
  readonly #lines: string[] = [];

  constructor(kernel: MachineKernel) {
    this.#kernel = kernel;
  }

  sequence(instructions: Body): void {
    const lines = layOut(instructions);
    const canonical = withCanonicalNaN(lines);
    lines.forEach((line, index) => {
      const product = wideProduct(lines[index - 1], line);
      const value = canonicalised(lines[index - 1], line);
      if (product) this.#line(`mul.wide.u32 ${product.map((operand) => this.#operand(operand)).join(', ')}`);
      else if (value && canonical.has(value.id) && line.kind === 'op')
        this.#operation({ ...line, op: 'move', args: [value] });
      else this.#instruction(line);
    });
  }

  pass(target: string, value: Operand): string {
    const source = this.#operand(value);
    if (value.type === 'bool') this.#line(`selp.b32 ${target}, 1, 0, ${source}`);
    else this.#line(`mov.${TYPES[value.type].bits} ${target}, ${source}`);
    return target;
  }

  receive(register: Register, source: string): void {
    const target = this.#operand(register);
    if (register.type === 'bool') this.#line(`setp.ne.b32 ${target}, ${source}, 0`);
    else this.#line(`mov.${TYPES[register.type].bits} ${target}, ${source}`);
  }

  finish(variables: readonly string[] = []): string {
    const registers = [...this.#counts].map(
      ([type, count]) => `.reg .${TYPES[type].bits} ${TYPES[type].prefix}<${count}>`,
    );
    const head = [...registers, ...variables, ...this.#prologue].map((statement) => `  ${statement};`);
    return ['{', ...head, ...this.#lines, '  ret;', '}'].join('\n');
  }

  #instruction(instruction: Line): void {
    switch (instruction.kind) {
      case 'op':
        return this.#operation(instruction);
      case 'parameter': {
        const { out, index } = instruction;
        return this.#line(`ld.param.${TYPES[out.type].bits} ${this.#operand(out)}, [parameter${index}]`);
      }
      case 'call': {
        const args = instruction.args.map((arg) => this.pass(this.#temporary(passedAs(arg.type)), arg));
        const result = this.#temporary(passedAs(instruction.out.type));
        this.#line(`call (${result}), function${instruction.callee}, (${args.join(', ')})`);
        return this.receive(instruction.out, result);
      }
      case 'load':
        return this.#access('ld', instruction, memoryType(instruction.address.storage), []);
      case 'store':
        return this.#access('st', instruction, memoryType(instruction.address.storage), [instruction.value]);
      case 'atomic': {
        const { op, address, out, args } = instruction;
        const name = isFloat(out.type) ? `${op}.f` : ATOMICS[op];
        return this.#access('atom', instruction, `${name}${8 * STORAGE[address.storage].bytes}`, args);
      }
      case 'goto': {
        const { test, label } = instruction;
        const guard = test ? `@${test.is ? '' : '!'}${this.#operand(test.register)} ` : '';
        return this.#line(`${guard}bra label${label}`);
      }
      case 'label':
        return void this.#lines.push(`label${instruction.label}:`);
      case 'barrier':
        // Unlike `bar.sync`, this lets the lanes of a warp arrive apart, as they do when one of them spins.
        return this.#line('barrier.sync 0');
      default:
        return instruction satisfies never;
    }
  }

  #operation(instruction: Operation): void {
    const out = this.#operand(instruction.out);
    const args = instruction.args.map((arg) => this.#operand(arg));
    const to = instruction.out.type;
    const from = instruction.args[0]?.type ?? to;
    const temporary = (type: MachineType) => this.#temporary(type);
    const constants = instruction.args.map((arg) => ('value' in arg ? arg.value : undefined));
    const { op, fast = false } = instruction;
    const code = OPERATIONS[op]({ from, to, fast, out, args, constants, temporary });
    if (typeof code === 'string') this.#line(`${code} ${[out, ...args].join(', ')}`);
    else for (const statement of code) this.#line(statement);
  }

  #access(name: 'ld' | 'st' | 'atom', access: Access, suffix: string, args: readonly Operand[]): void {
    const { address, visibility } = access;
    const names = (operands: readonly Operand[]) => operands.map((operand) => this.#operand(operand));
    const operands = [...names('out' in access ? [access.out] : []), this.#address(address), ...names(args)];
    if (visibility === 'ordered') this.#line('fence.sc.gpu');
    // The read-only cache serves both kinds: `.const` would need the data copied into the module before each launch.
    const isCached = name === 'ld' && visibility === 'plain' && address.space in (this.#kernel.readOnly ?? {});
    const space = stateSpace(isCached ? 'constant' : address.space);
    this.#line(`${name}${ORDERING[visibility][name]}.${space}.${suffix} ${operands.join(', ')}`);
  }

  /** An address operand. All have 64 bits, and the assembler drops the high half where a space has no use for it. */
  #address({ space, offset, displacement }: Address): string {
    let pointer = this.#base(space);
    let fixed = BigInt(displacement);
    if ('value' in offset) {
      fixed += BigInt.asUintN(offset.type === 'i32' ? 32 : 64, BigInt(offset.value));
    } else {
      const name = this.#operand(offset);
      pointer = this.#wide('add.s64', pointer, offset.type === 'i32' ? this.#wide('cvt.u64.u32', name) : name);
    }
    if (fixed <= MAX_DISPLACEMENT) return `[${pointer}+${fixed}]`;
    return `[${this.#wide('add.s64', pointer, String(BigInt.asIntN(64, fixed)))}+0]`;
  }

  #base(space: Space): string {
    let base = this.#bases.get(space);
    if (base) return base;
    this.#bases.set(space, (base = this.#temporary('i64')));
    if (typeof space === 'number') {
      this.#prologue.push(`ld.param.b64 ${base}, [parameter${space}]`, `cvta.to.global.u64 ${base}, ${base}`);
    } else {
      // An empty space cannot be declared, yet code that never runs may still name it.
      const { sharedBytes: shared, localBytes: local, constants } = this.#kernel;
      const bytes = { shared, local, constant: constants.length }[space];
      this.#prologue.push(`mov.u64 ${base}, ${bytes > 0 ? space : 0}`);
    }
    return base;
  }

  #wide(opcode: string, ...args: string[]): string {
    const out = this.#temporary('i64');
    this.#line(`${opcode} ${out}, ${args.join(', ')}`);
    return out;
  }

  #line(statement: string): void {
    this.#lines.push(`  ${statement};`);
  }

  #operand(operand: Operand): string {
    if ('value' in operand) return literal(operand);
    return getOrAdd(this.#names, operand.id, () => this.#temporary(operand.type));
  }

  #temporary(type: MachineType): string {
    const index = this.#counts.get(type) ?? 0;
    this.#counts.set(type, index + 1);
    return `${TYPES[type].prefix}${index}`;
  }
}
