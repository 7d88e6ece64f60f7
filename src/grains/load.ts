import { systemClock } from '../base/clock.js';
import { invalidArgument } from '../base/errors.js';
import { requireSuitable } from '../schema/wanted-device.js';
import { MemoryStore } from '../storage/memory-store.js';
import { timedStore } from '../storage/timed-store.js';
import { NO_TELEMETRY } from '../telemetry/telemetry.js';
import { Host } from './host.js';
import type { GrainAccess, Surroundings } from './hosting.js';
import type { Origin } from './reference.js';
import { settingsOf } from './settings.js';
import type { EventStream } from './streams/stream.js';
import type { Silo } from './types.js';

/** Gives a host that has read its reminders and streams, and has not started. */
export async function loadHost(
  classes: readonly unknown[],
  actors: readonly { readonly name: string }[],
  options: unknown,
  { silo, store, clock = systemClock, random, abroad, telemetry = NO_TELEMETRY }: Surroundings,
  grains: GrainAccess,
): Promise<Host> {
  const host = new Host(classes, {
    store: store ? timedStore(store, telemetry) : new MemoryStore(),
    durable: store !== undefined,
    clock,
    random,
    abroad,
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

/** The silo, but its grain references, streams and transactions know whose they are. */
export function siloSeenBy(origin: Origin, silo: Silo, grains: GrainAccess): Silo {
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
