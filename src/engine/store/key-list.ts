import type { CpuBackend, Memory } from '../../device/backend.js';
import { MAX_PASS_ITEMS } from '../../kernels/radix-sort.js';
import { rowBytesOf } from '../../schema/columns.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';
import type { AllKeys } from '../columns.js';
import type { EngineDevice } from '../engine-device.js';
import type { Population } from '../population.js';
import { countActors } from '../query/compact.js';
import { newResult } from '../query/picked-rows.js';
import { QueryPass } from '../query/query-pass.js';
import { keyLeafOf } from '../query/rank.js';
import { liveKeys } from '../query/select.js';
import { writeSortedKeys } from '../query/sorted-keys.js';
import { unlessOutOfMemory } from '../scratch.js';
import { PlacedKeys } from './placed-keys.js';
import type { RecordMap } from './record-map.js';
import type { SlotTable } from './slot-table.js';

/** Up to this many keys are sorted on the host, since the device's sort takes many launches. It is an estimate. */
const FEW_KEYS = 1024;

type Actors = Population & { readonly slots: SlotTable; readonly coldRecords: RecordMap | undefined };

/**
 * A cache of a type's keys in ascending order, for calls to all actors. It is valid while no actor has been removed and
 * their number is the same. Counting them at each use spares turns the cost of noting that they created one.
 */
export class KeyList {
  readonly #store: Actors;
  readonly #device: EngineDevice;
  #onHost: TypedArray | undefined;
  /** A copy on the GPU, if that has room for it and holds every actor. */
  #onDevice: Memory | undefined;
  /** On a CPU that holds every actor: the list, and how many times the table had been rebuilt when it was begun. */
  #placed: { list: PlacedKeys; rebuilds: number } | undefined;

  constructor(store: Actors, device: EngineDevice) {
    this.#store = store;
    this.#device = device;
  }

  /** Gives the keys, listing them again if they have changed. Nothing may be running on the actors. */
  async get(): Promise<AllKeys> {
    const { type, slots, coldRecords } = this.#store;
    const { backend } = this.#device;
    if (this.#placed && (this.#placed.rebuilds !== slots.rebuilds || coldRecords)) this.#forget();
    const hasRemoved = await slots.takeHasRemoved();
    const countOf = (keys: TypedArray): number => keys.length / keyLeafOf(type).count;
    if (hasRemoved) this.#onHost = undefined;
    const listed = this.#onHost && countOf(this.#onHost);
    // If every key in the table is listed, no actor can be new.
    const isComplete = listed !== undefined && !coldRecords && listed === (await slots.mostActors());
    const isPlaced = backend.kind === 'cpu' && !coldRecords;
    if (!isComplete && !(isPlaced && (await unlessOutOfMemory(this.#place(backend, hasRemoved))))) {
      const count = await countActors({ population: this.#store, pass: QueryPass.ofLiving(type) });
      if (count !== listed) this.#forget();
      this.#onHost ??= await this.#list(count);
    }
    const keys = this.#onHost!;
    return { count: countOf(keys), keys, part: this.#onDevice?.address ?? keys };
  }

  /** The keys that `get` last gave, with their slots. It is absent on a GPU, and if some actors are cold. */
  get placed(): PlacedKeys | undefined {
    return this.#placed?.list;
  }

  #forget(): void {
    this.#onDevice?.free();
    this.#placed?.list.close();
    this.#onHost = this.#onDevice = this.#placed = undefined;
  }

  async #list(count: number): Promise<TypedArray> {
    if (count === 0) return newResult(this.#store.type.actor.key, 0)[0];
    const isOnGpu = this.#device.backend.kind !== 'cpu' && !this.#store.coldRecords;
    const keys = isOnGpu && (await unlessOutOfMemory(this.#listOnDevice(count)));
    if (keys) return keys;
    this.#forget();
    return liveKeys(this.#store);
  }

  async #place(backend: CpuBackend, hasRemoved: boolean): Promise<TypedArray> {
    const { rebuilds, slotCount } = this.#store.slots;
    try {
      const { list } = (this.#placed ??= { list: new PlacedKeys(this.#store, backend, slotCount), rebuilds });
      await list.update(hasRemoved);
      return (this.#onHost = list.keys);
    } catch (error) {
      this.#forget();
      throw error;
    }
  }

  async #listOnDevice(count: number): Promise<TypedArray> {
    const [store, device] = [this.#store, this.#device];
    const { type } = store;
    const { address } = (this.#onDevice = await device.allocate(count * rowBytesOf(keyLeafOf(type))));
    if (type.hashed && (count <= FEW_KEYS || count > MAX_PASS_ITEMS)) {
      const keys = await liveKeys(store);
      await device.write(address, keys);
      return keys;
    }
    const [keys] = newResult(type.actor.key, count);
    await writeSortedKeys(store, store.slots.address, count, address);
    await device.order.run((queue) => queue.read(bytesOf(keys), address));
    return keys;
  }
}
