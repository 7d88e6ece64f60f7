import { roundUp } from '../../schema/layout.js';
import type { MachineFunction, MachineKernel, MachineType, Space } from '../ir/machine.js';
import {
  BRANCH,
  BRANCH_IF,
  CALL,
  END,
  flatten,
  get,
  GET_GLOBAL,
  i32,
  LOOP,
  name,
  SELECT,
  set,
  sized,
  tee,
  unsigned,
  VALUE_TYPE,
  vector,
} from './wasm/binary.js';
import type { Bytes } from './wasm/binary.js';
import { CodeWriter, repeatWhileBelow } from './wasm/code.js';
import { findLifetimes } from './wasm/lifetimes.js';
import { Locals } from './wasm/locals.js';
import { ACCESS, OPS } from './wasm/opcodes.js';
import { plansOf } from './wasm/vector/plan.js';
import { UNDO_LOG_BYTES } from './wasm/vector/undo-log.js';

/** What an emitted module imports from `env`. */
export type WasmImports = {
  /** Shared, with a maximum of `MAX_PAGES`. */
  readonly memory: WebAssembly.Memory;
  /** The address of the kernel's constants. */
  readonly constants: number;
};

/**
 * What it exports as `run`, which runs groups `first` to `end - 1` out of `groups`. `parameters` is the address of the
 * parameter words, and `scratch` that of `scratchBytesOf(kernel)` bytes which no other thread uses.
 */
export type WasmEntry = (parameters: number, scratch: number, groups: number, first: number, end: number) => void;

export const MAX_PAGES = 65_536;

/** Scratch memory holds the `local` space, which lanes use in turn, then the `shared` space, and then any undo log. */
const sharedOffsetOf = (kernel: MachineKernel): number => roundUp(kernel.localBytes, 16);

const undoLogOffsetOf = (kernel: MachineKernel): number => sharedOffsetOf(kernel) + roundUp(kernel.sharedBytes, 16);

export const scratchBytesOf = (kernel: MachineKernel): number =>
  undoLogOffsetOf(kernel) + (plansOf(kernel).size > 0 ? UNDO_LOG_BYTES : 0);

interface WasmFunction {
  readonly parameters: readonly MachineType[];
  readonly results: readonly MachineType[];
  readonly locals: Locals;
  readonly code: Bytes;
}

const ENTRY_PARAMETERS = ['i32', 'i32', 'i32', 'i32', 'i32'] as const;
const [PARAMETERS, SCRATCH, GROUPS, FIRST, LIMIT] = ENTRY_PARAMETERS.keys();
const CONSTANTS = [GET_GLOBAL, 0];

const HEADER = [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
const SECTION = { types: 1, imports: 2, functions: 3, exports: 7, code: 10 };
const FUNCTION_TYPE = 0x60;
const EXPORTED_FUNCTION = 0x00;
const SHARED_MEMORY = [0x02, 0x03, unsigned(1), unsigned(MAX_PAGES)];
const IMMUTABLE_I32_GLOBAL = [0x03, VALUE_TYPE.i32, 0x00];

/** A WebAssembly module with the imports of `WasmImports` and one export, a `WasmEntry`. */
export function emitWasm(kernel: MachineKernel): Uint8Array<ArrayBuffer> {
  const functions = [...kernel.functions.map(helper), groupLoop(kernel), entry(kernel.functions.length)];
  const section = (id: number, items: readonly Bytes[]) => [id, sized(vector(items))];
  const valueTypes = (types: readonly MachineType[]) => vector(types.map((type) => VALUE_TYPE[type]));
  const types = functions.map(({ parameters, results }) => [FUNCTION_TYPE, [parameters, results].map(valueTypes)]);
  const bodies = functions.map(({ locals, code }) => sized([locals.declarations(), code, END]));
  return flatten([
    HEADER,
    section(SECTION.types, types),
    section(SECTION.imports, [
      [name('env'), name('memory'), SHARED_MEMORY],
      [name('env'), name('constants'), IMMUTABLE_I32_GLOBAL],
    ]),
    section(SECTION.functions, [...functions.keys()].map(unsigned)),
    section(SECTION.exports, [[name('run'), EXPORTED_FUNCTION, unsigned(functions.length - 1)]]),
    section(SECTION.code, bodies),
  ]);
}

function helper(source: MachineFunction): WasmFunction {
  const parameters = source.parameters.map(({ type }) => type);
  const lifetimes = findLifetimes(source);
  const locals = new Locals(parameters);
  locals.assign(lifetimes.byId.values(), source.parameters);
  const body = new CodeWriter(locals, lifetimes, { base: () => CONSTANTS }).write(source.body);
  return { parameters, results: [source.result.type], locals, code: [body, get(locals.of(source.result))] };
}

/** The function that runs a range of groups, which must not be empty. It takes the entry's parameters. */
function groupLoop(kernel: MachineKernel): WasmFunction {
  const lifetimes = findLifetimes({ parameters: [], body: kernel.body });
  const locals = new Locals(ENTRY_PARAMETERS);
  locals.assign(lifetimes.byId.values(), []);

  // V8 does not move loads out of loops, so what is the same for every group is read once, before the first.
  const prologue: Bytes[] = [];
  const hoisted = new Map<Space, Bytes>([['local', get(SCRATCH)]]);
  function invariant(key: Space): Bytes {
    if (!hoisted.has(key)) {
      const [type, code] = invariantSource(kernel, key);
      const local = locals.add(type);
      prologue.push(code, set(local));
      hoisted.set(key, get(local));
    }
    return hoisted.get(key)!;
  }

  const launch = {
    parameter: invariant,
    group: get(FIRST),
    groups: get(GROUPS),
    groupSize: kernel.groupSize,
    plans: plansOf(kernel),
    undoLog: [get(SCRATCH), i32(undoLogOffsetOf(kernel)), OPS.add.i32],
  };
  const body = new CodeWriter(locals, lifetimes, { base: invariant, launch }).write(kernel.body);
  const code = [prologue, LOOP, body, repeatWhileBelow(FIRST, get(LIMIT)), END];
  return { parameters: ENTRY_PARAMETERS, results: [], locals, code };
}

/** The type and value of a parameter, or of the address of one of the kernel's spaces. */
function invariantSource(kernel: MachineKernel, key: Space): [MachineType, Bytes] {
  if (typeof key !== 'number') {
    return ['i32', key === 'constant' ? CONSTANTS : [get(SCRATCH), i32(sharedOffsetOf(kernel)), OPS.add.i32]];
  }
  const declared = kernel.parameters[key];
  const type = declared === 'pointer' ? 'i32' : declared;
  return [type, [get(PARAMETERS), ACCESS[type].load, 2, unsigned(key * 8)]];
}

/**
 * The exported function. V8 switches to optimised code only at a call, so it runs the groups in slices that double in
 * length. A first launch then stays in baseline code for at most about twice the time that optimising takes.
 */
function entry(groupLoopIndex: number): WasmFunction {
  const locals = new Locals(ENTRY_PARAMETERS);
  const length = locals.add('i32');
  const left = [get(LIMIT), get(FIRST), OPS.sub.i32];
  const code = [
    [i32(1), set(length), LOOP],
    [get(LIMIT), get(FIRST), OPS.leU.i32, BRANCH_IF, 1],
    [get(PARAMETERS), get(SCRATCH), get(GROUPS), get(FIRST)],
    [get(FIRST), get(length), left, get(length), left, OPS.ltU.i32, SELECT, OPS.add.i32, tee(FIRST)],
    [CALL, unsigned(groupLoopIndex)],
    [get(length), i32(1), OPS.shl.i32, set(length), BRANCH, 0, END],
  ];
  return { parameters: ENTRY_PARAMETERS, results: [], locals, code };
}
