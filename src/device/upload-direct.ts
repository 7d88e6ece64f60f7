// The `direct` mode of `uploadFile`, in which the device reads the file itself.
import type { FileHandle } from 'node:fs/promises';
import { GpuActorsError } from '../base/errors.js';
import { layoutOf } from '../schema/layout.js';
import { typeName, type Shape } from '../schema/shape.js';
import { allocateWhenReady } from './allocator.js';
import type { DeviceFile } from './backend.js';
import type { CLayout } from './c-layout.js';
import { hasCode } from './checks.js';
import { DeviceColumn } from './device-array.js';
import type { DeviceArray } from './device-types.js';
import { recordSplitter } from './record-splitter.js';

/** Large enough for cuFile to read in parallel, and small enough that other work and a signal get a turn soon. */
export const DIRECT_CHUNK_BYTES = 32 * 2 ** 20;

/** An open file of records. */
export interface Source {
  readonly file: FileHandle;
  readonly path: string | URL;
  readonly offsetBytes: number;
  readonly shape: Shape;
  readonly layout: CLayout;
  /** Throws once the caller's signal has fired. */
  checkAborted(): void;
}

/** How a file reached the device. */
export interface Route {
  /** `direct` and `compatibility` are cuFile's two modes, of which the second copies through the host by itself. */
  readonly route: 'direct' | 'compatibility' | 'host';
  /** Why it went that way. */
  readonly reason: string;
}

const DIRECT: Route = { route: 'direct', reason: 'cuFile read it, with GPUDirect Storage.' };
const COMPATIBILITY: Route = {
  route: 'compatibility',
  reason: 'cuFile read it, but copied it through the host, since the nvidia-fs module is not loaded.',
};
const throughHost = (reason: string): Route => ({ route: 'host', reason });

/** Fills the array from the file. If it gives the route `host`, it could not, and the caller has to. */
export async function readDirectly(source: Source, array: DeviceArray<unknown>): Promise<Route> {
  const backend = array instanceof DeviceColumn ? DeviceColumn.orderOf(array).backend : undefined;
  if (!backend?.openFile) return throughHost('Only a local CUDA device reads files directly.');
  if (array.kind === 'pinned' || array.kind === 'shared')
    return throughHost(`The array is in ${array.kind} memory, and not in the device's own.`);
  const bounded = layoutOf(source.shape).leaves.find(({ scalar }) => scalar.count !== undefined);
  if (bounded) return throughHost(`The host has to check each value of ${typeName(bounded.scalar)}.`);

  let file: DeviceFile | undefined;
  try {
    file = await backend.openFile(source.file.fd);
    await readChunks(source, file, array as DeviceColumn);
    return file.isDirect ? DIRECT : COMPATIBILITY;
  } catch (error) {
    // If the file itself is at fault, reading it on the host says how.
    if (hasCode(error, 'UNSUPPORTED', 'OUT_OF_MEMORY')) return throughHost(error.message);
    throw error;
  } finally {
    await file?.close();
  }
}

async function readChunks(source: Source, file: DeviceFile, array: DeviceColumn): Promise<void> {
  const { shape, layout } = source;
  const order = DeviceColumn.orderOf(array);
  const chunkRows = Math.min(array.length, Math.floor(DIRECT_CHUNK_BYTES / layout.bytes));
  using loan = array.lend(order, shape, 'The array');
  // With one leaf there is no padding, so the file is the column already.
  using splitter = await allocateWhenReady(order.backend, () =>
    layout.offsets.length > 1 ? recordSplitter(order, shape, layout, chunkRows) : undefined,
  );
  for (let row = 0; row < array.length; row += chunkRows) {
    source.checkAborted();
    const rows = Math.min(chunkRows, array.length - row);
    const [start, byteLength] = [row * layout.bytes, rows * layout.bytes];
    const [address, offset] = splitter ? [splitter.recordsAddress, 0] : [loan.addresses[0], start];
    await order.run(async (queue) => {
      // cuFile's read is not ordered by the queue, and new memory may still be waiting to be zeroed.
      await queue.finished();
      for (let done = 0; done < byteLength;) {
        const count = await file.read(address, offset + done, byteLength - done, source.offsetBytes + start + done);
        if (count === 0) throw new GpuActorsError('UNSUPPORTED', 'cuFile met the end of the file too soon.');
        done += count;
      }
      splitter?.split(queue, loan.addresses, row, rows);
    });
  }
}
