// The state spaces, and the faults that each can find.
import type { GlobalMemory } from './types.js';

/** Where each of a module's variables starts. They lie apart, so that an address of one is out of bounds in another. */
export const BASES: Record<string, number> = { shared: 2 ** 20, local: 2 ** 24, constant: 2 ** 28 };

export interface Access {
  readonly bytes: number;
  readonly reads: boolean;
  readonly writes: boolean;
  /** Neither atomic nor relaxed nor acquiring. */
  readonly weak: boolean;
  /** Through the non-coherent cache, which is right only for memory that the launch does not write. */
  readonly cached: boolean;
}

export interface Region {
  readonly view: DataView;
  readonly start: number;
  readonly end: number;
}

export interface Space {
  /** The region that holds the access, or a fault. */
  locate(address: number, access: Access, lane: number): Region;
}

export class GlobalSpace implements Space {
  readonly #memory: GlobalMemory;
  readonly #cached = new Set<number>();
  #known: Region[] = [];

  constructor(memory: GlobalMemory) {
    this.#memory = memory;
  }

  /** Drops the cached regions, since the host may have freed memory since the last step. */
  forget(): void {
    this.#known = [];
  }

  locate(address: number, { bytes, writes, cached }: Access): Region {
    if (cached) this.#cached.add(address);
    else if (writes && this.#cached.size > 0 && this.#cached.has(address))
      throw new Error('Write to memory that is read as non-coherent');
    for (const region of this.#known) if (address >= region.start && address + bytes <= region.end) return region;
    const { view, offset } = this.#memory(address, bytes);
    const region = { view, start: address - offset, end: address - offset + view.byteLength };
    this.#known.push(region);
    return region;
  }
}

/** A variable of the module that has a value from the start. */
export class Variable implements Space {
  protected readonly name: string;
  readonly #region: Region;

  constructor(name: string, buffer: ArrayBufferLike) {
    this.name = name;
    this.#region = { view: new DataView(buffer), start: BASES[name], end: BASES[name] + buffer.byteLength };
  }

  locate(address: number, { bytes }: Access, _lane: number): Region {
    const region = this.#region;
    if (address < region.start || address + bytes > region.end) {
      throw new Error(`Access out of bounds at byte ${address - region.start} of ${this.name} memory`);
    }
    return region;
  }
}

/** A variable that starts with unknown contents. */
export class Scratch extends Variable {
  readonly #assigned: Uint8Array;

  constructor(name: string, bytes: number) {
    super(name, new ArrayBuffer(bytes));
    this.#assigned = new Uint8Array(bytes);
  }

  reset(): void {
    this.#assigned.fill(0);
  }

  override locate(address: number, access: Access, lane: number): Region {
    const region = super.locate(address, access, lane);
    const assigned = this.#assigned;
    for (let byte = (address - region.start) | 0, end = byte + access.bytes; byte < end; byte++) {
      if (access.reads && !assigned[byte]) throw new Error(`Read of uninitialised byte ${byte} of ${this.name} memory`);
      assigned[byte] = 1;
    }
    return region;
  }
}

// What has happened to a byte since the last barrier: nothing, use by several lanes, or else use by one lane, given as
// twice its index plus 2, and plus 1 more once it has made a weak write.
const UNUSED = 0;
const SEVERAL_LANES = -2;

/** A group's shared memory. It refuses a weak write and another lane's access to that byte with no barrier between. */
export class SharedMemory extends Scratch {
  readonly #uses: Int16Array;

  constructor(bytes: number) {
    super('shared', bytes);
    this.#uses = new Int16Array(bytes);
  }

  passBarrier(): void {
    this.#uses.fill(UNUSED);
  }

  override reset(): void {
    super.reset();
    this.passBarrier();
  }

  override locate(address: number, access: Access, lane: number): Region {
    const region = super.locate(address, access, lane);
    const uses = this.#uses;
    const own = 2 * lane + 2;
    const writes = access.writes && access.weak ? 1 : 0;
    for (let byte = (address - region.start) | 0, end = byte + access.bytes; byte < end; byte++) {
      const use = uses[byte];
      if (use === UNUSED || (use & ~1) === own) uses[byte] = use | own | writes;
      else if (!((use & 1) | writes)) uses[byte] = SEVERAL_LANES;
      else {
        const other = use === SEVERAL_LANES ? 'other lanes' : `lane ${(use >> 1) - 1}`;
        throw new Error(`Race with ${other} on byte ${byte} of shared memory`);
      }
    }
    return region;
  }
}
