// The driver on its own. What is timed calls it directly, with none of the library between.
import { Context } from '../../src/device/cuda/context.js';
import { findGpu } from '../../src/device/cuda/discover.js';
import { ERROR_NOT_READY } from '../../src/device/cuda/driver.js';
import { allocateDevice, allocatePinned, pinnedAddressOf } from '../../src/device/cuda/memory.js';
import { Module, ptxImage } from '../../src/device/cuda/module.js';
import type { Setting } from '../row.js';

/** Loads PTX for the length of a row, and gives the handle of its `main`. */
export async function loadEntry(context: Context, ptx: string, defer: Setting['defer']): Promise<number> {
  const module = Module.acquire(context, ptxImage(ptx, [], 1));
  defer(() => module.release());
  await module.loaded;
  return module.entry;
}

/** Opens the bare driver, with two blocks of device memory and one of pinned memory, each of `byteLength`. */
export async function openBareDriver(byteLength: number, { defer }: Setting) {
  const context = await Context.acquire(await findGpu(0));
  const { api } = context;
  defer(() => context.release());
  const [first, second, host] = [allocateDevice, allocateDevice, allocatePinned].map((allocate) =>
    allocate(context, byteLength),
  );
  for (const memory of [first, second, host]) defer(memory.free);
  const { bytes } = host as ReturnType<typeof allocatePinned>;
  const hostAddress = pinnedAddressOf(context, bytes)!;
  const stream = context.openStream();
  defer(() => context.closeStream(stream));
  stream.waitFor(context.zeroed!);
  const driver = context.enter();

  /** Waits for what a call has queued, by spinning, as the driver's own wait does. */
  function finish(status: number): void {
    api.check('queue work', status);
    do status = driver.cuStreamQuery(stream.handle);
    while (status === ERROR_NOT_READY);
    api.check('run queued work', status);
  }

  return {
    words: new Uint32Array(bytes.buffer, bytes.byteOffset, byteLength / 4),
    /** These two use the first block. */
    write: () => finish(driver.cuMemcpyHtoDAsync_v2(first.address, hostAddress, byteLength, stream.handle)),
    read: () => finish(driver.cuMemcpyDtoHAsync_v2(hostAddress, first.address, byteLength, stream.handle)),
    readSecond: () => finish(driver.cuMemcpyDtoHAsync_v2(hostAddress, second.address, byteLength, stream.handle)),

    /** Copies the first block to the second, and gives the milliseconds by the device's clock. */
    timeCopy(): number {
      let milliseconds = NaN;
      const start = stream.readClock();
      const status = driver.cuMemcpyAsync(second.address, first.address, byteLength, stream.handle);
      stream.timeSince(start, (elapsed) => (milliseconds = elapsed));
      finish(status);
      stream.passCheckpoints();
      return milliseconds;
    },

    /** Gives a function that runs one lane of `main` on the first block, and waits for it. */
    async launcher(ptx: string): Promise<() => void> {
      const entry = await loadEntry(context, ptx, defer);
      // The argument, and then a pointer to it.
      const block = new BigUint64Array(new SharedArrayBuffer(16));
      block.set([first.address, driver.hostAddressOf(block.buffer)].map(BigInt));
      // This keeps the block from the garbage collector.
      defer(() => block.fill(0n));
      const pointers = Number(block[1]) + 8;
      return () => finish(driver.cuLaunchKernel(entry, 1, 1, 1, 1, 1, 1, 0, stream.handle, pointers, 0));
    },
  };
}
