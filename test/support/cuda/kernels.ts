// Hand-built kernels for the CUDA backend's tests.
import type { Address, Instruction, MachineKernel, Operand, Register } from '../../../src/compiler/ir/machine.js';

const i32 = (value: number): Operand => ({ type: 'i32', value });
const register = (id: number, type: Register['type'] = 'i32'): Register => ({ id, type });
const at = (space: number, offset: Operand, storage: Address['storage'] = 'i32'): Address => ({
  space,
  offset,
  displacement: 0,
  storage,
});

function kernel(parameters: MachineKernel['parameters'], groupSize: number, body: Instruction[]): MachineKernel {
  const spaces = { sharedBytes: 0, localBytes: 0, constants: new Uint8Array() };
  return { parameters, groupSize, ...spaces, functions: [], body: [{ kind: 'phase', body }] };
}

/** `(words, amount)`: group `g` adds `amount` to `words[g]`. */
export function addKernel(): MachineKernel {
  const [offset, amount, value] = [0, 1, 2].map((id) => register(id));
  return kernel(['pointer', 'i32'], 1, [
    { kind: 'op', op: 'group', out: offset, args: [] },
    { kind: 'op', op: 'mul', out: offset, args: [offset, i32(4)] },
    { kind: 'parameter', out: amount, index: 1 },
    { kind: 'load', out: value, address: at(0, offset), visibility: 'plain' },
    { kind: 'op', op: 'add', out: value, args: [value, amount] },
    { kind: 'store', value, address: at(0, offset), visibility: 'plain' },
  ]);
}

/** `(out, i32, i64, f32, f64)`: stores the four numbers 8 bytes apart. */
export function echoKernel(): MachineKernel {
  const types = ['i32', 'i64', 'f32', 'f64'] as const;
  const body = types.flatMap((type, index): Instruction[] => [
    { kind: 'parameter', out: register(index, type), index: index + 1 },
    { kind: 'store', value: register(index, type), address: at(0, i32(8 * index), type), visibility: 'plain' },
  ]);
  return kernel(['pointer', ...types], 1, body);
}

/** `(flag, timeoutNs)`: polls a word of host memory until it is set, or the time is up. */
export function residentKernel(): MachineKernel {
  const [deadline, now] = [register(0, 'i64'), register(1, 'i64')];
  const [flag, isClear, hasTime] = [register(2), register(3, 'bool'), register(4, 'bool')];
  const poll: Instruction[] = [
    { kind: 'load', out: flag, address: at(0, i32(0)), visibility: 'host' },
    { kind: 'op', op: 'eq', out: isClear, args: [flag, i32(0)] },
    { kind: 'op', op: 'clock', out: now, args: [] },
    { kind: 'op', op: 'ltU', out: hasTime, args: [now, deadline] },
    { kind: 'op', op: 'and', out: hasTime, args: [hasTime, isClear] },
    { kind: 'if', condition: hasTime, then: [{ kind: 'jump', label: 0 }], else: [] },
  ];
  return kernel(['pointer', 'i64'], 1, [
    { kind: 'parameter', out: deadline, index: 1 },
    { kind: 'op', op: 'clock', out: now, args: [] },
    { kind: 'op', op: 'add', out: deadline, args: [deadline, now] },
    { kind: 'loop', label: 0, body: poll },
  ]);
}
