import { join, resolve } from 'node:path';
import { open, type RootDatabase } from 'lmdb';
import { storageError, storeClosed } from '../errors.js';
import { boundsOf, decodeKey, entryKey } from '../keys.js';
import type { Store, StoreEntry, StoreKey, StoreWrite } from '../store.js';
import { checkFile, PAGE_BYTES } from './check-file.js';
import { checksumOf, requireIntact } from './checksum.js';
import { createStore, DATA_FILE, holdsStore, lockFolder } from './folder.js';

type Database = RootDatabase<Uint8Array, Uint8Array>;

/** The commits that share a transaction, and so a sync. */
interface Group {
  readonly writes: { key: Buffer; value?: Uint8Array; checksum: number }[];
  readonly done: Promise<void>;
}

const openDatabase = (path: string): Database =>
  open({
    path,
    noSubdir: false,
    pageSize: PAGE_BYTES,
    encoding: 'binary',
    keyEncoding: 'binary',
    // An entry's version holds its checksum, which saves copying the value to put one beside it.
    useVersions: true,
    // Otherwise a commit settles before it is synced.
    overlappingSync: false,
    eventTurnBatching: false,
  });

/** Opens the store in a folder, or makes one there if it is empty or missing. */
export async function openLmdbStore(given: string): Promise<Store> {
  const folder = resolve(given);
  let lock: Disposable | undefined;
  try {
    lock = await lockFolder(folder);
    if (await holdsStore(folder)) checkFile(join(folder, DATA_FILE));
    else await createStore(folder, () => openDatabase(folder).close());
    return new LmdbStore(folder, openDatabase(folder), lock);
  } catch (error) {
    lock?.[Symbol.dispose]();
    throw storageError(`open ${folder}`, error);
  }
}

class LmdbStore implements Store {
  readonly scratchPath: string;
  readonly #folder: string;
  readonly #database: Database;
  readonly #lock: Disposable;
  #gathering: Group | undefined;
  /** Settles, and never rejects, once all the commits so far have. */
  #idle: Promise<void> = Promise.resolve();
  #closing: Promise<void> | undefined;

  constructor(folder: string, database: Database, lock: Disposable) {
    this.scratchPath = join(folder, 'scratch');
    this.#folder = folder;
    this.#database = database;
    this.#lock = lock;
  }

  async get(key: StoreKey): Promise<Uint8Array | undefined> {
    const bytes = entryKey(key);
    return this.#read(() => {
      const entry = this.#database.getEntry(bytes);
      return entry && checked(bytes, entry.value, entry.version);
    });
  }

  async range(prefix: StoreKey, { after, limit }: { after?: StoreKey; limit?: number } = {}): Promise<StoreEntry[]> {
    const { start, end } = boundsOf(prefix, after);
    return this.#read(() =>
      Array.from(this.#database.getRange({ start, end, limit, versions: true }), ({ key, value, version }) => ({
        value: checked(key, value, version),
        key: decodeKey(key),
      })),
    );
  }

  async commit(writes: readonly StoreWrite[]): Promise<void> {
    if (this.#closing) throw storeClosed();
    const encoded = writes.map(({ key, value }) => {
      const bytes = entryKey(key);
      return { key: bytes, value, checksum: value ? checksumOf(bytes, value) : 0 };
    });
    const group = (this.#gathering ??= this.#openGroup());
    for (const write of encoded) group.writes.push(write);
    return group.done;
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#idle
      .then(() => this.#database.close())
      .finally(() => this.#lock[Symbol.dispose]()));
  }

  #read<T>(read: () => T): T {
    if (this.#closing) throw storeClosed();
    try {
      return read();
    } catch (error) {
      throw storageError(`read ${this.#folder}`, error);
    }
  }

  #openGroup(): Group {
    const writes: Group['writes'] = [];
    const done = this.#idle.then(() => {
      this.#gathering = undefined;
      return this.#write(writes);
    });
    this.#idle = done.catch(() => {});
    return { writes, done };
  }

  async #write(writes: Group['writes']): Promise<void> {
    const database = this.#database;
    try {
      await database.batch(() => {
        for (const { key, value, checksum } of writes)
          void (value ? database.put(key, value, checksum) : database.remove(key));
      });
    } catch (error) {
      // The library gives the reason as a second promise, which ends the process if it is left unhandled.
      const { commitError } = error as { commitError?: Promise<never> };
      throw storageError(`commit to ${this.#folder}`, (await commitError?.catch((cause: unknown) => cause)) ?? error);
    }
  }
}

/** A plain array at the start of its own memory, so that any typed array can view it. */
function checked(key: Uint8Array, value: Uint8Array, checksum: number | undefined): Uint8Array {
  const isWhole = value.byteOffset === 0 && value.length === value.buffer.byteLength;
  const owned = isWhole ? new Uint8Array(value.buffer) : new Uint8Array(value);
  requireIntact(key, owned, checksum);
  return owned;
}
