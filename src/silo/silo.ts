import { LocalDevice } from '../device/device.js';
import type { Device } from '../device/device-types.js';
import type { WorkOrder } from '../device/work-order.js';
import type { Engine } from '../engine/engine.js';
import type { Method, Plan } from '../engine/plan.js';
import { actorShapeOf } from '../schema/actor.js';
import { GpuActorsError } from '../schema/errors.js';
import { BulkColumns } from './bulk-columns.js';
import { BulkJob } from './bulk-job.js';
import { endpointOf } from './call-batch.js';
import type { CallOptions, Silo } from './client-types.js';
import { checkOptions, expiryError, watch } from './deadline.js';
import { makeHostColumn } from './host-column.js';
import { referenceClass, type Caller, type ReferenceClass } from './reference.js';
import { Scheduler, type QueueLimits } from './scheduler.js';
import { SingleLane } from './single-lane.js';

interface References {
  readonly One: ReferenceClass;
  readonly Many: ReferenceClass;
}

/** A silo with one engine, in this process. */
export class LocalSilo implements Silo {
  readonly device: Device;
  readonly #plan: Plan;
  readonly #engine: Engine;
  readonly #order: WorkOrder;
  readonly #scheduler: Scheduler;
  readonly #singles: SingleLane;
  readonly #references = new Map<unknown, References>();
  #draining: Promise<void> | undefined;

  constructor(plan: Plan, engine: Engine, order: WorkOrder, reason: string, limits: QueueLimits) {
    this.#plan = plan;
    this.#engine = engine;
    this.#order = order;
    this.#scheduler = new Scheduler(limits);
    this.#singles = new SingleLane(engine, this.#scheduler);
    this.device = new LocalDevice(order, reason, () => this.#drain());
  }

  get(type: unknown, key: unknown, options?: CallOptions): never {
    return new (this.#referencesTo(type).One)(key, options) as never;
  }

  many(type: unknown, keys: unknown, options?: CallOptions): never {
    return new (this.#referencesTo(type).Many)(keys, options) as never;
  }

  column(type: unknown, length: number): never {
    if (this.#draining) throw stopped('column()');
    return makeHostColumn(this.#order.backend, type, length, (free) => this.#scheduler.after(free)) as never;
  }

  async stop(options: { timeoutMs?: number } = {}): Promise<void> {
    const { timeoutMs = Infinity } = checkOptions(options, 'stop()');
    const unwatch = watch({ timeoutMs }, () => this.#scheduler.cancelAll('stopped'));
    await this.device.close().finally(unwatch);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  #drain(): Promise<void> {
    return (this.#draining ??= new Promise<void>((resolve) => this.#scheduler.after(resolve)).then(() =>
      this.#engine.close(),
    ));
  }

  #referencesTo(type: unknown): References {
    return this.#references.get(type) ?? this.#makeReferences(type);
  }

  #makeReferences(type: unknown): References {
    const actor = actorShapeOf(type);
    const methods = this.#plan.methods.filter((method) => method?.type.actor === actor) as Method[];
    const make = (caller: (method: Method) => Caller): ReferenceClass =>
      referenceClass(actor, (position) =>
        methods[position] ? caller(methods[position]) : () => Promise.reject(unknownActor(actor.name)),
      );
    const references = {
      One: make((method) => this.#singleCaller(method)),
      Many: make((method) => this.#bulkCaller(method)),
    };
    this.#references.set(type, references);
    return references;
  }

  #singleCaller(method: Method): Caller {
    const endpoint = endpointOf(method);
    return (key, options, args) => {
      try {
        return this.#singles.call(endpoint, key, args, this.#admit(method, options));
      } catch (error) {
        return Promise.reject(error);
      }
    };
  }

  #bulkCaller(method: Method): Caller {
    return async (keys, options, args, output) => {
      const admitted = this.#admit(method, options) ?? {};
      this.#scheduler.requireRoom();
      const job = new BulkJob(
        this.#engine,
        this.#order,
        new BulkColumns(this.#order, method, keys, args, output),
        admitted,
      );
      this.#singles.close();
      this.#scheduler.add(job);
      return job.replies;
    };
  }

  #admit({ label }: Method, given: CallOptions | undefined): CallOptions | undefined {
    if (this.#draining) throw stopped(label);
    if (given === undefined) return undefined;
    const options = checkOptions(given, label);
    if (options.signal?.aborted) throw expiryError(label, { aborted: options.signal.reason }, false);
    return options;
  }
}

const stopped = (what: string): GpuActorsError =>
  new GpuActorsError('STOPPED', `${what} was called after its silo was stopped. Start another silo.`);

const unknownActor = (name: string): GpuActorsError =>
  new GpuActorsError(
    'UNKNOWN_ACTOR',
    `This silo does not host ${name}. List its implementation in startSilo({ actors }), and use the same type object.`,
  );
