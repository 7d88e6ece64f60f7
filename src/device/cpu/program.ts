import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { callsHost, emitWasm, scratchBytesOf, type WasmEntry, type WasmImports } from '../../compiler/emit/wasm.js';
import type { HostFunction, MachineKernel } from '../../compiler/ir/machine.js';
import { checkParameterBytes, MAX_PARAMETER_BYTES } from '../../compiler/ir/parameters.js';
import type { LaunchArguments, Memory, Program } from '../backend.js';
import { released, requireArguments, requireGroups } from '../checks.js';
import { aligned, type Heap } from './heap.js';

/** The room for one launch's arguments. Each takes 8 bytes here, where it may count as 4 towards the limit. */
export const PARAMETER_BYTES = 2 * MAX_PARAMETER_BYTES;

const modules = new WeakMap<MachineKernel, WebAssembly.Module>();

function moduleOf(kernel: MachineKernel): WebAssembly.Module {
  if (modules.has(kernel)) return modules.get(kernel)!;
  const bytes = emitWasm(kernel);
  try {
    return modules.set(kernel, new WebAssembly.Module(bytes)).get(kernel)!;
  } catch (cause) {
    const message = `V8 refused a kernel of ${bytes.length} bytes: ${String(cause)}. If it is too large, split it.`;
    throw new GpuActorsError('DEVICE_ERROR', message, { cause });
  }
}

export const kernelFailure = (cause: unknown): GpuActorsError =>
  new GpuActorsError(
    'DEVICE_ERROR',
    `A kernel failed on the CPU: ${String(cause)}. Its writes are incomplete. Check the addresses it was given.`,
    { cause },
  );

let nextId = 0;

export class CpuProgram implements Program {
  /** What a worker needs to run it. Worker `i` has its scratch memory at `scratch + i * scratchBytes`. */
  readonly image: { id: number; module: WebAssembly.Module; constants: number; scratch: number; scratchBytes: number };
  /** Whether a queue has ever taken a launch of it. */
  queued = false;
  /** If it does, no worker can run it. */
  readonly callsHost: boolean;
  readonly #heap: Heap;
  readonly #parameters: MachineKernel['parameters'];
  /** The constants, scratch memory for the calling thread and for each worker, and the calling thread's arguments. */
  readonly #memory: Memory;
  readonly #scratchHere: number;
  readonly #argumentsHere: DataView;
  /** The list that `#argumentsHere` was written from. Running with the same one again costs no checks and no writes. */
  #written: LaunchArguments | undefined;
  readonly #run: WasmEntry;
  #onRelease: ((program: CpuProgram) => void) | undefined;

  /** `onRelease` has to call `free` once no launch needs the program. */
  constructor(
    kernel: MachineKernel,
    heap: Heap,
    threads: number,
    onRelease: (program: CpuProgram) => void,
    host?: HostFunction,
  ) {
    checkParameterBytes(kernel);
    const module = moduleOf(kernel);
    const constantBytes = aligned(kernel.constants.length);
    const scratchBytes = aligned(scratchBytesOf(kernel));
    const [argumentsOffset, argumentBytes] = [
      constantBytes + (threads + 1) * scratchBytes,
      8 * kernel.parameters.length,
    ];
    this.#memory = heap.allocate(argumentsOffset + argumentBytes, 'device');
    const constants = this.#memory.address;
    heap.view(constants, constantBytes).set(kernel.constants);
    this.#scratchHere = constants + constantBytes;
    this.#argumentsHere = new DataView(heap.memory.buffer, constants + argumentsOffset, argumentBytes);

    this.callsHost = host !== undefined && callsHost(kernel);
    const env: WasmImports = { memory: heap.memory, constants, host };
    this.#run = new WebAssembly.Instance(module, { env }).exports.run as WasmEntry;
    this.image = { id: nextId++, module, constants, scratch: this.#scratchHere + scratchBytes, scratchBytes };
    this.#heap = heap;
    this.#parameters = kernel.parameters;
    this.#onRelease = onRelease;
  }

  /** Throws unless the program can be launched like this. */
  static check(program: Program, heap: Heap, groups: number, args: LaunchArguments): asserts program is CpuProgram {
    if (!(program instanceof CpuProgram) || program.#heap !== heap)
      throw invalidArgument('Cannot launch a program from another device.');
    if (!program.#onRelease) throw released('program');
    requireGroups(groups);
    requireArguments(program.#parameters, args);
  }

  writeArguments(words: DataView, byteOffset: number, args: LaunchArguments): void {
    const parameters = this.#parameters;
    for (let index = 0; index < parameters.length; index++) {
      const type = parameters[index];
      const at = byteOffset + index * 8;
      if (type === 'pointer' || type === 'i32') words.setInt32(at, args[index] as number, true);
      else if (type === 'f64') words.setFloat64(at, args[index] as number, true);
      else if (type === 'f32') words.setFloat32(at, args[index] as number, true);
      else words.setBigInt64(at, args[index] as bigint, true);
    }
  }

  static runHere(program: Program, heap: Heap, groups: number, args: LaunchArguments): void {
    if (!(#written in program) || program.#written !== args || program.#heap !== heap || groups !== 1) {
      CpuProgram.check(program, heap, groups, args);
      program.writeArguments(program.#argumentsHere, 0, args);
      program.#written = args;
    }
    try {
      program.#run(program.#argumentsHere.byteOffset, program.#scratchHere, groups, 0, groups);
    } catch (cause) {
      throw kernelFailure(cause);
    }
  }

  release(): void {
    const onRelease = this.#onRelease;
    this.#onRelease = this.#written = undefined;
    onRelease?.(this);
  }

  free(): void {
    this.#memory.free();
  }
}
