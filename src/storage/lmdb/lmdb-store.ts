import { join, resolve } from 'node:path';
import type { RootDatabase, Transaction } from 'lmdb';
import { loadAddOn } from '../../base/add-ons.js';
import { Lifecycle } from '../../base/lifecycle.js';
import { damaged, storageError, storeClosed } from '../errors.js';
import { boundsOf, decodeKey, entryKey } from '../keys.js';
import type { Store, StoreEntry, StoreKey, StoreWrite } from '../store.js';
import { checkFile, PAGE_BYTES } from './check-file.js';
import { checksumOf, requireIntact } from './checksum.js';
import { createCopy, createStore, DATA_FILE, holdsStore, lockFolder } from './folder.js';

type Database = RootDatabase<Uint8Array, Uint8Array>;

/** The commits that share a transaction, and so a sync. */
interface Group {
  readonly writes: { key: Buffer; value?: Uint8Array }[];
  readonly done: Promise<void>;
}

/** The most that one commit of a backup has. The event loop has its turn after each. */
const BACKUP_STEP = { bytes: 8 << 20, entries: 4096 };

const loadLmdb = (): typeof import('lmdb') => loadAddOn('lmdb');

const openDatabase = (path: string, readOnly = false): Database =>
  loadLmdb().open({
    path,
    readOnly,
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
export function openLmdbStore(given: string): Promise<Store> {
  const [folder, owned] = [resolve(given), new Lifecycle()];
  const open = async (): Promise<Store> => {
    // If it is missing, that is found before the folder is touched.
    loadLmdb();
    owned.use(await lockFolder(folder, 'Stop that one first, or give this one a folder of its own.'));
    if (await holdsStore(folder)) checkFile(join(folder, DATA_FILE));
    else await createStore(folder, () => openDatabase(folder).close());
    return new LmdbStore(folder, owned);
  };
  return owned.closeOnError(open).catch((error) => Promise.reject(storageError(`open ${folder}`, error)));
}

/** A store on LMDB, in a folder that has been locked and checked. */
export class LmdbStore implements Store {
  readonly scratchPath: string;
  readonly #folder: string;
  readonly #database: Database;
  readonly #lifecycle: Lifecycle;
  readonly #backups = new Set<Promise<void>>();
  #gathering: Group | undefined;
  /** Settles, and never rejects, once all the commits so far have. */
  #idle: Promise<void> = Promise.resolve();

  /** It takes over `lifecycle`, which holds the folder's lock. */
  constructor(folder: string, lifecycle: Lifecycle, { readOnly = false } = {}) {
    this.scratchPath = join(folder, 'scratch');
    this.#folder = folder;
    this.#lifecycle = lifecycle;
    this.#database = lifecycle.use(openDatabase(folder, readOnly));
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
    if (!this.#lifecycle.isRunning) throw storeClosed();
    const encoded = writes.map(({ key, value }) => ({ key: entryKey(key), value }));
    const group = (this.#gathering ??= this.#openGroup());
    for (const write of encoded) group.writes.push(write);
    return group.done;
  }

  async backUp(given: string, signal?: AbortSignal): Promise<void> {
    const folder = resolve(given);
    // A read transaction keeps the pages that it sees from being reused.
    const transaction = this.#read(() => this.#database.useReadTransaction());
    const copy = async (): Promise<void> => {
      const lock = await lockFolder(folder, 'Back up to a new or empty folder.');
      await createCopy(folder, () => this.#copyTo(folder, transaction, signal)).finally(() => lock.close());
    };
    const copying = copy().finally(() => (transaction.done(), this.#backups.delete(copying)));
    this.#backups.add(copying);
    return copying.catch((error) => Promise.reject(this.#failure(`back up to ${folder} from`, error)));
  }

  /** Goes entry by entry, which verifies each checksum and leaves the free pages behind. */
  async #copyTo(folder: string, transaction: Transaction, signal: AbortSignal | undefined): Promise<void> {
    const target = new LmdbStore(folder, new Lifecycle());
    try {
      let [writes, bytes] = [[] as StoreWrite[], 0];
      for (const { key, value, version } of this.#database.getRange({ ...boundsOf([]), transaction, versions: true })) {
        writes.push({ value: checked(key, value, version), key: decodeKey(key) });
        if ((bytes += value.length) < BACKUP_STEP.bytes && writes.length < BACKUP_STEP.entries) continue;
        await target.commit(writes);
        signal?.throwIfAborted();
        [writes, bytes] = [[], 0];
      }
      await target.commit(writes);
      signal?.throwIfAborted();
    } finally {
      await target.close();
    }
  }

  close(): Promise<void> {
    return this.#lifecycle.stop(async () => void (await Promise.allSettled([this.#idle, ...this.#backups])));
  }

  #read<T>(read: () => T): T {
    if (!this.#lifecycle.isRunning) throw storeClosed();
    try {
      return read();
    } catch (error) {
      throw this.#failure('read', error);
    }
  }

  #failure(action: string, cause: unknown): Error {
    const isDamage = /MDB_(CORRUPTED|PAGE_NOTFOUND)/.test(String(cause));
    return isDamage
      ? damaged(`LMDB cannot use a page of ${this.#folder}`)
      : storageError(`${action} ${this.#folder}`, cause);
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
        // LMDB's thread starts on a large batch early, and so copies each value while the next one's checksum is computed.
        for (const { key, value } of writes)
          void (value ? database.put(key, value, checksumOf(key, value)) : database.remove(key));
      });
    } catch (error) {
      // The library gives the reason as a second promise, which ends the process if it is left unhandled.
      const { commitError } = error as { commitError?: Promise<never> };
      throw this.#failure('commit to', (await commitError?.catch((cause: unknown) => cause)) ?? error);
    }
  }
}

/** Verifies a value's checksum, and gives it at the start of memory of its own, so that any typed array can view it. */
function checked(key: Uint8Array, value: Uint8Array, checksum: number | undefined): Uint8Array {
  const isWhole = value.byteOffset === 0 && value.length === value.buffer.byteLength;
  const owned = isWhole ? new Uint8Array(value.buffer) : new Uint8Array(value);
  requireIntact(key, owned, checksum);
  return owned;
}
