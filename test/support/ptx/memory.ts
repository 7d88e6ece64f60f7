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
  #known: Region[] = [];

  constructor(memory: GlobalMemory) {
    this.#memory = memory;
  }

  /** The host may have freed memory since the last step. */
  forget(): void {
    this.#known = [];
  }

  locate(address: number, { bytes }: Access): Region {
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

const SEVERAL_LANES = -1;

/** It refuses a weak write and another lane's access to the same byte with no barrier between, in either order. */
export class SharedMemory extends Scratch {
  #interval = 1;
  // For each byte: the last interval between barriers in which it was used, by whom, and whether by a weak write.
  readonly #usedIn: Uint32Array;
  readonly #usedBy: Int16Array;
  readonly #written: Uint8Array;

  constructor(bytes: number) {
    super('shared', bytes);
    this.#usedIn = new Uint32Array(bytes);
    this.#usedBy = new Int16Array(bytes);
    this.#written = new Uint8Array(bytes);
  }

  passBarrier(): void {
    this.#interval++;
  }

  override reset(): void {
    super.reset();
    this.passBarrier();
  }

  override locate(address: number, access: Access, lane: number): Region {
    const region = super.locate(address, access, lane);
    const writes = access.writes && access.weak ? 1 : 0;
    for (let byte = (address - region.start) | 0, end = byte + access.bytes; byte < end; byte++) {
      if (this.#usedIn[byte] !== this.#interval) {
        this.#usedIn[byte] = this.#interval;
        this.#usedBy[byte] = lane;
        this.#written[byte] = writes;
      } else if (this.#usedBy[byte] === lane) {
        this.#written[byte] |= writes;
      } else if (writes || this.#written[byte]) {
        const other = this.#usedBy[byte] === SEVERAL_LANES ? 'other lanes' : `lane ${this.#usedBy[byte]}`;
        throw new Error(`Race with ${other} on byte ${byte} of shared memory`);
      } else {
        this.#usedBy[byte] = SEVERAL_LANES;
      }
    }
    return region;
  }
}
