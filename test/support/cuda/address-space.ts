export interface Region<T> {
  readonly address: number;
  readonly byteLength: number;
  readonly value: T;
}

const GUARD_BYTES = 65536;

/** Regions at rising addresses, with gaps between them. No address is used twice, so a stale one is always caught. */
export class AddressSpace<T> {
  readonly regions: Region<T>[] = [];
  private next: number;

  constructor(base: number) {
    this.next = base;
  }

  add(byteLength: number, value: T): Region<T> {
    const region = { address: this.next, byteLength, value };
    this.next += (Math.ceil(byteLength / GUARD_BYTES) + 1) * GUARD_BYTES;
    this.regions.push(region);
    return region;
  }

  remove(region: Region<T>): void {
    this.regions.splice(this.regions.indexOf(region), 1);
  }

  /** The region that holds the whole range. */
  find(address: number, byteLength: number): Region<T> | undefined {
    let [low, high] = [0, this.regions.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.regions[middle].address <= address) low = middle + 1;
      else high = middle;
    }
    const region = this.regions[low - 1];
    return region && address + byteLength <= region.address + region.byteLength ? region : undefined;
  }
}
