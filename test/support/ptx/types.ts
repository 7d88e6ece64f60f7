/** A parsed module with one entry, `main`. */
export interface Module {
  /** The size of each of the entry's parameters. */
  readonly parameterSizes: readonly number[];
  readonly localBytes: number;
  readonly sharedBytes: number;
  /** From `.maxntid`. */
  readonly maxGroupSize: number;
}

/**
 * Finds `byteLength` bytes at a global address, or throws if they are not all mapped. `view` spans exactly the mapping
 * that holds them: the interpreter reuses it for neighbouring addresses until `step` returns.
 */
export type GlobalMemory = (address: number, byteLength: number) => { view: DataView; offset: number };

export interface LaunchOptions {
  readonly groups: number;
  readonly groupSize: number;
  /** How the groups, and the lanes of each, are laid out in three dimensions. By default they lie along x. */
  readonly shape?: { readonly groups: readonly number[]; readonly lanes: readonly number[] };
  /** The entry's parameters, one after another. They are copied. */
  readonly parameterBytes: Uint8Array;
  readonly memory: GlobalMemory;
  /** In [0, 1). It decides the order of groups and lanes. */
  readonly random: () => number;
  /** `%globaltimer`, in nanoseconds. */
  readonly clock: () => number | bigint;
}

export interface Launch {
  /** Runs about `maxInstructions` more, and tells whether the launch has finished. A fault throws. */
  step(maxInstructions: number): boolean;
}
