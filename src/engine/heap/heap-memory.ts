import { GpuActorsError } from '../../base/errors.js';
import { randomBelow, systemRandom } from '../../base/random.js';
import { isOutOfMemory } from '../../device/allocator.js';
import type { Memory } from '../../device/backend.js';
import { bytesOf } from '../../schema/storage.js';
import type { EngineDevice } from '../engine-device.js';
import type { TypePlan } from '../plan.js';
import { reused } from '../reuse.js';
import { Scratch } from '../scratch.js';
import type { MemoryBudget } from '../store/slot-table.js';
import type { HeaderWalk } from './header-walk.js';
import { HEADERS_PER_LANE, LARGE_UNITS, MOVE, moveRoutine, PROGRESS } from './kernels.js';
import { CONTROL, CONTROL_UNITS, MAX_UNITS, SPARE_UNITS, UNIT_BYTES } from './layout.js';

/** The size of a new heap: its live blocks, and as much `room` as can be had, but no less than `least`. */
export interface HeapSize {
  readonly live: number;
  readonly least: number;
  readonly room: number;
}

/**
 * A heap's memory on the device, which is compacted by replacing it. The budget is charged for twice its size, so that
 * there is always room for that.
 */
export class HeapMemory {
  readonly #type: TypePlan;
  readonly #device: EngineDevice;
  readonly #budget: MemoryBudget;
  readonly #walk: HeaderWalk;
  readonly #salt = randomBelow(systemRandom, 2 ** 32);
  #memory: Memory | undefined;
  /** Set if compacting has failed half way, which leaves some headers with the old heap's blocks. */
  #failure: { error: unknown } | undefined;

  constructor(type: TypePlan, device: EngineDevice, budget: MemoryBudget, walk: HeaderWalk) {
    this.#type = type;
    this.#device = device;
    this.#budget = budget;
    this.#walk = walk;
  }

  get address(): number {
    if (this.#failure) throw this.#failure.error;
    return this.#memory!.address;
  }

  get byteLength(): number {
    return this.#memory?.byteLength ?? 0;
  }

  /** The unit after the last that a block can have. */
  get end(): number {
    return Math.max(0, Math.floor(this.byteLength / UNIT_BYTES) - SPARE_UNITS);
  }

  /** The most that the budget allows it. */
  get allowedBytes(): number {
    return this.#budget.deviceBytes / 2 + this.byteLength;
  }

  /** Its `top` is never past its `limit`. */
  async readControl(): Promise<Uint32Array> {
    const control = await this.#device.readWords(this.address, CONTROL.words);
    control[CONTROL.top] = Math.min(control[CONTROL.top], control[CONTROL.limit]);
    return control;
  }

  writeControl(words: Partial<typeof CONTROL>): Promise<void> {
    return this.#device.order.run((queue) => {
      for (const [name, value] of Object.entries(words))
        queue.write(this.address + 4 * CONTROL[name as keyof typeof CONTROL], bytesOf(Uint32Array.of(value)));
    });
  }

  /** What the blocks of all the headers would take, which is infinite if no heap could hold them. */
  async measure(): Promise<number> {
    using scratch = new Scratch(this.#device.backend);
    const progress = await scratch.reserve(4 * PROGRESS.list);
    await this.#moveBlocks(MOVE.measure, this.address, progress);
    const words = await this.#device.readWords(progress, PROGRESS.list);
    return words[PROGRESS.isTooLarge] ? Infinity : words[PROGRESS.top];
  }

  /** How much of this room another heap could have now. */
  async probe(room: number): Promise<number> {
    const memory = await this.#allocate({ live: 0, least: 0, room });
    memory.free();
    return memory.byteLength / UNIT_BYTES;
  }

  /** Frees it, when nothing in it is needed. `replace` has to follow. */
  discard(): void {
    this.#budget.deviceBytes += 2 * this.byteLength;
    this.#memory?.free();
    this.#memory = undefined;
  }

  /** Moves the blocks to a new heap, and gives what they take of it. If there is no room for one, nothing changes. */
  async replace(size: HeapSize, move?: number): Promise<number> {
    const [device, old] = [this.#device, this.#memory];
    const memory = await this.#allocate(size);
    const progressWords = PROGRESS.list + 3 * Math.ceil(size.live / LARGE_UNITS);
    using scratch = new Scratch(device.backend);
    const progress = await scratch.reserve(4 * progressWords).catch((error) => (memory.free(), Promise.reject(error)));
    this.#budget.deviceBytes += 2 * (this.byteLength - memory.byteLength);
    try {
      await device.write(progress, Uint32Array.of(CONTROL_UNITS));
      if (move !== undefined) await this.#moveBlocks(move, memory.address, progress);
      const words = await device.readWords(progress, progressWords);
      const [control, top] = [new Uint32Array(CONTROL.words), words[PROGRESS.top]];
      [control[CONTROL.salt], control[CONTROL.top], control[CONTROL.live]] = [this.#salt, top, top - CONTROL_UNITS];
      control[CONTROL.limit] = Math.floor(memory.byteLength / UNIT_BYTES) - SPARE_UNITS;
      await device.order.run((queue) => {
        for (let at = PROGRESS.list; at < PROGRESS.list + 3 * words[PROGRESS.large]; at += 3) {
          const [from, to, bytes] = Array.from(words.subarray(at, at + 3), (units) => units * UNIT_BYTES);
          queue.copy(memory.address + to, old!.address + from, bytes);
        }
        queue.write(memory.address, bytesOf(control));
      });
      return control[CONTROL.live];
    } catch (cause) {
      const message = `The collections of ${this.#type.actor.name} could not be moved, and are lost from memory. Start the silo again. ${(cause as Error).message}`;
      this.#failure = { error: new GpuActorsError('DEVICE_LOST', message, { cause }) };
      throw this.#failure.error;
    } finally {
      this.#memory = memory;
      old?.free();
    }
  }

  async #moveBlocks(move: number, to: number, progress: number): Promise<void> {
    for (const plan of this.#type.collections) {
      const routine = reused([plan, moveRoutine], () => moveRoutine(plan));
      await this.#walk.visit(plan, move !== MOVE.measure, (headers) => {
        const count = Math.ceil(headers.headerCount / HEADERS_PER_LANE);
        const bytes = this.byteLength + headers.headerCount * headers.stride;
        const from = move === MOVE.copy ? this.address : to;
        return this.#device.runItems(routine, { ...headers, from, to, progress, move, count }, bytes);
      });
    }
  }

  async #allocate(size: HeapSize): Promise<Memory> {
    const [used, least] = [CONTROL_UNITS + size.live + SPARE_UNITS, Math.ceil(size.least)];
    const allowed = Math.min(MAX_UNITS, Math.floor(this.allowedBytes / UNIT_BYTES)) - used;
    let cause: unknown = new GpuActorsError('OUT_OF_MEMORY', 'That would pass limits.deviceBytes. Raise it.');
    for (
      let room = allowed >= 0 ? Math.min(Math.max(least, Math.ceil(size.room)), allowed) : -1;
      room >= least;
      room = room > least ? Math.max(least, Math.floor(room / 2)) : -1
    ) {
      try {
        return await this.#device.allocate((used + room) * UNIT_BYTES);
      } catch (error) {
        if (!isOutOfMemory((cause = error))) throw error;
      }
    }
    throw new GpuActorsError(
      'OUT_OF_MEMORY',
      `There is no room for ${(used + least) * UNIT_BYTES} bytes of the collections of ${this.#type.actor.name}. ${(cause as Error).message}`,
      { cause },
    );
  }
}
