// Public functions that load their code on first use, so that other programs start sooner.

import type { Column, Type } from '../schema/types.js';
import type { Broker, BrokerOptions } from './broker/types.js';
import type { Device, DeviceArray } from './device-types.js';
import type { UploadedArray, UploadFileOptions } from './upload-file.js';

/**
 * Opens devices, and shares them between jobs by priority.
 *
 * @example
 * await using broker = await openBroker({ fallback: true });
 * await broker.submit((device) => device.run(scale, xs.length, { factor: 2, xs }), { priority: 1 });
 */
export async function openBroker(options?: BrokerOptions): Promise<Broker> {
  return (await import('./broker/broker.js')).openBroker(options);
}

/**
 * Streams a file of little-endian binary records into a new device array, a few megabytes at a time. Structs are laid
 * out as in C. With `direct`, a CUDA device reads it through GPUDirect Storage if it can, and the array says whether it did.
 *
 * @example
 * using weights = await uploadFile(device, 'weights.bin', f32);
 */
export function uploadFile<T extends Type>(
  device: Device,
  path: string | URL,
  type: T,
  options: UploadFileOptions & { readonly direct: boolean },
): Promise<UploadedArray<Column<T>>>;
export function uploadFile<T extends Type>(
  device: Device,
  path: string | URL,
  type: T,
  options?: UploadFileOptions,
): Promise<DeviceArray<Column<T>>>;
export async function uploadFile(...args: [Device, string | URL, Type, UploadFileOptions?]): Promise<unknown> {
  return (await import('./upload-file.js')).uploadFile(...args);
}
