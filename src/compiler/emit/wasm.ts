import { roundUp } from '../../schema/layout.js';
import {
  walkInstructions,
  type MachineFunction,
  type HostFunction,
  type MachineKernel,
  type MachineType,
  type Space,
} from '../ir/machine.js';
import { getOrAdd } from '../maps.js';
import { branch, branchIf, call, get, i32, loop, select, set, tee, unsigned, type Bytes } from './wasm/binary.js';
import { CodeWriter, repeatWhileBelow } from './wasm/code.js';
import { findLifetimes } from './wasm/lifetimes.js';
import { Locals } from './wasm/locals.js';
import { CONSTANTS, encodeModule, type WasmFunction } from './wasm/module.js';
import { ACCESS, OPS } from './wasm/opcodes.js';
import { plansOf } from './wasm/vector/plan.js';
import { UNDO_LOG_BYTES } from './wasm/vector/undo-log.js';

/** What an emitted module imports from `env`. */
export type WasmImports = {
  /** Shared, with a maximum of `MAX_PAGES`. */
  readonly memory: WebAssembly.Memory;
  /** The address of the kernel's constants. */
  readonly constants: number;
  /** Only for a kernel that calls the host. */
  readonly host?: HostFunction;
};

export function callsHost({ body }: MachineKernel): boolean {
  let found = false;
  walkInstructions(body, (each) => void (found ||= each.kind === 'atomic' && each.callsHost === true));
  return found;
}

/**
 * What it exports as `run`, which runs groups `first` to `end - 1` out of `groups`. `parameters` is the address of the
 * parameter words, and `scratch` that of `scratchBytesOf(kernel)` bytes which no other thread uses.
 */
export type WasmEntry = (parameters: number, scratch: number, groups: number, first: number, end: number) => void;

/** Scratch memory holds the `local` space, which lanes use in turn, then the `shared` space, and then any undo log. */
const sharedOffsetOf = (kernel: MachineKernel): number => roundUp(kernel.localBytes, 16);

const undoLogOffsetOf = (kernel: MachineKernel): number => sharedOffsetOf(kernel) + roundUp(kernel.sharedBytes, 16);

export const scratchBytesOf = (kernel: MachineKernel): number =>
  undoLogOffsetOf(kernel) + (plansOf(kernel).size > 0 ? UNDO_LOG_BYTES : 0);

const ENTRY_PARAMETERS = ['i32', 'i32', 'i32', 'i32', 'i32'] as const;
const [PARAMETERS, SCRATCH, GROUPS, FIRST, LIMIT] = ENTRY_PARAMETERS.keys();

/** A WebAssembly module with the imports of `WasmImports` and one export, a `WasmEntry`. */
export function emitWasm(kernel: MachineKernel): Uint8Array<ArrayBuffer> {
  const imported = Number(callsHost(kernel));
  const helpers = kernel.functions.map((each) => helper(each, imported));
  return encodeModule([...helpers, groupLoop(kernel, imported), entry(imported + helpers.length)], imported);
}

function helper(source: MachineFunction, imported: number): WasmFunction {
  const parameters = source.parameters.map(({ type }) => type);
  const lifetimes = findLifetimes(source);
  const locals = new Locals(parameters, lifetimes.byId.values(), source.parameters);
  const body = new CodeWriter(locals, lifetimes, { base: () => CONSTANTS, imported }).write(source.body);
  return { parameters, results: [source.result.type], locals, code: [body, get(locals.of(source.result))] };
}

/** The function that runs a range of groups, which must not be empty. It takes the entry's parameters. */
function groupLoop(kernel: MachineKernel, imported: number): WasmFunction {
  const lifetimes = findLifetimes({ parameters: [], body: kernel.body });
  const locals = new Locals(ENTRY_PARAMETERS, lifetimes.byId.values());

  // V8 does not move loads out of loops, so what is the same for every group is read once, before the first.
  const prologue: Bytes[] = [];
  const hoisted = new Map<Space, Bytes>([['local', get(SCRATCH)]]);
  const invariant = (key: Space): Bytes =>
    getOrAdd(hoisted, key, () => {
      const [type, code] = invariantSource(kernel, key);
      const local = locals.add(type);
      prologue.push(code, set(local));
      return get(local);
    });

  const launch = {
    parameter: invariant,
    group: get(FIRST),
    groups: get(GROUPS),
    groupSize: kernel.groupSize,
    runsAlone: kernel.runsAlone === true,
    plans: plansOf(kernel),
    undoLog: [get(SCRATCH), i32(undoLogOffsetOf(kernel)), OPS.add.i32],
  };
  const body = new CodeWriter(locals, lifetimes, { base: invariant, imported, launch }).write(kernel.body);
  const code = [prologue, loop([body, repeatWhileBelow(FIRST, get(LIMIT))])];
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
  const slice = select([get(length), left, OPS.ltU.i32], get(length), left);
  const range = [get(FIRST), [get(FIRST), slice, OPS.add.i32, tee(FIRST)]];
  const slices = loop([
    branchIf([get(LIMIT), get(FIRST), OPS.leU.i32], 1),
    call(groupLoopIndex, [get(PARAMETERS), get(SCRATCH), get(GROUPS), range]),
    [get(length), i32(1), OPS.shl.i32, set(length), branch(0)],
  ]);
  return { parameters: ENTRY_PARAMETERS, results: [], locals, code: [i32(1), set(length), slices] };
}
