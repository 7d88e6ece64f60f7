import { Consumers } from '../actors/audience.js';
import type { Client, Silo } from '../actors/client-types.js';
import { endedWhenDropped } from '../actors/dropped-feeds.js';
import { makeHostColumn } from '../actors/host-column.js';
import type { Queries } from '../actors/query-types.js';
import { QUEUE_LIMITS, Scheduler } from '../actors/scheduler.js';
import { systemClock } from '../base/clock.js';
import { checkOptions, watch, type CallOptions } from '../base/deadline.js';
import { stopped } from '../base/lifecycle.js';
import type { Backend, HostMemory } from '../device/backend.js';
import type { Device } from '../device/device-types.js';
import type { GrainAccess } from '../grains/hosting.js';
import type { ActorCaller } from '../sharding/actors/actor-caller.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import type { SiloView } from './view.js';

/** Rows are dealt out to shards before any device reads them, so no memory is faster than any other. */
const ORDINARY_MEMORY: Pick<Backend, 'allocateHost'> = {
  allocateHost: (byteLength): HostMemory => ({ address: 0, byteLength, bytes: new Uint8Array(byteLength), free() {} }),
};

/** The readers of the dead letters that all shards announce. */
export const deadLetterReaders = (telemetry: Telemetry): Consumers =>
  new Consumers(new Scheduler(QUEUE_LIMITS), telemetry);

export interface ClientParts {
  readonly actors: ActorCaller;
  readonly grains: GrainAccess;
  readonly deadLetters: Consumers;
  /** Gives up all else that it has, once its own calls have ended. `cutOff` makes that hurry. */
  release(): Promise<void>;
  cutOff(): void;
}

/** A caller of actors and grains that are split into shards. */
export class ShardedClient implements Client {
  readonly scan: Queries['scan'];
  readonly count: Queries['count'];
  readonly sum: Queries['sum'];
  readonly min: Queries['min'];
  readonly max: Queries['max'];
  readonly top: Queries['top'];
  protected readonly parts: ClientParts;
  protected readonly ending = new AbortController();
  #stopping: Promise<void> | undefined;

  constructor(parts: ClientParts) {
    this.parts = parts;
    ({
      scan: this.scan,
      count: this.count,
      sum: this.sum,
      min: this.min,
      max: this.max,
      top: this.top,
    } = parts.actors.queries);
  }

  get(type: unknown, key: unknown, options?: CallOptions): never {
    const { actors, grains } = this.parts;
    return (
      typeof type === 'function' ? grains.get(type, key, options) : actors.reference('get', type, key, options)
    ) as never;
  }

  many(type: unknown, keys: unknown, options?: CallOptions): never {
    return this.parts.actors.reference('many', type, keys, options) as never;
  }

  all(type: unknown, options?: CallOptions): never {
    return this.parts.actors.reference('all', type, undefined, options) as never;
  }

  stream(...args: unknown[]): never {
    return this.parts.grains.stream(args) as never;
  }

  transaction(...args: unknown[]): never {
    return this.parts.grains.transaction(args) as never;
  }

  setTables(type: unknown, tables: unknown, options?: CallOptions): Promise<void> {
    return this.parts.actors.setTables(type, tables, options);
  }

  patchTable(type: unknown, name: unknown, rows: unknown, values: unknown, options?: CallOptions): Promise<void> {
    return this.parts.actors.patchTable(type, name, rows, values, options);
  }

  events(type: unknown, name: unknown, options?: { consumer?: string; signal?: AbortSignal }): never {
    return endedWhenDropped(this.parts.actors.open(type, name, options)) as never;
  }

  deadLetters(): ReturnType<Client['deadLetters']> {
    return endedWhenDropped(this.parts.deadLetters.readDeadLetters());
  }

  column(type: unknown, length: number): never {
    if (this.ending.signal.aborted) throw stopped('column()');
    return makeHostColumn(ORDINARY_MEMORY, type, length, () => {}) as never;
  }

  async stop(options: { timeoutMs?: number } = {}): Promise<void> {
    const { timeoutMs = Infinity } = checkOptions(options, 'stop()');
    const { actors, grains, cutOff } = this.parts;
    const unwatch = watch(systemClock, { timeoutMs }, () => (grains.cutOff(), actors.cutOff(), cutOff()));
    await this.close().finally(unwatch);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  protected close(): Promise<void> {
    return this.drain();
  }

  /** Grains go first, since they may call actors until they have deactivated. */
  drain(): Promise<void> {
    const { actors, grains, deadLetters, release } = this.parts;
    const finish = (): Promise<void> => (
      this.ending.abort(),
      actors
        .stop()
        .then(release)
        .finally(() => deadLetters.stop())
    );
    actors.stopHolding();
    return (this.#stopping ??= grains.stop()?.then(finish) ?? finish());
  }
}

/** The same, with devices on which some of the shards are. Closing its own device stops it. */
export class ShardedSilo extends ShardedClient implements Silo {
  readonly device: Device;
  readonly lifetime = this.ending.signal;
  readonly isClustered = true;
  /** Where its view differs from a lone silo's. */
  view: (() => Partial<SiloView>) | undefined;

  constructor(parts: ClientParts, device: Device) {
    super(parts);
    this.device = device;
  }

  replace(implementation: unknown, options?: CallOptions): Promise<void> {
    return this.parts.actors.replace(implementation, options);
  }

  protected override close(): Promise<void> {
    return this.device.close();
  }
}
