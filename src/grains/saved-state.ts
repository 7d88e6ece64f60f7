import { GpuActorsError } from '../base/errors.js';
import { incompatible } from '../storage/errors.js';
import type { StoreKey, StoreWrite } from '../storage/store.js';
import type { Activation } from './activation.js';
import type { Receipt } from './call.js';
import { commitError } from './checks.js';
import { decode, encode } from './encoding.js';
import type { Host } from './host.js';

/** A record is its ETag, as text, and then the encoded `[version, state]`. */
const ETAG_BYTES = 36;

const etagOf = (record: Uint8Array | undefined): string | undefined =>
  record && Buffer.from(record.subarray(0, ETAG_BYTES)).toString('latin1');

const isPlain = (value: unknown): value is object => Object.prototype.toString.call(value) === '[object Object]';

const storeKeyOf = (type: string, key: string): StoreKey => ['grain', type, key];

/** A grain's state as it was saved, by whichever version of its class. */
export async function readSaved(host: Host, type: string, key: string): Promise<{ state: unknown } | undefined> {
  const record = await host.store.get(storeKeyOf(type, key));
  return (
    record && { state: (decode(record.subarray(ETAG_BYTES), `The state of a ${type}`, host.catalog) as unknown[])[1] }
  );
}

/** The saves made while one is being written, of which only the last need be. */
interface NextSave {
  write: StoreWrite;
  readonly receipts: Receipt[];
  readonly done: Promise<void>;
}

/** An activation's record in the store. */
export class SavedState {
  etag: string | undefined = undefined;
  readonly #activation: Activation;
  #last: Promise<void> | undefined = undefined;
  #next: NextSave | undefined = undefined;
  /** The store may hold something else than this activation believes, so it must not write again. */
  #stale = false;

  constructor(activation: Activation) {
    this.#activation = activation;
  }

  get busy(): boolean {
    return this.#last !== undefined;
  }

  async idle(): Promise<void> {
    while (this.#last) await this.#last;
  }

  get #key(): StoreKey {
    return storeKeyOf(this.#activation.mailbox.type.id, this.#activation.mailbox.key);
  }

  async load(): Promise<void> {
    const activation = this.#activation;
    const { host, type } = activation.mailbox;
    const record = await host.store.get(this.#key);
    if (!record) return;
    const what = `The state of ${activation.name}`;
    const [version, saved] = decode(record.subarray(ETAG_BYTES), what, host.catalog, activation) as [number, unknown];
    if (version > type.version) {
      throw incompatible(
        `${what} was saved by version ${version} of its class, and this is version ${type.version}. Run the newer one.`,
      );
    }
    const grain = activation.grain!;
    const isOld = version < type.version;
    const state = isOld && isPlain(grain.state) && isPlain(saved) ? { ...grain.state, ...saved } : saved;
    grain.state = (isOld ? await type.options.upgrade?.(state, version) : undefined) ?? state;
    this.etag = etagOf(record);
  }

  /** The write that would save the state as it is now. */
  snapshot(): StoreWrite {
    const { grain, mailbox } = this.#activation;
    const body = encode([mailbox.type.version, grain!.state], `The state of a ${mailbox.type.id}`);
    return { key: this.#key, value: Buffer.concat([Buffer.from(mailbox.host.newEtag(), 'latin1'), body]) };
  }

  deletion(): StoreWrite {
    return { key: this.#key };
  }

  /** Writes are made one at a time, so each is checked against the ETag that the last one left. */
  save(write: StoreWrite, receipt: Receipt | undefined): Promise<void> {
    if (this.#next) this.#next.write = write;
    else {
      const done = Promise.resolve(this.#last).then(() => {
        const { write, receipts } = this.#next!;
        this.#next = undefined;
        return this.#commit(write, receipts);
      });
      const rest = (): void => void (this.#last === last && (this.#last = undefined));
      const last: Promise<void> = (this.#last = done.then(rest, rest));
      this.#next = { write, receipts: [], done };
    }
    if (receipt) this.#next.receipts.push(receipt);
    return this.#next.done;
  }

  /** Rejects unless the store holds what this activation last read or wrote. */
  async requireCurrent(): Promise<void> {
    const activation = this.#activation;
    const isLive = (): boolean => !this.#stale && activation.phase !== 'gone';
    if (isLive() && etagOf(await activation.mailbox.host.store.get(this.#key)) === this.etag && isLive()) return;
    this.doubt();
    throw new GpuActorsError(
      'STATE_CONFLICT',
      `${activation.name} saved nothing, because this activation has ended or its saved state has changed. Call it again, and it will start from what is stored.`,
    );
  }

  written(write: StoreWrite): void {
    this.etag = etagOf(write.value);
  }

  /** After a failed write, which may yet have been applied, the next call starts from what is stored. */
  doubt(): void {
    this.#stale = true;
    this.#activation.retire();
  }

  async #commit(write: StoreWrite, receipts: readonly Receipt[]): Promise<void> {
    const { store } = this.#activation.mailbox.host;
    try {
      await this.requireCurrent();
      await store.commit([write, ...receipts.flatMap((receipt) => receipt.writes())]);
    } catch (error) {
      this.doubt();
      // If the write was applied after all, what it handled must not be handled again.
      const isApplied = (record: Uint8Array | undefined): boolean => etagOf(record) === etagOf(write.value);
      if (receipts.length > 0 && write.value && (await store.get(write.key).then(isApplied, () => false)))
        for (const receipt of receipts) receipt.taken();
      throw commitError(`the save of ${this.#activation.name}`, error);
    }
    this.written(write);
    for (const receipt of receipts) receipt.taken();
  }
}
