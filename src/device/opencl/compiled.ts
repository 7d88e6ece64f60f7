import { GpuActorsError } from '../../base/errors.js';
import { BUFFER_SHIFT, emitOpenCl, ENTRY, spaceBytes, type OpenClKernel } from '../../compiler/emit/opencl.js';
import type { MachineKernel, NumericType } from '../../compiler/ir/machine.js';
import { roundUp } from '../../schema/layout.js';
import { bytesOf } from '../../schema/storage.js';
import type { LaunchArguments } from '../backend.js';
import type { Handle } from '../c-library.js';
import { bufferOffsetOf, startOf, type Block, type BlockOffset } from './heap.js';
import { setArgument, Temporaries, wordOf, workItemLimitOf, type Launcher, type Resources } from './program.js';
import type { BufferOffset, Stream } from './stream.js';

/** Builds a kernel that the library compiled. It throws at once if the device lacks something that the kernel needs. */
export function buildCompiled(resources: Resources, kernel: MachineKernel): Promise<Launcher> {
  const { device } = resources;
  // A group of one work-item runs all its lanes in turn, and needs no barrier.
  return build(
    resources,
    kernel,
    emitOpenCl(kernel, device.miscompilesBarriers ? { ...device, maxWorkItems: 1 } : device),
  );
}

async function build(resources: Resources, kernel: MachineKernel, emitted: OpenClKernel): Promise<Launcher> {
  const { device, context, heap } = resources;
  const { constants } = kernel;
  const handle = await context.kernelOf({ text: emitted.source, options: emitted.options, entry: ENTRY }, (log) => {
    const message = `${device.name}'s OpenCL compiler refused the generated code. Report this, and use another device.`;
    return new GpuActorsError('COMPILE_ERROR', `${message}\n${log}`);
  });
  let launcher: Launcher | undefined;
  try {
    const maxWorkItems = Math.max(1, workItemLimitOf(device, handle));
    if (maxWorkItems < emitted.workItems)
      return build(resources, kernel, emitOpenCl(kernel, { ...device, maxWorkItems }));
    const buffer = constants.length > 0 ? heap.createBuffer(constants.length, constants) : 0;
    return (launcher = new CompiledLauncher(resources, kernel, emitted, handle, buffer));
  } finally {
    if (!launcher) context.releaseKernel(handle);
  }
}

class CompiledLauncher implements Launcher {
  readonly #resources: Resources;
  readonly #kernel: MachineKernel;
  readonly #emitted: OpenClKernel;
  readonly #handle: Handle;
  readonly #constants: Handle;

  constructor(resources: Resources, kernel: MachineKernel, emitted: OpenClKernel, handle: Handle, constants: Handle) {
    this.#resources = resources;
    this.#kernel = kernel;
    this.#emitted = emitted;
    this.#handle = handle;
    this.#constants = constants;
  }

  blocksOf(args: LaunchArguments): Map<Block, boolean> {
    const blocks = new Map<Block, boolean>();
    for (const position of this.#emitted.pointers) {
      // A pointer that this launch has no use for may be anything.
      const block = this.#resources.heap.find(args[position] as number)?.block;
      if (block) blocks.set(block, blocks.get(block) || this.#emitted.written.has(position));
    }
    return blocks;
  }

  launch(
    stream: Stream,
    [groups]: readonly number[],
    args: LaunchArguments,
    blocks: ReadonlyMap<Block, boolean>,
  ): void {
    const { pointers, buffers } = this.#emitted;
    const places = pointers.map((position) => this.#resources.heap.find(args[position] as number));
    using temporaries = new Temporaries(this.#resources.context);
    const run = (handles: Handle[], offsets: bigint[]): void => {
      this.#setArguments(groups, temporaries, handles, [...offsets, ...this.#scalarWords(args)]);
      stream.launch(this.#handle, [groups], [this.#emitted.workItems], [...blocks]);
    };
    if (buffers < pointers.length) return this.#shareBuffers(stream, places, blocks, temporaries, run);
    run(
      places.map((place) => place?.block.buffer() ?? 0),
      places.map((place) => BigInt(place?.offset ?? 0)),
    );
  }

  release(): void {
    const { context } = this.#resources;
    context.releaseKernel(this.#handle);
    if (this.#constants) context.cl.clReleaseMemObject(this.#constants);
  }

  #scalarWords(args: LaunchArguments): bigint[] {
    return this.#emitted.scalars.map((position) =>
      wordOf(this.#kernel.parameters[position] as NumericType, args[position]).getBigUint64(0, true),
    );
  }

  #setArguments(groups: number, temporaries: Temporaries, buffers: Handle[], words: bigint[]): void {
    const { context, heap } = this.#resources;
    const { packed, sharesGlobally } = this.#emitted;
    const values: (Handle | bigint)[] = [...buffers, this.#constants];
    if (sharesGlobally) values.push(temporaries.add(heap.createBuffer(groups * spaceBytes(this.#kernel.sharedBytes))));
    if (packed) values.push(temporaries.add(heap.createBuffer(8 * words.length, bytesOf(BigUint64Array.from(words)))));
    else values.push(...words);
    values.forEach((value, index) => setArgument(context, this.#handle, index, wordOf('i64', value)));
  }

  /**
   * Launches a kernel that has more pointers than the device takes buffers. If there are also more blocks than that,
   * the smallest are copied into one buffer and back.
   */
  #shareBuffers(
    stream: Stream,
    places: readonly (BlockOffset | undefined)[],
    blocks: ReadonlyMap<Block, boolean>,
    temporaries: Temporaries,
    run: (buffers: Handle[], offsets: bigint[]) => void,
  ): void {
    const { heap } = this.#resources;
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
    const copyOf = (block: Block): BufferOffset => ({ buffer: buffers[room - 1], offset: homes.get(block)!.offset });
    const copied = gathered.filter((block) => block.byteLength > 0);

    for (const block of copied) stream.copy(copyOf(block), bufferOffsetOf(startOf(block)), block.byteLength);
    run(
      buffers,
      places.map((place) => {
        const home = place && homes.get(place.block);
        return home ? (BigInt(home.slot) << BigInt(BUFFER_SHIFT)) + BigInt(home.offset + place.offset) : 0n;
      }),
    );
    for (const block of copied)
      if (blocks.get(block)) stream.copy(bufferOffsetOf(startOf(block)), copyOf(block), block.byteLength);
  }
}
