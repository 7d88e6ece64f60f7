import type { Header } from '../../schema/collections.js';
import type { EngineDevice } from '../engine-device.js';
import type { TypePlan } from '../plan.js';
import { reused } from '../reuse.js';
import type { ColdBlocks } from './cold-blocks.js';
import { MAX_HEADERS, type HeaderRun, type HeaderWalk } from './header-walk.js';
import { HEADER_WORDS, headerIn, storedWordsOf, visitBlocks } from './host-blocks.js';
import { indexRoutine } from './kernels.js';
import { blockLayoutOf, isCold, UNIT_BYTES, type CollectionPlan } from './layout.js';

/** One of an actor's collections. */
export interface Block {
  readonly plan: CollectionPlan;
  readonly header: Header;
}

/** Some of the blocks of the actor at a position among slots, and what they take of a heap. */
export interface ActorBlocks {
  readonly position: number;
  readonly blocks: Block[];
  readonly units: number;
}

const unitsOfBlock = ({ plan, header }: Block): number => blockLayoutOf(plan, header.capacity).units;

export const unitsOfAll = (actors: readonly ActorBlocks[]): number => actors.reduce((sum, { units }) => sum + units, 0);

export const range = (first: number, count: number): Uint32Array => new Uint32Array(count).map((_, i) => first + i);

/** Copies blocks between a heap and host memory, and points their headers at the copies. The heap decides which. */
export class BlockMover {
  readonly #type: TypePlan;
  readonly #device: EngineDevice;
  readonly #walk: HeaderWalk;
  readonly #cold: ColdBlocks;

  constructor(type: TypePlan, device: EngineDevice, walk: HeaderWalk, cold: ColdBlocks) {
    this.#type = type;
    this.#device = device;
    this.#walk = walk;
    this.#cold = cold;
  }

  /** The actors at these positions among the slots at an address that have blocks which are `wanted`, in order. */
  async find(slots: number, positions: Uint32Array, wanted = isCold): Promise<ActorBlocks[]> {
    const actors: ActorBlocks[] = [];
    for (let first = 0; first < positions.length; first += MAX_HEADERS) {
      const part = positions.subarray(first, first + MAX_HEADERS);
      const lists: Uint32Array[] = [];
      for (const plan of this.#type.collections) lists.push(await this.#walk.read(this.#runOf(plan, slots), part));
      part.forEach((position, i) => {
        const blocks = this.#type.collections
          .filter(({ id }) => wanted(lists[id][i * HEADER_WORDS]))
          .map((plan) => ({ plan, header: headerIn(lists[plan.id], i * HEADER_WORDS) }));
        if (blocks.length > 0)
          actors.push({ position, blocks, units: blocks.reduce((sum, each) => sum + unitsOfBlock(each), 0) });
      });
    }
    return actors;
  }

  /** Moves every block of a heap to the host, but for those `kept`. Collections that are empty lose theirs. */
  evict(heap: number, kept: ReadonlySet<number>): Promise<void> {
    return this.#rewriteAll(async (plan, list) => {
      const leaving = list.slice();
      for (let at = 0; at < list.length; at += HEADER_WORDS) {
        if (kept.has(list[at])) leaving.fill(0, at, at + HEADER_WORDS);
        else if (headerIn(list, at).length === 0) list.fill(0, at, at + HEADER_WORDS);
      }
      await visitBlocks(this.#device.order, heap, plan, leaving, (row, header, { buffer }, from) => {
        const words = new Uint32Array(buffer, from, storedWordsOf(plan, header));
        list[row * HEADER_WORDS] = this.#cold.add(plan, header, words);
      });
    });
  }

  /** Gives each restored header a cold block of zeros. `beforeEach` may throw, to end that. */
  placeAllOnHost(beforeEach: () => void): Promise<void> {
    return this.#rewriteAll(async (plan, list) => {
      for (let at = 0; at < list.length; at += HEADER_WORDS) {
        const header = headerIn(list, at);
        beforeEach();
        if (header.length === 0) list.fill(0, at, at + HEADER_WORDS);
        else list[at] = this.#cold.add(plan, header);
      }
    });
  }

  /** Copies the cold blocks of some actors to a heap, from unit `top` on, which is all zeros. The host still has them too. */
  async place(slots: number, actors: readonly ActorBlocks[], heap: number, top: number): Promise<void> {
    if (actors.length === 0) return;
    const words = new Uint32Array((unitsOfAll(actors) * UNIT_BYTES) / 4);
    const places = new Map<Block, number>();
    let unit = 0;
    for (const block of actors.flatMap(({ blocks }) => blocks)) {
      this.#cold.read(block.plan, block.header, words.subarray((unit * UNIT_BYTES) / 4));
      places.set(block, top + unit);
      unit += unitsOfBlock(block);
    }
    await this.#device.write(heap + top * UNIT_BYTES, words);
    await this.#point(slots, actors, (block) => places.get(block)!, heap);
  }

  /** Undoes `place`. */
  async takeBack(slots: number, actors: readonly ActorBlocks[], heap: number, top: number): Promise<void> {
    if (actors.length === 0) return;
    await this.#point(slots, actors, ({ header }) => header.block);
    await this.#device.order.run((queue) => queue.fill(heap + top * UNIT_BYTES, 0, unitsOfAll(actors) * UNIT_BYTES));
  }

  /** Fills the empty indexes of a run of maps or sets, whose blocks have about this size in all. */
  index(plan: CollectionPlan, run: HeaderRun, heap: number, bytes: number): Promise<void> {
    const routine = reused([plan, indexRoutine], () => indexRoutine(plan));
    return this.#device.runItems(routine, { ...run, heap, count: run.headerCount }, bytes);
  }

  /** Writes the actors' headers. Given a heap, it also indexes their blocks there. */
  async #point(slots: number, actors: readonly ActorBlocks[], placeOf: (block: Block) => number, heap?: number) {
    for (const plan of this.#type.collections) {
      const all = actors.flatMap(({ position, blocks }) =>
        blocks.filter((block) => block.plan === plan).map((block) => ({ position, block })),
      );
      for (let first = 0; first < all.length; first += MAX_HEADERS) {
        const part = all.slice(first, first + MAX_HEADERS);
        const list = new Uint32Array(part.length * HEADER_WORDS);
        part.forEach(({ block, block: { header } }, i) =>
          list.set([placeOf(block), header.capacity, header.edge, header.length], i * HEADER_WORDS),
        );
        const positions = Uint32Array.from(part, ({ position }) => position);
        const run = await this.#walk.write(this.#runOf(plan, slots), positions, list);
        if (heap !== undefined && plan.isKeyed) await this.index(plan, run, heap, unitsOfAll(actors) * UNIT_BYTES);
      }
    }
  }

  /** Lets `change` edit all the headers, a list at a time. */
  async #rewriteAll(change: (plan: CollectionPlan, list: Uint32Array) => Promise<void>): Promise<void> {
    for (const plan of this.#type.collections) {
      await this.#walk.visit(plan, true, async (run) => {
        for (let first = 0; first < run.headerCount; first += MAX_HEADERS) {
          const positions = range(first, Math.min(MAX_HEADERS, run.headerCount - first));
          const list = await this.#walk.read(run, positions);
          await change(plan, list);
          await this.#walk.write(run, positions, list);
        }
      });
    }
  }

  #runOf({ headerOffset }: CollectionPlan, slots: number): Omit<HeaderRun, 'headerCount'> {
    return { headers: slots + headerOffset, stride: this.#type.slotBytes };
  }
}
