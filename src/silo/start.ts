import type { Silo, SiloOptions } from '../actors/client-types.js';
import { startCore, type CoreSetting } from '../actors/core.js';
import { checkSiloOptions } from '../actors/options.js';
import type { AnyBackend } from '../device/backend.js';
import { descriptions } from '../device/device.js';
import { openBackend } from '../device/open.js';
import { WorkOrder } from '../device/work-order.js';
import type { Engine } from '../engine/engine.js';
import { Grains } from '../grains/hosting.js';
import { requireSuitable } from '../schema/wanted-device.js';
import { incompatible } from '../storage/errors.js';
import { SHARD_COUNT_KEY, type Store } from '../storage/store.js';
import { LocalSilo } from './silo.js';

/** What the root hands in, and what tests and benchmarks can change or see. */
export interface Internals extends CoreSetting {
  wrap?(engine: Engine, backend: AnyBackend): Engine;
}

/** Starts a lone silo on a local device. */
export async function startWith(options: SiloOptions, internals: Internals): Promise<Silo> {
  const program = checkSiloOptions(options);
  const grains = new Grains(options.actors, options.grains);
  const { backend, reason } = await openBackend(options.device);
  let [folder, silo]: [Store?, LocalSilo?] = [];
  try {
    for (const { actor, device } of program.behaviours) requireSuitable(actor.name, device, descriptions.get(backend)!);
    if (options.storage) folder = await (await import('../storage/lmdb/lmdb-store.js')).openLmdbStore(options.storage);
    const store = internals.store ?? folder;
    if (await folder?.get(SHARD_COUNT_KEY))
      throw incompatible(
        'The storage is split into shards. Open it with startSilo({ devices }), even for one device, or with run --shards.',
      );
    const core = await startCore(backend, program, { ...internals, store });
    const engine = internals.wrap?.(core.engine, backend) ?? core.engine;
    silo = new LocalSilo({ ...core, engine, order: new WorkOrder(backend), grains, folder }, reason);
    await grains.start({ silo, events: silo.eventSources, store, clock: internals.clock, telemetry: core.telemetry });
    return silo;
  } catch (error) {
    await (silo?.stop() ?? Promise.resolve(folder?.close()).finally(() => backend.close()));
    throw error;
  }
}
