// The `madvise` calls of the CPU device, on Linux.

import { loadKoffi } from '../c-library.js';

/** Smaller blocks fit in the TLB as they are, and are not worth loading koffi for. */
const HUGE_FROM_BYTES = 8 << 20;
/** A multiple of every size of page. */
const PAGE_BYTES = 65_536;
const [MADV_DONTNEED, MADV_HUGEPAGE] = [4, 14];

let system: {
  madvise(address: bigint, byteLength: number, advice: number): number;
  address(block: Uint8Array): bigint;
};

/** Gives advice on the whole pages in a block, and returns their range in its buffer, or nothing if it was refused. */
function advise(block: Uint8Array, advice: number): { start: number; end: number } | undefined {
  if (process.platform !== 'linux') return undefined;
  try {
    system ??= bind();
  } catch {
    // The CPU device works where native add-ons do not.
    system = { madvise: () => -1, address: () => 0n };
  }
  const address = system.address(block);
  const skipped = Number(BigInt.asUintN(16, -address));
  const length = Math.floor((block.length - skipped) / PAGE_BYTES) * PAGE_BYTES;
  if (system.madvise(address + BigInt(skipped), length, advice) !== 0) return undefined;
  return { start: block.byteOffset + skipped, end: block.byteOffset + skipped + length };
}

function bind(): typeof system {
  const koffi = loadKoffi();
  return { madvise: koffi.load(null).func('int madvise(uintptr_t, size_t, int)'), address: koffi.address };
}

/** Asks for 2 MiB pages. Keys arrive in no order, and with small pages most of a message's time goes on finding its page. */
export function preferHugePages(block: Uint8Array): void {
  if (block.length >= HUGE_FROM_BYTES) advise(block, MADV_HUGEPAGE);
}

/** Gives a large block's RAM back to the system, and gives the range that reads as zeros from then on, if any does. */
export const discardPages = (block: Uint8Array): ReturnType<typeof advise> => advise(block, MADV_DONTNEED);
