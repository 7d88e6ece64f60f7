import type { Routine } from '../device/routine.js';
import type { WorkOrder } from '../device/work-order.js';
import { GpuActorsError } from '../schema/errors.js';
import { ActorStore } from './actor-store.js';
import { NO_ROOM } from './call-record.js';
import type { Method, Plan, TypePlan } from './plan.js';

/** The stores of all of a silo's types, as the kernel that serves single calls uses them. */
export class StoreSet {
  /** Goes up whenever a table moves. */
  generation = 0;
  readonly #stores: readonly ActorStore[];
  readonly #routine: Routine;
  /** Why each type's table last failed to grow. */
  readonly #shortages = new Map<TypePlan, GpuActorsError>();

  /** `routine` holds every handler, so it shows which types draw random numbers. */
  constructor(plan: Plan, order: WorkOrder, routine: Routine) {
    this.#routine = routine;
    this.#stores = plan.types.map(
      (type) => new ActorStore(type, order, routine.uses('stores', String(type.id), 'draws'), () => this.generation++),
    );
  }

  of(type: TypePlan): ActorStore {
    return this.#stores[type.id];
  }

  arguments(): object {
    return this.#stores.map((store) => store.argument);
  }

  /** Gives the number of keys left in the table, or nothing if it cannot grow. Its actors can still be called then. */
  async tryMakeRoom(type: TypePlan): Promise<number | undefined> {
    try {
      return await this.of(type).makeRoom();
    } catch (error) {
      if (!(error instanceof GpuActorsError) || !['OUT_OF_MEMORY', 'LIMIT_EXCEEDED'].includes(error.code)) throw error;
      this.#shortages.set(type, error);
      return undefined;
    }
  }

  callError(failure: number, { type }: Method): GpuActorsError {
    return failure === NO_ROOM ? this.#shortages.get(type)! : this.#routine.error(failure);
  }
}
