import type { Storage } from '../../schema/storage.js';

/**
 * The form that emitters read: structured control flow over typed registers, with every check already spelled out.
 * No instruction traps. Registers may be assigned many times, and are always assigned before they are read.
 */
export interface MachineKernel {
  /** The host writes each as an 8-byte little-endian word, with an `i32` or `f32` in the low half. */
  readonly parameters: readonly (NumericType | 'pointer')[];
  /** By position, the pointer parameters whose memory nothing writes during a launch, and the cache to read it by. */
  readonly readOnly?: Readonly<Record<number, 'constant' | 'texture'>>;
  /** How many lanes make a group. A launch runs any number of groups. */
  readonly groupSize: number;
  /** Set if it is only ever launched as one lane, while no other kernel uses its memory. `device` accesses may then be plain. */
  readonly runsAlone?: boolean;
  /** Bytes of the `shared` space, which each group has to itself. It starts with unknown contents. */
  readonly sharedBytes: number;
  /** Bytes of the `local` space, which each lane has to itself. Its contents last no longer than a phase. */
  readonly localBytes: number;
  /**
   * Set only for a target whose lanes are threads. Then the `local` space and the registers that a phase assigns keep
   * their contents for later phases. Code between phases may copy such registers, but never branches on them.
   */
  readonly lanesKeepState?: boolean;
  /** The contents of the `constant` space. */
  readonly constants: Uint8Array;
  /** They compute from their arguments and the `constant` space alone, and may call those listed before them. */
  readonly functions: readonly MachineFunction[];
  /** Outside phases it stores nothing and does not ask for the lane, so all lanes of a group take the same path. */
  readonly body: readonly Instruction[];
}

export interface MachineFunction {
  readonly parameters: readonly Register[];
  /** Its value once `body` has run to the end. */
  readonly result: Register;
  readonly body: readonly Instruction[];
}

/** Integers have no sign of their own: the operation says how to read them. */
export type NumericType = 'i32' | 'i64' | 'f32' | 'f64';
export type MachineType = NumericType | 'bool';

/** `id` is unique within a kernel's body, or within a function. */
export interface Register {
  readonly id: number;
  readonly type: MachineType;
}
/** A `boolean` for `bool`, a signed `bigint` for `i64`, a signed `number` for `i32`, and any `number` for floats. */
export interface Immediate {
  readonly type: MachineType;
  readonly value: number | bigint | boolean;
}
export type Operand = Register | Immediate;

/** On any type. `select` takes a bool, then the value if true, then the value if false. */
type Copy = 'move' | 'select';
/** On integers, which wrap, and floats, which round to nearest. `mulHighU` gives the high half, for two i64. */
type Arithmetic = 'add' | 'sub' | 'mul' | 'mulHighU';
/** On integers. The divisor is never zero, and the signed quotient never overflows. */
type Division = 'divS' | 'divU' | 'remS' | 'remU';
/** On integers and bools. */
type Logic = 'and' | 'or' | 'xor' | 'not';
/** A shift's count is an i32 below the width of the integer. `clz` and `popcount` take only an i32. */
type OnBits = 'shl' | 'shrS' | 'shrU' | 'clz' | 'popcount';
/** `min` and `max` are JavaScript's: NaN wins, and -0 is below 0. */
type OnFloats = 'div' | 'neg' | 'abs' | 'sqrt' | 'floor' | 'ceil' | 'trunc' | 'min' | 'max';
/** Gives a bool. `eq` and `ne` take integers or floats, `lt` and `le` floats. Only `ne` holds for NaN. */
type Comparison = 'eq' | 'ne' | 'lt' | 'le' | 'ltS' | 'ltU' | 'leS' | 'leU';
/**
 * From the operand's type to the result's.
 * - `convert`: i32 to i64, an integer to a float (to nearest), or a float to an integer (towards zero; any value if it
 *   is NaN or does not fit). S or U is the sign of the integer.
 * - `resize`: i64 to i32 (the low half), f32 to f64, or f64 to f32 (to nearest).
 * - `bitcast`: the same bits, between i32 and f32 or between i64 and f64.
 */
type Conversion = 'convertS' | 'convertU' | 'resize' | 'bitcast';
/**
 * With no operands. The lane within its group, the group within the launch and the number of groups are i32. `clock` is
 * for GPUs only, and gives nanoseconds from an arbitrary start, as an i64.
 */
export type Query = 'lane' | 'group' | 'groups' | 'clock';

export type MachineOp = Copy | Arithmetic | Division | Logic | OnBits | OnFloats | Comparison | Conversion | Query;

/** A `pointer` parameter by its position, or one of the kernel's own spaces, each of which is aligned to 16 bytes. */
export type Space = number | 'shared' | 'local' | 'constant';

/** The bytes at `offset + displacement` in a space, aligned to their size. Neither part is negative. */
export interface Address {
  readonly space: Space;
  /** An unsigned i32, or an i64. */
  readonly offset: Operand;
  readonly displacement: number;
  /** Narrower than 32 bits, it is extended to or cut from an i32. `bool` is treated as `u8`. */
  readonly storage: Storage;
}

/**
 * Anything but `plain` is indivisible, is never merged with another access or dropped, and applies to integers in
 * pointer parameters or `shared`. `host` is seen by the host and orders nothing. `device` is seen by all lanes and
 * orders nothing. `ordered` is sequentially consistent among all lanes.
 */
export type Visibility = 'plain' | 'device' | 'host' | 'ordered';

export type AtomicOp = 'add' | 'and' | 'or' | 'xor' | 'exchange' | 'compareExchange';

/** Labels are unique within a kernel's body, or within a function. */
export type Instruction =
  // With `fast`, a float operation may be fused with others or approximated.
  | { kind: 'op'; op: MachineOp; out: Register; args: readonly Operand[]; fast?: boolean }
  | { kind: 'parameter'; out: Register; index: number }
  | { kind: 'call'; out: Register; callee: number; args: readonly Operand[] }
  | { kind: 'load'; out: Register; address: Address; visibility: Visibility }
  | { kind: 'store'; value: Operand; address: Address; visibility: Visibility }
  // On 32 or 64 bits. It gives the old value. `compareExchange` takes the expected value, then the new one.
  // Only `withFloatAdd` has one on floats, which is `add`. It may take f32 subnormals for zero, and stores any NaN.
  // Only the `js` device gets an `exchange` that `callsHost`, whose address and operand go to a function instead.
  | {
      kind: 'atomic';
      op: AtomicOp;
      out: Register;
      address: Address;
      args: readonly Operand[];
      visibility: Visibility;
      callsHost?: boolean;
    }
  | { kind: 'if'; condition: Operand; then: readonly Instruction[]; else: readonly Instruction[] }
  // A jump goes to the end of an enclosing block, or to the start of an enclosing loop. Both end when their body does.
  // A target that adds floats atomically runs `withFloatAdd` instead of `body`. It reads no other registers.
  // With `onlyFailuresLeave`, the body ends in a jump further out, and what follows the block runs only after a failure.
  | {
      kind: 'block' | 'loop';
      label: number;
      body: readonly Instruction[];
      withFloatAdd?: readonly Instruction[];
      onlyFailuresLeave?: boolean;
    }
  | { kind: 'jump'; label: number }
  // Every lane of the group runs the body. Phases do not nest, no jump leaves one, and a register assigned inside
  // one is not read outside it.
  | { kind: 'phase'; body: readonly Instruction[] }
  // Outside phases. It waits for all lanes of the group, and makes their writes visible to each other.
  | { kind: 'barrier' };

export type InstructionOf<Kind extends Instruction['kind']> = Extract<Instruction, { kind: Kind }>;
export type Operation = InstructionOf<'op'>;
/** An instruction that has a result, and one that reads or writes memory. */
export type Assignment = Extract<Instruction, { out: Register }>;
export type Access = InstructionOf<'load' | 'store' | 'atomic'>;
export type Body = readonly Instruction[];

const NONE: readonly never[] = [];

/** The lists of instructions that are nested directly in one. */
export function bodiesOf(instruction: Instruction): readonly (readonly Instruction[])[] {
  const { kind } = instruction;
  if (kind === 'if') return [instruction.then, instruction.else];
  return kind === 'block' || kind === 'loop' || kind === 'phase' ? [instruction.body] : NONE;
}

/** Visits every instruction in program order. */
export function walkInstructions(body: readonly Instruction[], visit: (instruction: Instruction) => void): void {
  for (const instruction of body) {
    visit(instruction);
    for (const inner of bodiesOf(instruction)) walkInstructions(inner, visit);
  }
}

/** The values that an instruction reads. */
export function operandsOf(instruction: Instruction): readonly Operand[] {
  switch (instruction.kind) {
    case 'op':
    case 'call':
      return instruction.args;
    case 'load':
      return [instruction.address.offset];
    case 'store':
      return [instruction.address.offset, instruction.value];
    case 'atomic':
      return [...instruction.args, instruction.address.offset];
    case 'if':
      return [instruction.condition];
    default:
      return NONE;
  }
}

export const registersReadBy = (instruction: Instruction): Register[] =>
  operandsOf(instruction).filter((operand) => 'id' in operand);

export const isFloat = (type: MachineType): boolean => type === 'f32' || type === 'f64';

/** The float operations that round. On f32 operands, rounding the f64 result gives what the f32 operation does. */
export const ROUNDS_ONCE: ReadonlySet<string> = new Set(['add', 'sub', 'mul', 'div', 'sqrt']);

/** A float's bits, most significant first. Every NaN has the same ones. */
export function hexOf({ type, value }: Immediate): string {
  if (Number.isNaN(value)) return type === 'f32' ? '7fc00000' : '7ff8000000000000';
  const { buffer } = (type === 'f32' ? Float32Array : Float64Array).of(Number(value));
  return Buffer.from(buffer).reverse().toString('hex');
}

/** What a kernel's `callHost` reaches. WebAssembly passes both numbers as signed. */
export type HostFunction = (address: number, value: number) => number;
