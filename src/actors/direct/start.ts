import { Lifecycle } from '../../base/lifecycle.js';
import { descriptions, LocalDevice } from '../../device/device.js';
import type { DeviceName } from '../../device/device-types.js';
import { openBackend } from '../../device/open.js';
import { WorkOrder } from '../../device/work-order.js';
import { requireSuitable } from '../../schema/wanted-device.js';
import { incompatible } from '../../storage/errors.js';
import { SHARD_COUNT_KEY, type Store } from '../../storage/store.js';
import { PortSilo, type GrainPort } from '../client.js';
import type { Program } from '../program.js';
import { startCore, type CoreSetting } from './core.js';
import { DirectPort } from './port.js';

/** LMDB's add-on is loaded only for a silo that has storage. */
export const openFolder = async (path: string): Promise<Store> =>
  (await import('../../storage/lmdb/lmdb-store.js')).openLmdbStore(path);

/** Starts a silo with one engine, on a device of this machine. It gives the store that the silo is durable on, if any. */
export async function startDirectSilo(
  program: Program,
  { device, storage, grains }: { device?: DeviceName; storage?: string; grains?: GrainPort },
  setting: CoreSetting,
): Promise<{ silo: PortSilo; store: Store | undefined }> {
  const { backend, reason } = await openBackend(device);
  const [order, lifecycle] = [new WorkOrder(backend), new Lifecycle()];
  try {
    for (const { actor, device } of program.behaviours) requireSuitable(actor.name, device, descriptions.get(backend)!);
    const folder = storage ? lifecycle.use(await openFolder(storage)) : undefined;
    if (await folder?.get(SHARD_COUNT_KEY))
      throw incompatible(
        'The storage is split into shards. Open it with startSilo({ devices }), even for one device, or with run --shards.',
      );
    const store = setting.store ?? folder;
    const core = await startCore(backend, program, { ...setting, store });
    const parts = {
      port: new DirectPort(core, order),
      grains,
      clock: core.clock,
      telemetry: core.telemetry,
      lifecycle,
      storage: store,
    };
    return { silo: new PortSilo(parts, (drain) => new LocalDevice(order, reason, drain)), store };
  } catch (error) {
    await lifecycle.close().finally(() => backend.close());
    throw error;
  }
}
