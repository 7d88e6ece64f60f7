import type { GrainPort } from '../actors/client.js';
import { systemClock, type Clock } from '../base/clock.js';
import { invalidArgument } from '../base/errors.js';
import { systemRandom, type Random } from '../base/random.js';
import { requireSuitable } from '../schema/wanted-device.js';
import { MemoryStore } from '../storage/memory-store.js';
import type { Store } from '../storage/store.js';
import { timedStore } from '../storage/timed-store.js';
import { NO_TELEMETRY, type Telemetry } from '../telemetry/telemetry.js';
import { Host, type RemoteGrains } from './host.js';
import type { Origin } from './reference.js';
import { settingsOf } from './settings.js';
import type { EventSources, EventStream } from './streams/stream.js';
import type { Silo } from './types.js';

/** What a silo gives its grain host. */
export interface Surroundings {
  readonly silo: Silo;
  readonly events: EventSources;
  /** The silo's durable store, which its owner closes after `stop`. With none, everything is kept in memory. */
  readonly store?: Store;
  readonly clock?: Clock;
  readonly random?: Random;
  readonly remoteGrains?: RemoteGrains;
  readonly telemetry?: Telemetry;
}

/** A `GrainPort` that grains can use too. `origin` is the grain or the transaction that asks. */
export interface GrainAccess extends GrainPort {
  get(type: unknown, key: unknown, options: unknown, origin?: Origin): object;
  stream(args: unknown[], origin?: Origin): object;
  transaction(args: unknown[], origin?: Origin): Promise<unknown>;
}

/** Makes a host and reads its reminders and streams, but does not start it. */
export async function loadHost(
  classes: readonly unknown[],
  actors: readonly { readonly name: string }[],
  options: unknown,
  { silo, store, clock = systemClock, random = systemRandom, remoteGrains, telemetry = NO_TELEMETRY }: Surroundings,
  grains: GrainAccess,
): Promise<Host> {
  const host = new Host(classes, {
    store: store ? timedStore(store, telemetry) : new MemoryStore(),
    durable: store !== undefined,
    clock,
    random,
    remoteGrains,
    settings: settingsOf(options, telemetry.logger),
    telemetry,
    siloSeenBy: (origin) => siloSeenBy(origin, silo, grains),
    eventsOf(name, event) {
      const type = actors.find((each) => each.name === name);
      if (!type) throw invalidArgument(`A grain subscribes to ${name}, which this silo does not host. Host it again.`);
      return grains.stream([type, event]) as EventStream;
    },
  });
  for (const type of host.catalog.types.values()) requireSuitable(type.id, type.device, silo.device.info);
  await host.load();
  return host;
}

/** A grain's `context.silo`: the silo, with that grain as the origin of its references, streams and transactions. */
function siloSeenBy(origin: Origin, silo: Silo, grains: GrainAccess): Silo {
  const own: Record<string | symbol, unknown> = {
    get: (type: never, key: never, options: never) =>
      typeof type === 'function' ? grains.get(type, key, options, origin) : silo.get(type, key, options),
    stream: (...args: unknown[]) => grains.stream(args, origin),
    transaction: (...args: unknown[]) => grains.transaction(args, origin),
  };
  return new Proxy(silo, {
    get(_, name) {
      if (Object.hasOwn(own, name)) return own[name];
      const value: unknown = Reflect.get(silo, name);
      return typeof value === 'function' ? (own[name] = value.bind(silo)) : value;
    },
  });
}
