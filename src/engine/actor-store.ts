import { randomInt } from 'node:crypto';
import type { Memory, Queue } from '../device/backend.js';
import type { Routine } from '../device/routine.js';
import type { WorkOrder } from '../device/work-order.js';
import { GpuActorsError } from '../schema/errors.js';
import { bytesOf } from '../schema/storage.js';
import { limitOf, MAX_CAPACITY } from './code/key-table.js';
import { rehashRoutines, type Rehash } from './code/rehash.js';
import type { TypePlan } from './plan.js';

const FIRST_TABLE_BYTES = 64 << 10;
const MIN_CAPACITY = 10;
/** A table is between 53% and 80% full, which keeps a 32-byte slot under 64 bytes per actor. */
const GROWTH = 1.5;
/** A CPU rehashes a table this small sooner than it could start its workers. */
const INLINE_REHASH_BYTES = 1 << 20;

interface Table {
  readonly capacity: number;
  readonly slots: Memory;
  readonly draws: Memory | undefined;
}

/** The device memory of one type's actors. Nothing may be running on it when it grows. */
export class ActorStore {
  readonly type: TypePlan;
  /** Holds the count of claimed slots, and then a word for counting live ones. */
  readonly counters: Memory;
  /** The `Store` that kernels take. It is replaced when the table is. */
  argument: object;
  readonly #order: WorkOrder;
  readonly #drawsRandom: boolean;
  readonly #onMove: () => void;
  readonly #salt = randomInt(2 ** 32);
  #table: Table;
  #rehash: Rehash | undefined;

  constructor(type: TypePlan, order: WorkOrder, drawsRandom: boolean, onMove: () => void) {
    this.#onMove = onMove;
    this.type = type;
    this.#order = order;
    this.#drawsRandom = drawsRandom;
    this.counters = order.backend.allocate(8);
    this.#table = this.#allocate(type.actor.key.count ?? this.#capacityFor(0));
    this.argument = this.#argumentFor(this.#table);
  }

  get capacity(): number {
    return this.#table.capacity;
  }

  /** How many keys it takes before it has to grow. */
  get limit(): number {
    return limitOf(this.capacity);
  }

  /** The most memory that growing to hold this many keys could need, with the tables that it outgrows on the way. */
  bytesToHold(keys: number): number {
    return (this.#capacityFor(keys) * (this.type.slotBytes + (this.#drawsRandom ? 8 : 0))) / (1 - 1 / GROWTH);
  }

  /**
   * Rebuilds the table with room for more actors than it has, and gives their number. That drops the keys with no actor,
   * so a caller that needs all of its keys in the table at once, and has tried before, says `larger`.
   */
  async makeRoom(larger = false): Promise<number> {
    const { count, move } = (this.#rehash ??= rehashRoutines(this.type, this.#drawsRandom));
    const from = this.argument;
    const live = new Uint32Array(1);
    const liveAddress = this.counters.address + 4;
    await this.#order.run((queue) => {
      queue.fill(liveAddress, 0, 4);
      this.#launch(queue, count, { from, count: liveAddress });
      queue.read(bytesOf(live), liveAddress);
    });

    const old = this.#table;
    const table = this.#allocate(this.#capacityFor(Math.max(live[0], larger ? this.limit : 0)));
    try {
      await this.#order.run((queue) => {
        this.#launch(queue, move, { from, to: this.#argumentFor(table) });
        queue.write(this.counters.address, bytesOf(live));
      });
      this.#table = table;
      this.argument = this.#argumentFor(table);
      this.#onMove();
    } finally {
      const unused = this.#table === table ? old : table;
      unused.slots.free();
      unused.draws?.free();
    }
    return live[0];
  }

  #launch(queue: Queue, routine: Routine, values: object): void {
    const { backend } = this.#order;
    const launch = [
      routine.programOn(backend),
      Math.ceil((this.capacity + 1) / routine.groupSize),
      routine.arguments(values),
    ] as const;
    if (backend.kind === 'cpu' && this.#table.slots.byteLength <= INLINE_REHASH_BYTES) backend.runHere(...launch);
    else queue.launch(...launch);
  }

  #capacityFor(keys: number): number {
    const first = Math.max(MIN_CAPACITY, Math.floor(FIRST_TABLE_BYTES / this.type.slotBytes));
    return Math.max(first, 5 * Math.ceil((keys * GROWTH) / 4));
  }

  #allocate(capacity: number): Table {
    const { backend } = this.#order;
    const { actor, hashed, slotBytes } = this.type;
    if (hashed && capacity > MAX_CAPACITY) {
      throw new GpuActorsError(
        'LIMIT_EXCEEDED',
        `${actor.name} has as many actors as one key table holds. Spread them over several types.`,
      );
    }
    const count = capacity + (hashed ? 1 : 0);
    let slots: Memory | undefined;
    try {
      slots = backend.allocate(count * slotBytes);
      return { capacity, slots, draws: this.#drawsRandom ? backend.allocate(count * 8) : undefined };
    } catch (cause) {
      slots?.free();
      if (!(cause instanceof GpuActorsError) || cause.code !== 'OUT_OF_MEMORY') throw cause;
      const message = `There is no room for ${capacity} slots of ${actor.name}, at ${slotBytes} bytes each. ${cause.message}`;
      throw new GpuActorsError('OUT_OF_MEMORY', message, { cause });
    }
  }

  #argumentFor({ capacity, slots, draws = slots }: Table): object {
    return { slots: slots.address, draws: draws.address, claimed: this.counters.address, capacity, salt: this.#salt };
  }
}
