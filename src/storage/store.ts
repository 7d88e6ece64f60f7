/** Keys sort part by part: numbers by value and before strings, and a key before those that it is a prefix of. */
export type StoreKey = readonly (string | number)[];

/** Sets a key to a value or, with no value, deletes it. */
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

/** The latest version of what is stored: see docs/storage-format.md. */
export const FORMAT_VERSION = 2;

/**
 * The version of folders, records and log messages, which format 2 leaves as they were. A store's entries have it too
 * until they need more, so that an earlier release can still take over a shard during a rolling upgrade.
 */
export const FIRST_FORMAT = 1;

/** The key of the number of shards, in a store whose actors are split into them. Each is under `['shard', number]`. */
export const SHARD_COUNT_KEY: StoreKey = ['shards'];

/** The most bytes that a key's parts may take together, as UTF-8 with 9 for each number. */
export const MAX_KEY_BYTES = 1500;

/** An ordered map with one writer. Reads see every commit that has settled, and the caller owns what they give. */
export interface Store {
  /** A path on the same disk, at which the store's user may make a temporary file. */
  readonly scratchPath?: string;
  get(key: StoreKey): Promise<Uint8Array | undefined>;
  /** The entries whose keys start with `prefix`, in order, and past `after` if that is given. */
  range(prefix: StoreKey, options?: { after?: StoreKey; limit?: number }): Promise<StoreEntry[]>;
  /**
   * Applies all the writes or none, and settles once they are durable. Commits apply in the order made, and those made
   * while the disk is busy share its next sync. The values are borrowed until then.
   */
  commit(writes: readonly StoreWrite[]): Promise<void>;
  /** Copies all that it holds at this moment to a new or empty folder. Commits go on meanwhile, and `close` waits. */
  backUp?(folder: string, signal?: AbortSignal): Promise<void>;
  /** Waits for the commits already made, and releases the store. */
  close(): Promise<void>;
}
