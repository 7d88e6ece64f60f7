import { GpuActorsError } from '../../base/errors.js';
import { BUFFER_SHIFT, emitOpenCl, ENTRY, spaceBytes, type OpenClKernel } from '../../compiler/emit/opencl.js';
import type { MachineKernel, NumericType } from '../../compiler/ir/machine.js';
import { roundUp } from '../../schema/layout.js';
import { bytesOf } from '../../schema/storage.js';
import type { Handle } from '../c-library.js';
import { bufferOffsetOf, startOf, type Block } from './heap.js';
import { setArgument, wordOf, workItemLimitOf, type Launch, type Launcher, type Resources } from './program.js';
import type { BufferOffset, Stream } from './stream.js';

/** Builds a kernel that the library compiled. It throws at once if the device lacks something that the kernel needs. */
export function buildCompiled(resources: Resources, kernel: MachineKernel): Promise<Launcher> {
  const { device } = resources;
  // A group of one work-item runs all its lanes in turn, and needs no barrier.
  const target = device.miscompilesBarriers ? { ...device, maxWorkItems: 1 } : device;
  return build(resources, kernel, emitOpenCl(kernel, target));
}

async function build(resources: Resources, kernel: MachineKernel, emitted: OpenClKernel): Promise<Launcher> {
  const { device, context } = resources;
  const handle = await context.kernelOf({ text: emitted.source, options: emitted.options, entry: ENTRY }, (log) => {
    const message = `${device.name}'s OpenCL compiler refused the generated code. Report this, and use another device.`;
    return new GpuActorsError('COMPILE_ERROR', `${message}\n${log}`);
  });
  let launcher: Launcher | undefined;
  try {
    const maxWorkItems = Math.max(1, workItemLimitOf(device, handle));
    if (maxWorkItems < emitted.workItems)
      return build(resources, kernel, emitOpenCl(kernel, { ...device, maxWorkItems }));
    return (launcher = launcherOf(resources, kernel, emitted, handle));
  } finally {
    if (!launcher) context.releaseKernel(handle);
  }
}

function launcherOf(resources: Resources, kernel: MachineKernel, emitted: OpenClKernel, handle: Handle): Launcher {
  const { context, heap } = resources;
  const { pointers, scalars, buffers: room } = emitted;
  const constants = kernel.constants.length > 0 ? heap.createBuffer(kernel.constants.length, kernel.constants) : 0;

  /** Launches with a buffer for each of the kernel's slots, and an offset for each of its pointers. */
  function run(
    stream: Stream,
    { groups, args, blocks, temporary }: Launch,
    buffers: Handle[],
    offsets: bigint[],
  ): void {
    const wordAt = (at: number) => wordOf(kernel.parameters[at] as NumericType, args[at]).getBigUint64(0, true);
    const words = [...offsets, ...scalars.map(wordAt)];
    const values: (Handle | bigint)[] = [...buffers, constants];
    if (emitted.sharesGlobally) values.push(temporary(heap.createBuffer(groups[0] * spaceBytes(kernel.sharedBytes))));
    if (emitted.packed)
      values.push(temporary(heap.createBuffer(8 * words.length, bytesOf(BigUint64Array.from(words)))));
    else values.push(...words);
    values.forEach((value, index) => setArgument(context, handle, index, wordOf('i64', value)));
    stream.launch(handle, [groups[0]], [emitted.workItems], [...blocks]);
  }

  /**
   * Launches a kernel that has more pointers than the device takes buffers. If there are also more blocks than that,
   * the smallest are copied into one buffer and back.
   */
  function shareBuffers(stream: Stream, launch: Launch): void {
    const passed = [...launch.blocks.keys()].sort((a, b) => b.byteLength - a.byteLength);
    const gathered = passed.length > room ? passed.splice(room - 1) : [];
    const buffers = Array.from({ length: room }, (_, slot) => passed[slot]?.buffer() ?? 0);
    const homes = new Map(passed.map((block, slot) => [block, { slot, offset: 0 }]));
    let bytes = 0;
    for (const block of gathered) {
      homes.set(block, { slot: room - 1, offset: bytes });
      bytes += roundUp(block.byteLength + 1, 64);
    }
    if (bytes > 0) buffers[room - 1] = launch.temporary(heap.createBuffer(bytes));
    const offsets = placesOf(launch).map((place) => {
      const home = place && homes.get(place.block);
      return home ? (BigInt(home.slot) << BigInt(BUFFER_SHIFT)) + BigInt(home.offset + place.offset) : 0n;
    });
    const copyOf = (block: Block): BufferOffset => ({ buffer: buffers[room - 1], offset: homes.get(block)!.offset });
    const copied = gathered.filter((block) => block.byteLength > 0);

    for (const block of copied) stream.copy(copyOf(block), bufferOffsetOf(startOf(block)), block.byteLength);
    run(stream, launch, buffers, offsets);
    for (const block of copied)
      if (launch.blocks.get(block)) stream.copy(bufferOffsetOf(startOf(block)), copyOf(block), block.byteLength);
  }

  /** Where each pointer leads. One that this launch has no use for may be anything. */
  const placesOf = ({ args }: Pick<Launch, 'args'>) => pointers.map((position) => heap.find(args[position] as number));

  return {
    blocksOf(args) {
      const blocks = new Map<Block, boolean>();
      placesOf({ args }).forEach((place, i) => {
        if (place) blocks.set(place.block, blocks.get(place.block) || emitted.written.has(pointers[i]));
      });
      return blocks;
    },
    launch(stream, launch) {
      if (room < pointers.length) return shareBuffers(stream, launch);
      const places = placesOf(launch);
      const buffers = places.map((place) => place?.block.buffer() ?? 0);
      const offsets = places.map((place) => BigInt(place?.offset ?? 0));
      run(stream, launch, buffers, offsets);
    },
    release() {
      context.releaseKernel(handle);
      if (constants) context.cl.clReleaseMemObject(constants);
    },
  };
}
