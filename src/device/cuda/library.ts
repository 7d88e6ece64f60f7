import { existsSync } from 'node:fs';
import { bind, loadKoffi } from '../c-library.js';
import { startThread } from '../library-thread.js';
import { DIRECT_BINDINGS, SLOW_BINDINGS, type DirectCalls } from './bindings.js';
import type { Driver } from './driver.js';

let driver: Driver | undefined;

/** Binds NVIDIA's driver library, and gives the same object each time. It rejects if the library cannot be loaded. */
export async function loadDriver(): Promise<Driver> {
  const koffi = loadKoffi();
  return (driver ??= {
    ...bind<DirectCalls>(DIRECT_BINDINGS),
    startThread: (...others) => startThread(...others, SLOW_BINDINGS),
    listsKernelModules: () => existsSync('/proc/modules'),
    hostAddressOf: (buffer) => Number(koffi.address(new Uint8Array(buffer))),
    bufferAt: (address, byteLength) => koffi.view(BigInt(address), byteLength),
  });
}
