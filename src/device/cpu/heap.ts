import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { MAX_PAGES } from '../../compiler/emit/wasm/module.js';
import type { Memory } from '../backend.js';
import { requireByteLength } from '../checks.js';
import { copyBytes, fillBytes } from './bytes.js';
import { FreeList } from './free-list.js';
import { discardPages, preferHugePages } from './pages.js';

export const PAGE_BYTES = 65_536;
export const LIMIT_BYTES = MAX_PAGES * PAGE_BYTES;
const ALIGNMENT_BYTES = 64;
const INITIAL_PAGES = 16;
/** A block of this size gives its RAM back when it is freed. A smaller one is reused sooner than its pages would be found. */
const LARGE_BYTES = 64 << 20;
/** A block of this size is placed near an end of the memory, though the lowest addresses are left to smaller ones. */
const HUGE_BYTES = 256 << 20;
const LEFT_TO_SMALL_BYTES = 64 << 20;

/** Rounds a size up to whole cache lines, so that threads on neighbouring blocks do not slow each other. */
export const aligned = (byteLength: number): number => Math.ceil(byteLength / ALIGNMENT_BYTES) * ALIGNMENT_BYTES;

/** One shared WebAssembly memory and its allocator. */
export class Heap {
  readonly memory = fromSystem(
    () => new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum: MAX_PAGES, shared: true }),
  );
  /** Growing makes a new buffer object over the same bytes, and leaves the older ones valid. */
  #buffer = this.memory.buffer;
  readonly #buffers = new WeakSet<ArrayBufferLike>([this.#buffer]);
  readonly #free = new FreeList();
  /** Users may keep views of host memory after freeing it, so it is only ever reused as host memory. */
  readonly #freeHost = new FreeList();
  /** The addresses that were never allocated. They are zero already, and cost no RAM until they are touched. */
  readonly #fresh = { start: 0, end: LIMIT_BYTES };
  usedBytes = 0;

  constructor() {
    // Nothing lives at address zero, which stands for a missing pointer.
    this.#free.give(ALIGNMENT_BYTES, LIMIT_BYTES - ALIGNMENT_BYTES);
  }

  get pages(): number {
    return this.#buffer.byteLength / PAGE_BYTES;
  }

  get availableBytes(): number {
    return this.#free.largestBytes;
  }

  /** Allocates zeroed memory. `onFree` runs at the first `free`. */
  allocate(byteLength: number, use: 'device' | 'host', onFree?: () => void): Memory {
    const size = aligned(requireByteLength(byteLength) || 1);
    const home = use === 'host' ? this.#freeHost : this.#free;
    const address = (use === 'host' ? home.take(size) : this.#takeHuge(size)) ?? this.#takeLowest(size, byteLength);
    preferHugePages(this.view(address, size));
    this.#zeroReused(address, address + size);

    this.usedBytes += size;

    let freed = false;
    const free = () => {
      if (freed) return;
      freed = true;
      this.usedBytes -= size;
      if (size >= LARGE_BYTES && use === 'device') discardPages(this.view(address, size));
      home.give(address, size);
      onFree?.();
    };
    return { address, byteLength, free };
  }

  check(address: number, byteLength: number): void {
    const whole = Number.isInteger(address) && Number.isInteger(byteLength);
    if (whole && address >= 0 && byteLength >= 0 && address + byteLength <= this.#buffer.byteLength) return;
    const range = `${describe(byteLength)} bytes at address ${describe(address)}`;
    throw invalidArgument(`${range} lie outside the CPU device's memory. Use a range inside an allocation.`);
  }

  view(address: number, byteLength: number): Uint8Array {
    return new Uint8Array(this.#buffer, address, byteLength);
  }

  addressOf(array: ArrayBufferView): number | undefined {
    return this.#buffers.has(array.buffer) ? array.byteOffset : undefined;
  }

  /** Copies bytes between ranges that may overlap. */
  move(target: number, source: number, byteLength: number): void {
    const [to, from] = [this.view(target, byteLength), this.view(source, byteLength)];
    if (Math.abs(target - source) < byteLength) to.set(from);
    else copyBytes(to, from);
  }

  #takeLowest(size: number, byteLength: number): number {
    const address = this.#free.take(size) ?? this.#exhausted(byteLength);
    try {
      this.#growTo(address + size);
      return address;
    } catch (error) {
      this.#free.give(address, size);
      throw error;
    }
  }

  #takeHuge(size: number): number | undefined {
    const address = size < HUGE_BYTES ? undefined : this.#free.takeNearEnd(size, LEFT_TO_SMALL_BYTES, LIMIT_BYTES);
    if (address === undefined) return undefined;
    try {
      this.#growTo(address + size);
      return address;
    } catch {
      // A system with little memory may still grant the lowest addresses.
      return void this.#free.give(address, size);
    }
  }

  /** Zeroes the part of a new block that is outside the fresh range, and shrinks that range to its larger remainder. */
  #zeroReused(start: number, end: number): void {
    const fresh = this.#fresh;
    if (start < fresh.start) this.#zero(start, Math.min(end, fresh.start));
    if (end > fresh.end) this.#zero(Math.max(start, fresh.end), end);
    if (end <= fresh.start || start >= fresh.end) return;
    if (start - fresh.start > fresh.end - end) fresh.end = Math.max(start, fresh.start);
    else fresh.start = Math.min(end, fresh.end);
  }

  #zero(start: number, end: number): void {
    const discarded = end - start >= LARGE_BYTES ? discardPages(this.view(start, end - start)) : undefined;
    fillBytes(this.view(start, (discarded?.start ?? end) - start), 0);
    if (discarded) fillBytes(this.view(discarded.end, end - discarded.end), 0);
  }

  /** Grows the memory. That interrupts every worker, so each step is at least an eighth of the size. */
  #growTo(byteLength: number): void {
    const needed = Math.ceil(byteLength / PAGE_BYTES) - this.pages;
    if (needed <= 0) return;
    fromSystem(() => this.memory.grow(Math.min(Math.max(needed, this.pages >> 3), MAX_PAGES - this.pages)));
    this.#buffer = this.memory.buffer;
    this.#buffers.add(this.#buffer);
  }

  #exhausted(byteLength: number): never {
    throw new GpuActorsError(
      'OUT_OF_MEMORY',
      `Cannot allocate ${byteLength} bytes: the CPU device is limited to 4 GiB, and its largest free block has ` +
        `${this.availableBytes} bytes. Keep less state, spread it over several silos, or use a GPU.`,
    );
  }
}

function fromSystem<T>(request: () => T): T {
  try {
    return request();
  } catch (cause) {
    throw new GpuActorsError(
      'OUT_OF_MEMORY',
      'The system refused memory for the CPU device, which reserves addresses for 4 GiB and more. ' +
        'Free some memory, stop unused silos, or raise the limit on virtual memory (ulimit -v).',
      { cause },
    );
  }
}
