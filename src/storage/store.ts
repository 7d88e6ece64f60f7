/** Keys sort part by part: numbers by value and before strings, and a key before those that it is a prefix of. */
export type StoreKey = readonly (string | number)[];

/** With no value, it deletes the key. */
export interface StoreWrite {
  readonly key: StoreKey;
  readonly value?: Uint8Array;
}

export interface StoreEntry {
  readonly key: StoreKey;
  readonly value: Uint8Array;
}

/** Changes that have been gathered for one commit. */
export interface Sealed {
  readonly writes: StoreWrite[];
  /** To be called once the writes have been committed. */
  onDurable(): void;
}

/** The version of what is stored: see docs/storage-format.md. */
export const FORMAT_VERSION = 1;

/** A store has it if its actors are split into shards, each under `['shard', number]`. */
export const SHARD_COUNT_KEY: StoreKey = ['shards'];

/** The most bytes that a key's parts may take together, as UTF-8 with 9 for each number. */
export const MAX_KEY_BYTES = 1500;

/** An ordered map with one writer. Reads see every commit that has settled, and the caller owns what they give. */
export interface Store {
  /** The name of a file on the same disk, which its user may make for data that need not outlive the process. */
  readonly scratchPath?: string;
  get(key: StoreKey): Promise<Uint8Array | undefined>;
  /** The entries whose keys start with `prefix`, in order, and past `after` if that is given. */
  range(prefix: StoreKey, options?: { after?: StoreKey; limit?: number }): Promise<StoreEntry[]>;
  /**
   * Applies all the writes or none, and settles once they are durable. Commits apply in the order made, and those made
   * while the disk is busy share its next sync. The values are borrowed until then.
   */
  commit(writes: readonly StoreWrite[]): Promise<void>;
  /** Waits for the commits already made. */
  close(): Promise<void>;
}
