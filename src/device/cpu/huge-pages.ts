import { createRequire } from 'node:module';

const HUGE_PAGE_BYTES = 2 << 20;
/** Smaller blocks fit in the TLB as they are, and are not worth loading koffi for. */
const FROM_BYTES = 4 * HUGE_PAGE_BYTES;
const MADV_HUGEPAGE = 14;

let advise: ((memory: Uint8Array, byteLength: number, advice: number) => number) | undefined;

/**
 * Asks Linux to back a block with 2 MiB pages. Keys arrive in no order, and with small pages most of a message's time
 * goes on finding its page. It is only advice, and changes nothing where it is not taken.
 */
export function preferHugePages(buffer: ArrayBufferLike, address: number, byteLength: number): void {
  if (process.platform !== 'linux' || byteLength < FROM_BYTES) return;
  try {
    advise ??= (createRequire(import.meta.url)('koffi') as typeof import('koffi'))
      .load(null)
      .func('int madvise(void *, size_t, int)');
  } catch {
    // The CPU device works where native add-ons do not.
    advise = () => 0;
  }
  // The memory starts on a page of any size up to WebAssembly's own.
  const start = Math.ceil(address / 65_536) * 65_536;
  advise(new Uint8Array(buffer, start, 1), address + byteLength - start, MADV_HUGEPAGE);
}
