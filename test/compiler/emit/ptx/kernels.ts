// Builds machine kernels by hand, and runs them through the emitter, ptxas and the interpreter.
import { emitPtx } from '../../../../src/compiler/emit/ptx.js';
import { parsePtx, startLaunch } from '../../../support/ptx/index.js';
import { assemble } from '../../../support/ptxas.js';

let lastId = 0;
export const register = (type) => ({ id: ++lastId, type });
export const immediate = (type, value) => ({ type, value });
export const int = (value) => immediate('i32', value);

export const op = (name, out, ...args) => ({ kind: 'op', op: name, out, args });
export const at = (space, storage, offset = int(0), displacement = 0) => ({ space, storage, offset, displacement });
export const load = (out, address, visibility = 'plain') => ({ kind: 'load', out, address, visibility });
export const store = (address, value, visibility = 'plain') => ({ kind: 'store', value, address, visibility });
export const atomic = (name, out, address, args, visibility = 'device') => ({
  kind: 'atomic',
  op: name,
  out,
  address,
  args,
  visibility,
});
export const when = (condition, then, otherwise = []) => ({ kind: 'if', condition, then, else: otherwise });
export const loop = (label, ...body) => ({ kind: 'loop', label, body });
export const block = (label, ...body) => ({ kind: 'block', label, body });
export const jump = (label) => ({ kind: 'jump', label });
export const phase = (...body) => ({ kind: 'phase', body });
export const barrier = { kind: 'barrier' };

export const kernel = (body, options = {}) => ({
  parameters: ['pointer'],
  groupSize: 1,
  sharedBytes: 0,
  localBytes: 0,
  constants: new Uint8Array(),
  functions: [],
  body,
  ...options,
});

/** Buffers lie this far apart, and start just short of a multiple of 2³², so that offsets carry into the high word. */
const SPACING = 2 ** 40;
const addressOf = (index) => (index + 1) * SPACING - 16;

/**
 * Each argument is a typed array, which is passed by address, or the 64 bits of a scalar. With `alwaysYields` no lane
 * makes two atomic accesses in one turn, much as on a GPU, whose lanes run side by side.
 */
export function start(
  ptx,
  args,
  { groups = 1, seed = 1, clock = () => 0, groupSize = undefined, alwaysYields = false } = {},
) {
  const module = parsePtx(ptx);
  const words = BigInt64Array.from(args, (arg, index) => (typeof arg === 'bigint' ? arg : BigInt(addressOf(index))));
  const memory = (address, byteLength) => {
    const index = Math.round(address / SPACING) - 1;
    const offset = address - addressOf(index);
    if (!(offset >= 0 && offset + byteLength <= args[index]?.byteLength)) throw new Error('Unmapped address');
    return { view: new DataView(args[index].buffer), offset };
  };
  let state = Math.imul(seed, 0x9e3779b9);
  const random = () => ((state = (Math.imul(state, 1664525) + 1013904223) | 0) >>> 0) / 2 ** 32;
  groupSize ??= module.maxGroupSize;
  return startLaunch(module, {
    groups,
    groupSize,
    parameterBytes: new Uint8Array(words.buffer),
    memory,
    random: alwaysYields ? () => random() / 2 : random,
    clock,
  });
}

export function compile(machine) {
  const ptx = emitPtx(machine);
  assemble(ptx);
  return ptx;
}

/** Gives the first argument back. */
export function run(machine, args, options = {}) {
  if (!start(compile(machine), args, options).step(1e8)) throw new Error('The kernel did not finish');
  return args[0];
}
