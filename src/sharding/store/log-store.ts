import { LRUCache } from 'lru-cache';
import type { Clock } from '../../base/clock.js';
import { damaged, storeClosed } from '../../storage/errors.js';
import { entryKey } from '../../storage/keys.js';
import { MemoryStore } from '../../storage/memory-store.js';
import type { Store, StoreEntry, StoreKey, StoreWrite } from '../../storage/store.js';
import {
  appendCommit,
  claim,
  commitsBefore,
  ownershipLost,
  readSpan,
  type Commit,
  type CommitPosition,
} from './commits.js';
import type { DurableLog } from './durable-log.js';

/** A value this large stays in the log, and is fetched when it is read. */
const LARGE_BYTES = 8 << 10;
const CACHE_BYTES = 16 << 20;
/** What a message and an entry cost beyond their bytes, above all in recovery. */
const OVERHEAD_BYTES = { message: 4 << 10, entry: 64 };
/** The log may be twice the size of what is live, and this much more, before its oldest entries are written again. */
const SLACK_BYTES = 1 << 20;
const MIN_MOVED_BYTES = 256 << 10;
/** Commits that wait together are joined up to this size. */
const GROUP_BYTES = 64 << 20;

/** Where in the log a key's value is. */
interface Location {
  readonly key: StoreKey;
  readonly place: CommitPosition;
  readonly offset: number;
  readonly length: number;
  /** The log's size from its beginning, with overheads, before this value's commit. */
  readonly bytesBefore: number;
  /** A large value, kept in memory until `endRecovery`. */
  recovered?: Uint8Array;
}

interface PendingCommit {
  readonly writes: readonly StoreWrite[];
  resolve(): void;
  reject(error: unknown): void;
}

const idOf = (key: StoreKey): string => entryKey(key).toString('latin1');
const bytesIn = (writes: readonly StoreWrite[]): number =>
  writes.reduce((sum, { value }) => sum + (value?.length ?? 0), 0);
const NOTHING = new Uint8Array(0);

const nextTurns = new WeakMap<Clock, Promise<void>>();

/** Settles in the event loop's next turn. All stores resume together, so that their appends share a write to the socket. */
function nextTurn(clock: Clock): Promise<void> {
  if (!nextTurns.has(clock))
    nextTurns.set(clock, new Promise((resume) => clock.immediate(() => (nextTurns.delete(clock), resume()))));
  return nextTurns.get(clock)!;
}

/** Whether a value is worth caching. Records of actors' changes and of requests are read only in recovery. */
const isReadBack = (key: StoreKey): boolean => key[0] !== 'link' && key[0] !== 'post' && key[1] !== 'log';

/**
 * A store on one log. Opening it takes the log from whoever had it, whose commits fail from then on. So a
 * commit, even an empty one, proves that nothing newer existed when it was made. After one has failed, all do.
 */
export class LogStore implements Store {
  readonly epoch: number;
  readonly #log: DurableLog;
  readonly #onFailure: (error: unknown) => void;
  /** Every key, with its value unless that is large. */
  readonly #index = new MemoryStore();
  /** The oldest first. */
  readonly #locations = new Map<string, Location>();
  readonly #cache = new LRUCache<Location, Uint8Array>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ length }) => length,
  });
  readonly #waiting: PendingCommit[] = [];
  #writing: Promise<void> | undefined;
  #appendingSinceMs: number | undefined;
  #failure: { error: unknown } | undefined;
  #nextSeq: number;
  #lastCommit = 0;
  #totalBytes = 0;
  #liveBytes = 0;
  #purgedBytes = 0;

  static async open(log: DurableLog, onFailure: (error: unknown) => void): Promise<LogStore> {
    return LogStore.#recover(log, await claim(log), onFailure);
  }

  /** What the log holds now, to be read only. Its owner is not disturbed. */
  static async openReadOnly(log: DurableLog): Promise<Store> {
    const store = await LogStore.#recover(log, (await log.state()).lastSeq + 1, () => {});
    store.#failure = { error: ownershipLost() };
    return store;
  }

  static async #recover(log: DurableLog, epoch: number, onFailure: (error: unknown) => void): Promise<LogStore> {
    const store = new LogStore(log, epoch, onFailure);
    let [first, floor] = [Infinity, Infinity];
    for await (const commit of commitsBefore(log, store.epoch)) {
      if (first < Infinity && commit.previous !== store.#lastCommit)
        throw damaged(`the commit before message ${commit.seq} of a shard's log is missing`);
      await store.#apply(commit, true);
      [first, floor] = [Math.min(first, commit.seq), commit.floor];
    }
    const isCut = first === Infinity ? (await log.state()).firstSeq > 1 : first > floor;
    // A newer owner may have purged it meanwhile.
    if (isCut && (await log.state()).lastSeq > store.epoch) throw ownershipLost();
    if (isCut) throw damaged("the start of a shard's log is missing");
    return store;
  }

  private constructor(log: DurableLog, epoch: number, onFailure: (error: unknown) => void) {
    this.epoch = epoch;
    this.#log = log;
    this.#nextSeq = epoch + 1;
    this.#onFailure = onFailure;
  }

  /** How long the present commit has taken so far. */
  get waitingMs(): number {
    return this.#appendingSinceMs === undefined ? 0 : this.#log.clock.monotonicMs() - this.#appendingSinceMs;
  }

  /** Frees the large values that recovery kept in memory, once the shard has read them. */
  endRecovery(): void {
    for (const location of this.#locations.values()) location.recovered = undefined;
  }

  async get(key: StoreKey): Promise<Uint8Array | undefined> {
    const id = idOf(key);
    for (let location; (location = this.#locations.get(id));) {
      if (location.length < LARGE_BYTES) return this.#index.get(key);
      const { recovered, place, offset, length } = location;
      const value = recovered ?? this.#cache.get(location) ?? (await readSpan(this.#log, place, offset, length));
      if (value && !recovered && isReadBack(key)) this.#cache.set(location, value);
      if (value) return new Uint8Array(value);
      // It was written again and purged while it was being fetched, by this owner or by a later one.
      if (this.#locations.get(id) === location) throw ownershipLost();
    }
    return this.#index.get(key);
  }

  async range(prefix: StoreKey, options?: { after?: StoreKey; limit?: number }): Promise<StoreEntry[]> {
    const entries = await this.#index.range(prefix, options);
    const values = await Promise.all(entries.map(({ key, value }) => (value.length > 0 ? value : this.get(key))));
    if (values.includes(undefined)) return this.range(prefix, options);
    return entries.map(({ key }, i) => ({ key, value: values[i]! }));
  }

  async commit(writes: readonly StoreWrite[]): Promise<void> {
    if (this.#failure) throw this.#failure.error;
    for (const { key } of writes) entryKey(key);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ writes, resolve, reject });
      this.#writing ??= this.#write();
    });
  }

  async close(): Promise<void> {
    this.#failure ??= { error: storeClosed() };
    await this.#writing;
    await this.#index.close();
  }

  async #write(): Promise<void> {
    while (this.#waiting.length > 0) {
      // Waiting a turn lets the last commit's callers add to this one.
      await nextTurn(this.#log.clock);
      let [count, bytes] = [0, 0];
      while (count < this.#waiting.length && bytes < GROUP_BYTES) bytes += bytesIn(this.#waiting[count++].writes);
      const group = this.#waiting.splice(0, count);
      this.#appendingSinceMs = this.#log.clock.monotonicMs();
      try {
        await this.#append(group.flatMap(({ writes }) => writes));
        for (const { resolve } of group) resolve();
      } catch (error) {
        this.#failure = { error };
        this.#onFailure(error);
        for (const { reject } of [...group, ...this.#waiting.splice(0)]) reject(error);
      }
    }
    this.#writing = this.#appendingSinceMs = undefined;
  }

  async #append(writes: readonly StoreWrite[]): Promise<void> {
    const moved = await this.#entriesToMove(Math.max(MIN_MOVED_BYTES, bytesIn(writes)));
    const oldest: Location | undefined = this.#locations.values().next().value;
    const writer = { epoch: this.epoch, seq: this.#nextSeq, floor: oldest?.place.seq, previous: this.#lastCommit };
    // The commit names this floor, so a log that has been purged up to it is known to be whole.
    const floorBytes = oldest?.bytesBefore ?? this.#totalBytes;
    const commit = await appendCommit(this.#log, writer, [...moved, ...writes]);
    if (!commit) throw ownershipLost();
    this.#nextSeq = commit.seq + commit.parts;
    await this.#apply(commit, false);
    if (floorBytes - this.#purgedBytes < SLACK_BYTES) return;
    this.#purgedBytes = floorBytes;
    this.#log.purge(commit.floor);
  }

  /** The oldest entries, which are written again so that the start of the log can be purged. */
  async #entriesToMove(budgetBytes: number): Promise<StoreWrite[]> {
    const keys: StoreKey[] = [];
    for (const { key, bytesBefore, length } of this.#locations.values()) {
      if (budgetBytes <= 0 || this.#totalBytes - bytesBefore <= 2 * this.#liveBytes + SLACK_BYTES) break;
      keys.push(key);
      budgetBytes -= length + OVERHEAD_BYTES.entry;
    }
    return Promise.all(keys.map(async (key) => ({ key, value: await this.get(key) })));
  }

  #apply({ seq, partBytes, parts, bytes, writes }: Commit, isRecovering: boolean): Promise<void> {
    const [place, bytesBefore] = [{ seq, partBytes }, this.#totalBytes];
    this.#lastCommit = seq;
    this.#totalBytes += bytes + parts * OVERHEAD_BYTES.message;
    const indexed = writes.map(({ key, value, offset }) => {
      const id = idOf(key);
      const old = this.#locations.get(id);
      if (old) this.#liveBytes -= old.length + OVERHEAD_BYTES.entry;
      if (old) this.#cache.delete(old);
      this.#locations.delete(id);
      if (!value) return { key };
      const location: Location = { key, place, offset, length: value.length, bytesBefore };
      this.#locations.set(id, location);
      this.#liveBytes += value.length + OVERHEAD_BYTES.entry;
      if (value.length < LARGE_BYTES) return { key, value };
      if (isRecovering) location.recovered = value;
      else if (isReadBack(key)) this.#cache.set(location, new Uint8Array(value));
      return { key, value: NOTHING };
    });
    return this.#index.commit(indexed);
  }
}
