import { constants, open } from 'node:fs/promises';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { FLAG, requireOptions, SIGNAL } from '../base/options.js';
import { assembleColumn, newArrays, requireCount } from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import { typeName, type Shape } from '../schema/shape.js';
import { columnClass, type TypedArray } from '../schema/storage.js';
import type { Column, Type } from '../schema/types.js';
import { cLayoutOf, type CLayout } from './c-layout.js';
import { wholeNumber } from './checks.js';
import { CHUNK_BYTES } from './copy.js';
import { ALLOCATE_RULES, rowShapeOf } from './device.js';
import type { AllocateOptions, Device, DeviceArray } from './device-types.js';
import type { Route, Source } from './upload-direct.js';

export interface UploadFileOptions extends AllocateOptions {
  /** Where the first record starts, such as after a header. */
  readonly offsetBytes?: number;
  /** How many records to read. The default is the rest of the file. */
  readonly length?: number;
  /** Reads through GPUDirect Storage where that can be done, and otherwise through the host as usual. */
  readonly direct?: boolean;
  readonly signal?: AbortSignal;
}

export interface UploadedArray<C> extends DeviceArray<C>, Route {}

const RULES = { ...ALLOCATE_RULES, offsetBytes: wholeNumber(), length: wholeNumber(), direct: FLAG, signal: SIGNAL };
const NOT_ASKED: Route = { route: 'host', reason: 'A direct read was not asked for.' };

export async function uploadFile<T extends Type>(
  device: Device,
  path: string | URL,
  type: T,
  options: UploadFileOptions = {},
): Promise<UploadedArray<Column<T>>> {
  requireOptions<UploadFileOptions>(options, 'uploadFile()', RULES);
  const { kind, label, offsetBytes = 0, length, direct = false, signal } = options;
  if (typeof device?.allocate !== 'function')
    throw invalidArgument(`uploadFile() got ${describe(device)}. Pass a device, a path and a type.`);
  const shape = rowShapeOf(type);
  const layout = recordLayoutOf(shape);
  // Without this flag, opening a named pipe would wait for a writer.
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK).catch(unreadable(path));
  let array: DeviceArray<unknown> | undefined;
  try {
    const stats = await file.stat().catch(unreadable(path));
    if (!stats.isFile()) throw invalidArgument(`${String(path)} is not a regular file. Pass the path of one.`);
    const restBytes = stats.size - requireCount(offsetBytes, 'offsetBytes', stats.size);
    if (length === undefined && restBytes % layout.bytes !== 0) {
      throw invalidArgument(
        `${String(path)} has ${restBytes} bytes to read, which is not a whole number of ${layout.bytes}-byte ` +
          `records of ${typeName(shape)}. Check the type, or pass offsetBytes and length.`,
      );
    }
    const available = Math.floor(restBytes / layout.bytes);
    array = await device.allocate(type, requireCount(length ?? available, 'The length', available), { kind, label });
    const source = { file, path, offsetBytes, shape, layout, checkAborted: () => checkAborted(path, signal) };
    const route = direct ? await (await import('./upload-direct.js')).readDirectly(source, array) : NOT_ASKED;
    if (route.route === 'host') await stream(source, array);
    return Object.assign(array, route) as never;
  } catch (error) {
    array?.[Symbol.dispose]();
    throw error;
  } finally {
    await file.close();
  }
}

function recordLayoutOf(shape: Shape): CLayout {
  const { bytes } = layoutOf(shape);
  if (bytes === 0) throw invalidArgument(`A record of ${typeName(shape)} has no bytes. Give it a field.`);
  if (bytes <= CHUNK_BYTES) return cLayoutOf(shape);
  throw new GpuActorsError(
    'LIMIT_EXCEEDED',
    `A record has ${bytes} bytes, and the limit is ${CHUNK_BYTES}. Read the file as a flat array.`,
  );
}

const unreadable =
  (path: unknown) =>
  (cause: Error): never => {
    const message = `Cannot read ${String(path)} (${cause.message}). Pass the path of a file that you can read.`;
    throw new GpuActorsError('INVALID_ARGUMENT', message, { cause });
  };

function checkAborted(path: string | URL, signal: AbortSignal | undefined): void {
  if (!signal?.aborted) return;
  const message = `The upload of ${String(path)} was aborted, and its array released.`;
  throw new GpuActorsError('ABORTED', message, { cause: signal.reason });
}

/** Uploads through two host buffers, so that one chunk is read while the one before it goes to the device. */
async function stream(source: Source, array: DeviceArray<unknown>): Promise<void> {
  const { shape, layout } = source;
  const chunkRows = Math.min(array.length, Math.ceil(CHUNK_BYTES / layout.bytes));
  const buffers = [0, 1].map(() => new Uint8Array(chunkRows * layout.bytes));
  const columns = layout.offsets.length > 1 ? newArrays(shape, chunkRows) : undefined;
  let writing: Promise<void> | undefined;
  for (let row = 0; row < array.length; row += chunkRows, buffers.reverse()) {
    const rows = Math.min(chunkRows, array.length - row);
    const chunk = buffers[0].subarray(0, rows * layout.bytes);
    // The write is awaited even if the read fails, since the array cannot be released under it.
    const steps = [writing, fill(source, chunk, source.offsetBytes + row * layout.bytes)];
    await Promise.all(steps).finally(() => Promise.allSettled(steps));
    source.checkAborted();
    const arrays = layoutOf(shape).leaves.map(({ scalar, count }, leaf) => {
      // With one leaf there is no padding, so the chunk is the column already.
      if (!columns) return new (columnClass(scalar.storage))(chunk.buffer, 0, rows * count);
      return gather(columns[leaf].subarray(0, rows * count), chunk, layout.bytes, layout.offsets[leaf]);
    });
    writing = array.write(assembleColumn(shape, arrays), row);
  }
  await writing;
}

async function fill({ file, path }: Source, chunk: Uint8Array, position: number): Promise<void> {
  for (let done = 0; done < chunk.length;) {
    const { bytesRead } = await file.read(chunk, done, chunk.length - done, position + done).catch(unreadable(path));
    if (bytesRead === 0) throw invalidArgument(`${String(path)} shrank while it was read. Upload it once it is whole.`);
    done += bytesRead;
  }
}

/** Picks one leaf out of every record. It moves integers, which keeps the bits of a NaN. */
function gather(column: TypedArray, records: Uint8Array, recordBytes: number, offsets: readonly number[]): TypedArray {
  const Units = [Uint8Array, Uint16Array][column.BYTES_PER_ELEMENT - 1] ?? Uint32Array;
  const unitBytes = Units.BYTES_PER_ELEMENT;
  const from = new Units(records.buffer as ArrayBuffer, 0, records.length / unitBytes);
  const to = new Units(column.buffer as ArrayBuffer, 0, column.byteLength / unitBytes);
  const picks = offsets.flatMap((at) => (column.BYTES_PER_ELEMENT === 8 ? [at / 4, at / 4 + 1] : [at / unitBytes]));
  for (let start = 0, next = 0; start < from.length; start += recordBytes / unitBytes) {
    for (let pick = 0; pick < picks.length; pick++) to[next++] = from[start + picks[pick]];
  }
  return column;
}
