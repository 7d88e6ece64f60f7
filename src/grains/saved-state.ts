import { GpuActorsError } from '../base/errors.js';
import { randomId, type Random } from '../base/random.js';
import { incompatible } from '../storage/errors.js';
import type { Store, StoreKey, StoreWrite } from '../storage/store.js';
import { nameOfGrain, type GrainAddress, type Receipt } from './call.js';
import { commitError } from './checks.js';
import { decode, encode, type GrainTypes } from './encoding.js';
import type { Origin } from './sender.js';
import type { GrainInstance } from './types.js';

/** A record is its ETag, as text, and then the encoded `[version, state]`. */
const ETAG_BYTES = 36;

const etagOf = (record: Uint8Array | undefined): string | undefined =>
  record && Buffer.from(record.subarray(0, ETAG_BYTES)).toString('latin1');

const isPlain = (value: unknown): value is object => Object.prototype.toString.call(value) === '[object Object]';

const storeKeyOf = ({ type, key }: GrainAddress): StoreKey => ['grain', type.id, key];

/** Where one host's grains keep their state. */
export class StateStore {
  readonly store: Store;
  readonly #types: GrainTypes;
  /** An ETag is this and a count, since drawing random bytes for each save would be slow. */
  readonly #etagPrefix: string;
  #saves = 0;

  constructor(store: Store, types: GrainTypes, random: Random) {
    this.store = store;
    this.#types = types;
    this.#etagPrefix = randomId(random).slice(0, 24);
  }

  /** A grain's state as it was saved, by whichever version of its class. */
  async read(
    address: GrainAddress,
    holder?: Origin,
  ): Promise<{ etag?: string; version: number; state: unknown } | undefined> {
    const record = await this.store.get(storeKeyOf(address));
    if (!record) return undefined;
    const what = `The state of ${nameOfGrain(address)}`;
    const [version, state] = decode(record.subarray(ETAG_BYTES), what, this.#types, holder) as [number, unknown];
    return { etag: etagOf(record), version, state };
  }

  writeOf(address: GrainAddress, state: unknown): StoreWrite {
    const body = encode([address.type.version, state], `The state of a ${address.type.id}`);
    const etag = this.#etagPrefix + (++this.#saves).toString(16).padStart(12, '0');
    return { key: storeKeyOf(address), value: Buffer.concat([Buffer.from(etag, 'latin1'), body]) };
  }
}

/** What a saved state needs of its activation. */
interface StateOwner extends Origin {
  readonly mailbox: GrainAddress;
  readonly grain: GrainInstance | undefined;
  readonly isGone: boolean;
  stop(): void;
}

/** The saves that were asked for during a write. Only the last of them needs to be written. */
interface NextSave {
  write: StoreWrite;
  readonly receipts: Receipt[];
  readonly done: Promise<void>;
}

/** Loads and saves one activation's state. */
export class SavedState {
  etag: string | undefined = undefined;
  readonly #states: StateStore;
  readonly #owner: StateOwner;
  #last: Promise<void> | undefined = undefined;
  #next: NextSave | undefined = undefined;
  /** The store may hold something other than this activation believes, so it must not write again. */
  #stale = false;

  constructor(states: StateStore, owner: StateOwner) {
    this.#states = states;
    this.#owner = owner;
  }

  get busy(): boolean {
    return this.#last !== undefined;
  }

  async idle(): Promise<void> {
    while (this.#last) await this.#last;
  }

  async load(): Promise<void> {
    const { mailbox } = this.#owner;
    const record = await this.#states.read(mailbox, this.#owner);
    if (!record) return;
    const [{ etag, version, state: saved }, { type }] = [record, mailbox];
    if (version > type.version) {
      throw incompatible(
        `The state of ${nameOfGrain(mailbox)} was saved by version ${version} of its class, and this is version ${type.version}. Run the newer one.`,
      );
    }
    const grain = this.#owner.grain!;
    const isOld = version < type.version;
    const state = isOld && isPlain(grain.state) && isPlain(saved) ? { ...grain.state, ...saved } : saved;
    grain.state = (isOld ? await type.options.upgrade?.(state, version) : undefined) ?? state;
    this.etag = etag;
  }

  /** The write that would save the state as it is now. */
  snapshot(): StoreWrite {
    return this.#states.writeOf(this.#owner.mailbox, this.#owner.grain!.state);
  }

  deletion(): StoreWrite {
    return { key: storeKeyOf(this.#owner.mailbox) };
  }

  /** Queues a write. They are made one at a time, so that each is checked against the ETag that the last one left. */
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
    const { mailbox } = this.#owner;
    const isLive = (): boolean => !this.#stale && !this.#owner.isGone;
    if (isLive() && etagOf(await this.#states.store.get(storeKeyOf(mailbox))) === this.etag && isLive()) return;
    this.invalidate();
    throw new GpuActorsError(
      'STATE_CONFLICT',
      `${nameOfGrain(mailbox)} saved nothing, because this activation has ended or its saved state has changed. Call it again, and it will start from what is stored.`,
    );
  }

  written(write: StoreWrite): void {
    this.etag = etagOf(write.value);
  }

  /** Deactivates the grain after a write that failed but may have applied, so that its next call reloads the state. */
  invalidate(): void {
    this.#stale = true;
    this.#owner.stop();
  }

  async #commit(write: StoreWrite, receipts: readonly Receipt[]): Promise<void> {
    const { store } = this.#states;
    try {
      await this.requireCurrent();
      await store.commit([write, ...receipts.flatMap((receipt) => receipt.writes())]);
    } catch (error) {
      this.invalidate();
      // If the write was applied after all, what it handled must not be handled again.
      const isApplied = (record: Uint8Array | undefined): boolean => etagOf(record) === etagOf(write.value);
      if (receipts.length > 0 && write.value && (await store.get(write.key).then(isApplied, () => false)))
        for (const receipt of receipts) receipt.taken();
      throw commitError(`the save of ${nameOfGrain(this.#owner.mailbox)}`, error);
    }
    this.written(write);
    for (const receipt of receipts) receipt.taken();
  }
}
