import { GpuActorsError } from '../../base/errors.js';
import { BUFFER_SHIFT, emitOpenCl, ENTRY, spaceBytes, type OpenClKernel } from '../../compiler/emit/opencl.js';
import type { MachineKernel, NumericType } from '../../compiler/ir/machine.js';
import { roundUp } from '../../schema/layout.js';
import { bytesOf } from '../../schema/storage.js';
import type { LaunchArguments } from '../backend.js';
import { spotOf, startOf, type Block, type Place } from './heap.js';
import type { Handle } from './library.js';
import {
  setArgument,
  Temporaries,
  withHostMemory,
  wordOf,
  workItemLimitOf,
  type Launcher,
  type Surroundings,
} from './program.js';
import type { Spot, Stream } from './stream.js';

/** It throws at once if the device lacks something that the kernel needs. */
export function buildCompiled(around: Surroundings, kernel: MachineKernel): Promise<Launcher> {
  const { device } = around;
  // A group of one work-item runs all its lanes in turn, and needs no barrier.
  return build(
    around,
    kernel,
    emitOpenCl(kernel, device.miscompilesBarriers ? { ...device, maxWorkItems: 1 } : device),
  );
}

async function build(around: Surroundings, kernel: MachineKernel, emitted: OpenClKernel): Promise<Launcher> {
  const { device, context, heap } = around;
  const { constants } = kernel;
  const handle = await context.kernelOf({ text: emitted.source, options: emitted.options, entry: ENTRY }, (log) => {
    const message = `${device.name}'s OpenCL compiler refused the generated code. Report this, and use another device.`;
    return new GpuActorsError('COMPILE_ERROR', `${message}\n${log}`);
  });
  let launcher: Launcher | undefined;
  try {
    const maxWorkItems = Math.max(1, workItemLimitOf(device, handle));
    if (maxWorkItems < emitted.workItems) return build(around, kernel, emitOpenCl(kernel, { ...device, maxWorkItems }));
    const buffer = constants.length > 0 ? heap.createBuffer(constants.length, constants) : 0;
    return (launcher = new CompiledLauncher(around, kernel, emitted, handle, buffer));
  } finally {
    if (!launcher) device.cl.clReleaseKernel(handle);
  }
}

class CompiledLauncher implements Launcher {
  readonly #around: Surroundings;
  readonly #kernel: MachineKernel;
  readonly #emitted: OpenClKernel;
  readonly #handle: Handle;
  readonly #constants: Handle;

  constructor(around: Surroundings, kernel: MachineKernel, emitted: OpenClKernel, handle: Handle, constants: Handle) {
    this.#around = around;
    this.#kernel = kernel;
    this.#emitted = emitted;
    this.#handle = handle;
    this.#constants = constants;
  }

  launch(stream: Stream, [groups]: readonly number[], args: LaunchArguments): void {
    const { pointers, written, buffers } = this.#emitted;
    // A pointer that this launch has no use for may be anything.
    const places = pointers.map((position) => this.#around.heap.find(args[position] as number));
    const blocks = new Map<Block, boolean>();
    for (const [slot, place] of places.entries())
      if (place) blocks.set(place.block, blocks.get(place.block) || written.has(pointers[slot]));

    using temporaries = new Temporaries(this.#around.context);
    const run = (handles: Handle[], offsets: bigint[]): void => {
      this.#setArguments(groups, temporaries, handles, [...offsets, ...this.#scalarWords(args)]);
      stream.launch(this.#handle, [groups], [this.#emitted.workItems], [...blocks]);
    };
    withHostMemory(stream, blocks, () => {
      if (buffers < pointers.length) return this.#shareBuffers(stream, places, blocks, temporaries, run);
      run(
        places.map((place) => place?.block.buffer() ?? 0),
        places.map((place) => BigInt(place?.offset ?? 0)),
      );
    });
  }

  release(): void {
    const { cl } = this.#around.context;
    cl.clReleaseKernel(this.#handle);
    if (this.#constants) cl.clReleaseMemObject(this.#constants);
  }

  #scalarWords(args: LaunchArguments): bigint[] {
    return this.#emitted.scalars.map((position) =>
      wordOf(this.#kernel.parameters[position] as NumericType, args[position]).getBigUint64(0, true),
    );
  }

  #setArguments(groups: number, temporaries: Temporaries, buffers: Handle[], words: bigint[]): void {
    const { context, heap } = this.#around;
    const { packed, sharesGlobally } = this.#emitted;
    const values: (Handle | bigint)[] = [...buffers, this.#constants];
    if (sharesGlobally) values.push(temporaries.add(heap.createBuffer(groups * spaceBytes(this.#kernel.sharedBytes))));
    if (packed) values.push(temporaries.add(heap.createBuffer(8 * words.length, bytesOf(BigUint64Array.from(words)))));
    else values.push(...words);
    values.forEach((value, index) => setArgument(context, this.#handle, index, wordOf('i64', value)));
  }

  /** For more pointers than the device takes buffers. If the blocks too are more, the smallest are copied into one. */
  #shareBuffers(
    stream: Stream,
    places: readonly (Place | undefined)[],
    blocks: ReadonlyMap<Block, boolean>,
    temporaries: Temporaries,
    run: (buffers: Handle[], offsets: bigint[]) => void,
  ): void {
    const { heap } = this.#around;
    const room = this.#emitted.buffers;
    const passed = [...blocks.keys()].sort((a, b) => b.byteLength - a.byteLength);
    const gathered = passed.length > room ? passed.splice(room - 1) : [];
    const buffers = Array.from({ length: room }, (_, slot) => passed[slot]?.buffer() ?? 0);
    const homes = new Map(passed.map((block, slot) => [block, { slot, offset: 0 }]));
    let bytes = 0;
    for (const block of gathered) {
      homes.set(block, { slot: room - 1, offset: bytes });
      bytes += roundUp(block.byteLength + 1, 64);
    }
    if (bytes > 0) buffers[room - 1] = temporaries.add(heap.createBuffer(bytes));
    const copyOf = (block: Block): Spot => ({ buffer: buffers[room - 1], offset: homes.get(block)!.offset });
    const copied = gathered.filter((block) => block.byteLength > 0);

    for (const block of copied) stream.copy(copyOf(block), spotOf(startOf(block)), block.byteLength);
    run(
      buffers,
      places.map((place) => {
        const home = place && homes.get(place.block);
        return home ? (BigInt(home.slot) << BigInt(BUFFER_SHIFT)) + BigInt(home.offset + place.offset) : 0n;
      }),
    );
    for (const block of copied)
      if (blocks.get(block)) stream.copy(spotOf(startOf(block)), copyOf(block), block.byteLength);
  }
}
