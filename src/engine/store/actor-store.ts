import { isOutOfMemory } from '../../device/allocator.js';
import { unpackCollections, type CollectionColumn } from '../../schema/collection-column.js';
import { decoderOf } from '../../schema/codec.js';
import { bytesOf } from '../../schema/storage.js';
import { Recorder } from '../changes/recorder.js';
import type { Staging } from '../changes/staging.js';
import { NO_SLOT } from '../code/key-table.js';
import type { Slot } from '../code/slot.js';
import type { StatePreview } from '../engine.js';
import type { EngineDevice } from '../engine-device.js';
import { Heap } from '../heap/heap.js';
import { HeapRoom } from '../heap/heap-room.js';
import { HEADER_WORDS, headerIn } from '../heap/host-blocks.js';
import type { CollectionPlan } from '../heap/layout.js';
import type { TypePlan } from '../plan.js';
import type { Population, Segment } from '../population.js';
import { reused } from '../reuse.js';
import { Scratch, unlessOutOfMemory } from '../scratch.js';
import { ColdActors, hostRoomFor, noHostRoom, reserveTransfer } from './cold-actors.js';
import { ColdTimers } from './cold-timers.js';
import { KeyList } from './key-list.js';
import { countDistinct, type RecordMap } from './record-map.js';
import { newPage } from './record-pages.js';
import { SlotTable, type MemoryBudget } from './slot-table.js';
import { storedKey } from './stored-keys.js';
import { Tables } from './tables.js';

/** How many keys `secureRoom` enters in a table with one launch. */
const CLAIMS_AT_ONCE = 1 << 20;
/** From this slot size, counting a call's keys on the host costs less than growing the table in several steps. */
const LARGE_SLOT_BYTES = 512;

/** The most cold actors that come to the device at once ahead of their timers. */
const MAX_ADMITTED_AHEAD = 1 << 16;

/** How many rows have their cold blocks brought back at once. */
const PREFETCHED_ROWS = 4096;

/** How much memory a table may spend on keys that have no actor, however few actors it has. */
const SLACK_BYTES = 16 << 20;

/** Gives keys as a table stores them. It is called only if they are needed. */
type KeysOf = () => Uint32Array | Promise<Uint32Array>;

/** The part of a job of rows that tells how many keys a table needs room for. */
interface KeySource {
  readonly rows: number;
  keysOf(type: TypePlan, chunk: { first: number; rows: number }): Promise<Uint32Array>;
}

/** All the memory of one type: its actors on the device, its cold actors in host memory, its heap and its tables. */
export class ActorStore implements Population {
  readonly type: TypePlan;
  readonly slots: SlotTable;
  readonly keys: KeyList;
  readonly tables: Tables;
  /** Present only if its state has collections. */
  readonly heap: Heap | undefined;
  /** Present only for a durable type. */
  readonly recorder: Recorder | undefined;
  readonly #device: EngineDevice;
  readonly #budget: MemoryBudget;
  #cold: ColdActors | undefined;
  #hasGrown = false;

  constructor(type: TypePlan, device: EngineDevice, budget: MemoryBudget, staging?: Staging) {
    this.type = type;
    this.#device = device;
    this.#budget = budget;
    this.slots = new SlotTable(type, device, budget);
    this.keys = new KeyList(this, device);
    this.tables = new Tables(type, device);
    this.heap = type.collections.length > 0 ? new Heap(this, device, budget) : undefined;
    this.recorder = staging && new Recorder(this, device, staging);
  }

  /** Allocates the type's device memory. */
  async open(): Promise<this> {
    await this.slots.open();
    await this.tables.open();
    await this.heap?.open();
    return this;
  }

  get coldRecords(): RecordMap | undefined {
    return this.#cold?.records;
  }

  get coldTimers(): ColdTimers | undefined {
    return this.#cold?.timers;
  }

  /** No timer of the type is due before this. */
  get nextTimerMs(): number {
    return Math.min(this.slots.nextTimerMs, this.coldTimers?.nextMs ?? Infinity);
  }

  async indexTimers(): Promise<void> {
    if (this.type.timers.length > 0) await this.slots.updateTimerIndex(0n);
  }

  get order(): Population['order'] {
    return this.#device.order;
  }

  /** The `Store` that kernels take. It is stale after any call that can allocate. */
  argument(): object {
    const rest = { tables: this.tables.argument(), heap: this.heap?.address };
    return Object.assign(this.slots.argument(), this.#cold && { limit: 0 }, rest);
  }

  /** How many rows may run at once. If that is limited, their keys have to be admitted first. */
  get window(): number {
    return Math.min(this.#cold?.window ?? Infinity, this.heap?.room.hasEvicted ? PREFETCHED_ROWS : Infinity);
  }

  /** How many rows of a readonly call may run at once. Each key takes a slot until the next rebuild, even if it has no actor. */
  get readonlyWindow(): number {
    return this.type.hashed ? Math.ceil(Math.max(SLACK_BYTES / this.type.slotBytes, this.slots.limit / 4)) : Infinity;
  }

  /** Whether the table is large and has grown since the last `trim`. */
  get mayBeOversized(): boolean {
    return this.#hasGrown && !this.#cold && this.slots.byteLength > 4 * SLACK_BYTES;
  }

  /** Shrinks a table that grew for keys which were left with no actor, as when their turns failed. */
  async trim(): Promise<void> {
    this.#hasGrown = false;
    const live = await this.slots.countActors();
    if (live >= this.slots.limit / 4) return;
    await this.recorder?.beforeMove();
    await unlessOutOfMemory(this.slots.rebuild(live, false, 0));
  }

  /** Brings the keys' cold actors and blocks to the device. Pass `mayEvict` as false if evicting has just failed to free any room. */
  async admit(keysOf: KeysOf, mayEvict = true): Promise<void> {
    await this.admitSlots(keysOf, mayEvict);
    await this.prefetch(keysOf);
  }

  /** Brings back the keys' cold blocks, as far as there is room to spare. A turn that still lacks its own stalls. */
  async prefetch(keysOf: KeysOf): Promise<void> {
    const slots = this.heap?.hasColdBlocks && (await unlessOutOfMemory(this.slots.findAll(await keysOf())));
    if (slots) await this.heap.prefetch(slots);
  }

  async admitSlots(keysOf: KeysOf, mayEvict = true): Promise<void> {
    if (!this.#cold) return;
    const keys = await keysOf();
    await this.#cold.requireRoom(keys, mayEvict);
    await this.#cold.admit(keys);
  }

  /**
   * After a batch of `fired` timers that needed the host, brings in the cold actors whose timers are next to fall due by a
   * time. Each such batch reads whole pages, so many small ones would take time in the square of their number.
   */
  async admitDue(toMs: number, fired: number): Promise<void> {
    // So few that one round of them does not evict the last.
    const [timers, most] = [this.coldTimers, Math.min(Math.floor(this.window / 4), MAX_ADMITTED_AHEAD)];
    if (!timers || timers.nextMs > toMs || fired >= most) return;
    const { keys, lastMs } = timers.firstDue(toMs, most);
    await this.admit(() => keys);
    for (const _ of timers.duePages(lastMs));
  }

  /** Rebuilds the table after a key found no slot. If the table cannot grow, actors start to move to the host. */
  async makeRoom(larger: boolean, job?: KeySource): Promise<void> {
    if (this.#cold) return;
    await this.recorder?.beforeMove();
    try {
      const counts = job && job.rows > this.slots.limit && this.type.slotBytes >= LARGE_SLOT_BYTES;
      const keys = counts ? await job.keysOf(this.type, { first: 0, rows: job.rows }) : new Uint32Array(0);
      await this.#grow(await this.slots.countActors(), larger, countDistinct(keys, this.type.keyWords));
      this.#hasGrown = true;
    } catch (error) {
      if (!isOutOfMemory(error)) throw error;
      if (hostRoomFor(this.type, this.#budget) <= this.slots.limit) throw noHostRoom(this.type, error as Error);
      const transfer = await reserveTransfer(this.type, this.slots, this.#device);
      this.#cold = new ColdActors(this.type, this.slots, transfer, this.#budget, this.recorder);
      const { name } = this.type.actor;
      this.#device.telemetry.logger.warn(
        { actor: name, err: error },
        `${name} has outgrown the device, so some of its actors move to the host, where they are much slower.`,
      );
    }
  }

  /** A table does not give memory back to heaps, so it must leave what cold blocks need to return. */
  async #grow(live: number, larger: boolean, wanted: number): Promise<void> {
    const withheld = Math.max(0, HeapRoom.owedBy(this.#budget) - this.slots.byteLength);
    this.#budget.deviceBytes -= withheld;
    try {
      await this.slots.rebuild(live, larger, wanted);
    } finally {
      this.#budget.deviceBytes += withheld;
    }
  }

  /** Throws unless a call's actors are sure to fit, so that a call which runs out of memory does so before its first row. */
  async secureRoom(rows: number, keysOf: () => Promise<Uint32Array>): Promise<void> {
    if (this.#surelyHolds(rows)) return;
    const keys = await keysOf();
    for (let tries = 0; !this.#cold; tries++) {
      if (await this.#claimAll(keys)) return;
      await this.makeRoom(tries > 0);
    }
    await this.#cold.requireRoom(keys, true);
  }

  /** Whether this many rows of a call can run with no step before them. */
  isReadyFor(rows: number, isReadonly: boolean): boolean {
    return !this.#cold && this.#surelyHolds(rows) && !(isReadonly && rows > this.readonlyWindow);
  }

  #surelyHolds(rows: number): boolean {
    const uncharged = this.#cold ? 0 : this.slots.capacity;
    return !this.type.hashed || uncharged + rows <= hostRoomFor(this.type, this.#budget);
  }

  async #claimAll(keys: Uint32Array): Promise<boolean> {
    const words = this.type.keyWords;
    using scratch = new Scratch(this.#device.backend);
    for (let first = 0; first < keys.length; first += CLAIMS_AT_ONCE * words) {
      const part = keys.subarray(first, first + CLAIMS_AT_ONCE * words);
      if (!(await this.slots.claim(part, new Int32Array(part.length / words).fill(1), scratch))) return false;
    }
    return true;
  }

  /** Decodes an actor's state where it lies, so it runs no turn and moves nothing. It gives nothing if there is no such actor. */
  async stateOf(key: unknown): Promise<object | undefined> {
    return this.#decode(key, (plan, header) => this.heap!.read(plan, header));
  }

  /** The same, in a time that does not grow with its collections. */
  async previewOf(key: unknown, maxEntries: number): Promise<StatePreview | undefined> {
    const lengths: [string, number][] = [];
    const state = await this.#decode(key, (plan, words) => {
      const header = headerIn(words, 0);
      lengths.push([plan.name, header.length]);
      return this.heap!.readFirst(plan, header, maxEntries);
    });
    return state && { state, lengths: Object.fromEntries(lengths) };
  }

  async #decode(
    key: unknown,
    read: (plan: CollectionPlan, header: Uint32Array) => Promise<CollectionColumn>,
  ): Promise<object | undefined> {
    const { type, slots } = this;
    const stored = storedKey(type, key);
    let page = this.coldRecords?.find(stored, 0);
    if (!page) {
      const [slot] = await slots.findAll(stored);
      if (slot === NO_SLOT) return undefined;
      await slots.read(slot, 1, (page = newPage(1, Math.ceil(type.slotBytes / 4))));
    }
    const { buffer, byteOffset, byteLength } = page.records;
    const decode = reused([type, decoderOf], () => decoderOf(type.slot));
    const { life, state } = decode(new DataView(buffer, byteOffset, byteLength), 0) as Slot;
    if (!life) return undefined;
    for (const plan of type.collections) {
      const header = page.records.slice(plan.headerOffset / 4, plan.headerOffset / 4 + HEADER_WORDS);
      const column = await read(plan, header);
      Object.assign(state, { [plan.name]: unpackCollections(plan.shape, column)[0] });
    }
    return state;
  }

  get onlySegment(): Segment | undefined {
    return this.#cold || this.heap?.hasColdBlocks
      ? undefined
      : { slots: this.slots.address, count: this.slots.slotCount };
  }

  async *segments(): AsyncIterable<Segment> {
    yield { slots: this.slots.address, count: this.slots.slotCount };
    using scratch = new Scratch(this.#device.backend);
    for (const page of this.#cold?.records.pages() ?? []) {
      const slots = await scratch.reserve(page.byteLength);
      await this.#device.write(slots, bytesOf(page));
      yield { slots, count: page.byteLength / this.type.slotBytes };
    }
  }
}
