import { readFileSync } from 'node:fs';
import { GpuActorsError } from '../../base/errors.js';

const GIB = 2 ** 30;
/** V8 surrounds a WebAssembly memory with addresses that trap, unless it is told to check bounds instead. */
const MEMORY_BYTES =
  (/--disable-wasm-trap-handler/.test(`${process.execArgv} ${process.env.NODE_OPTIONS}`) ? 4 : 10) * GIB;
/** Each worker reserves its code range, its stack, its heap and an arena of malloc's. */
const WORKER_BYTES = GIB / 4;
const SPARE_BYTES = GIB / 2;

export const WORKER_LIMITS = { codeRangeSizeMb: 16 };

/**
 * Throws unless a limit on virtual memory leaves room for a CPU device. When V8 cannot reserve the addresses for a
 * worker, it ends the process. Only Linux enforces such a limit.
 */
export function requireAddressSpace(threads: number): void {
  if (process.platform !== 'linux') return;
  const limit = numberIn('/proc/self/limits', /^Max address space\s+(\d+)/m);
  if (Number.isNaN(limit)) return;
  const needed =
    1024 * numberIn('/proc/self/status', /^VmSize:\s+(\d+)/m) + MEMORY_BYTES + threads * WORKER_BYTES + SPARE_BYTES;
  if (!(needed > limit)) return;
  throw new GpuActorsError(
    'OUT_OF_MEMORY',
    `The CPU device reserves addresses that it mostly never uses, and would pass this process's limit on virtual memory. ` +
      `Raise it to at least ulimit -v ${Math.ceil(needed / 1024)}, or stop unused silos.`,
  );
}

/** The number that a pattern finds in a file, or NaN, as where /proc is not mounted. */
function numberIn(file: string, pattern: RegExp): number {
  try {
    return Number(pattern.exec(readFileSync(file, 'latin1'))?.[1]);
  } catch {
    return NaN;
  }
}
