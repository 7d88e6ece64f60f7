import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { DIRECT_BINDINGS, SLOW_BINDINGS } from './bindings.js';
import type { DirectCalls, Driver } from './driver.js';
import { startThread } from '../library-thread.js';

let driver: Driver | undefined;

/** Binds NVIDIA's driver library, and gives the same object each time. It rejects if the library cannot be loaded. */
export async function loadDriver(): Promise<Driver> {
  if (driver) return driver;
  // `require` is quicker than `import`, and `auto` pays for this on every machine that has no GPU.
  const koffi = createRequire(import.meta.url)('koffi') as typeof import('koffi');
  const library = koffi.load(DIRECT_BINDINGS.library);
  const functions = Object.entries(DIRECT_BINDINGS.prototypes).map(([name, prototype]) => [
    name,
    library.func(prototype),
  ]);
  return (driver = {
    ...(Object.fromEntries(functions) as DirectCalls),
    startThread: (...others) => startThread(...others, SLOW_BINDINGS),
    listsKernelModules: () => existsSync('/proc/modules'),
    hostAddressOf: (buffer) => Number(koffi.address(new Uint8Array(buffer))),
    bufferAt: (address, byteLength) => koffi.view(BigInt(address), byteLength),
  });
}
