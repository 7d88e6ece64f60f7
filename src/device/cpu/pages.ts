// The `madvise` calls of the CPU device, on Linux.

import { loadKoffi } from '../c-library.js';

/** Smaller blocks fit in the TLB as they are, and are not worth loading koffi for. */
const HUGE_FROM_BYTES = 8 << 20;
/** The memory starts on a page of any size up to WebAssembly's own. */
const PAGE_BYTES = 65_536;
const [MADV_DONTNEED, MADV_HUGEPAGE] = [4, 14];

let madvise: ((memory: Uint8Array, byteLength: number, advice: number) => number) | undefined;

/** Gives advice on the whole pages in a block, and returns their range, or nothing if the advice was refused. */
function advise(block: Uint8Array, advice: number): { start: number; end: number } | undefined {
  if (process.platform !== 'linux') return undefined;
  try {
    madvise ??= loadKoffi().load(null).func('int madvise(void *, size_t, int)');
  } catch {
    // The CPU device works where native add-ons do not.
    madvise = () => -1;
  }
  const start = Math.ceil(block.byteOffset / PAGE_BYTES) * PAGE_BYTES;
  const end = Math.floor((block.byteOffset + block.length) / PAGE_BYTES) * PAGE_BYTES;
  return madvise(new Uint8Array(block.buffer, start, 1), end - start, advice) === 0 ? { start, end } : undefined;
}

/** Asks for 2 MiB pages. Keys arrive in no order, and with small pages most of a message's time goes on finding its page. */
export function preferHugePages(block: Uint8Array): void {
  if (block.length >= HUGE_FROM_BYTES) advise(block, MADV_HUGEPAGE);
}

/** Gives a large block's RAM back to the system, and gives the range that reads as zeros from then on, if any does. */
export const discardPages = (block: Uint8Array): ReturnType<typeof advise> => advise(block, MADV_DONTNEED);
