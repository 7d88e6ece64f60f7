import type { ClusterOptions } from '../cluster/types.js';
import type { DeviceName } from '../device/device-types.js';
import type { GrainSiloOptions, Hosted } from '../grains/types.js';
import type { TelemetryOptions } from '../telemetry/options.js';

export interface SiloOptions extends GrainSiloOptions, TelemetryOptions {
  actors: readonly Hosted[];
  device?: DeviceName;
  /** Several local devices, in place of `device`. The actors are split into shards, and the first is `silo.device`. */
  devices?: readonly DeviceName[];
  /** It is fixed once anything is stored. The default is 16 in a cluster, and otherwise one for each device. */
  shards?: number;
  /** With it, state lives in JetStream, and silos of the same cluster name share the actors. */
  cluster?: ClusterOptions;
  /** For a GPU service. The default is GPU_ACTORS_TOKEN, and a local device ignores it. */
  token?: string;
  /** Where `random` starts from. The default is 0. */
  seed?: number;
  /** With `'manual'`, time starts at 0 and moves only with `advance`. `'real'` also takes over storage that had a manual clock. */
  clock?: 'real' | 'manual';
  /** A folder. With it, every answered call survives a crash. Without it, state lives in memory. */
  storage?: string;
  limits?: {
    /** How many rounds of sent messages may follow a batch's own. The default is 2²¹. */
    rounds?: number;
    /** How many messages a batch may send, over all its rounds. The default is 2²⁶. */
    sends?: number;
    /** How much of the device's memory actors may take. The default is all that it has. */
    deviceBytes?: number;
    /** How much host memory may hold the actors that do not fit there. The default is half of it. */
    hostBytes?: number;
  };
}
