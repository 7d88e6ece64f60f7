/** Each size of slot, a power of two, has a region of this many bytes. All of them stay below 2⁵³. */
const REGION_BYTES = 2 ** 47;
const MIN_ORDER = 12;

/**
 * Makes up addresses for things that have none, such as OpenCL's buffers. An address tells the size of its slot, so
 * finding what lies there takes one look-up.
 */
export class AddressSpace<T> {
  readonly #owners = new Map<number, T>();
  readonly #regions: { used: number; readonly free: number[] }[] = [];

  /** Gives an owner a range of addresses, which includes the one just past its end. */
  add(owner: T, byteLength: number): number {
    let order = MIN_ORDER;
    while (2 ** order <= byteLength) order++;
    const region = (this.#regions[order] ??= { used: 0, free: [] });
    const address = region.free.pop() ?? order * REGION_BYTES + region.used++ * 2 ** order;
    this.#owners.set(address, owner);
    return address;
  }

  remove(address: number): void {
    if (this.#owners.delete(address)) this.#regions[orderAt(address)].free.push(address);
  }

  find(address: number): { owner: T; offset: number } | undefined {
    const offset = address % 2 ** orderAt(address);
    const owner = this.#owners.get(address - offset);
    return owner && { owner, offset };
  }
}

const orderAt = (address: number): number => Math.floor(address / REGION_BYTES);
