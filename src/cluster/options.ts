import type { Program } from '../actors/program.js';
import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { FUNCTION, OBJECT, requireOptions, type Rule } from '../base/options.js';
import type { DeviceName } from '../device/device-types.js';
import { MAX_SHARDS } from '../sharding/actors/keys.js';
import type { ClusterOptions } from './types.js';

const MAX_DEVICES = 64;

const isText = (value: unknown): value is string => typeof value === 'string' && value !== '';
const between = (least: number, most: number, what: string): Rule => [
  (value) => Number.isInteger(value) && Number(value) >= least && Number(value) <= most,
  `${what} from ${least} to ${most}`,
];

const RULES: Record<keyof ClusterOptions, Rule> = {
  servers: [
    (value) => Array.isArray(value) && value.length > 0 && value.every(isText),
    "addresses, as in ['nats://localhost:4222']",
  ],
  name: [(value) => isText(value) && Buffer.byteLength(value) <= 48, 'text of 1 to 48 bytes'],
  nats: OBJECT,
  replicas: between(1, 5, 'a whole number'),
  sync: [(value) => ['confirmed', 'assumed', 'off'].includes(value as string), "'confirmed', 'assumed' or 'off'"],
  leaseMs: between(1000, 60_000, 'milliseconds'),
  capacity: [(value) => Number.isFinite(value) && Number(value) > 0, 'a number above 0'],
  placement: FUNCTION,
};

export function checkClusterOptions(given: unknown): ClusterOptions {
  const options = requireOptions<ClusterOptions>(given, 'cluster', RULES);
  if (!options.servers) throw invalidArgument(`cluster has no servers. Pass ${RULES.servers[1]}.`);
  return options;
}

type ShardOptions = { device?: DeviceName } & Partial<Record<'devices' | 'shards' | 'storage' | 'cluster', unknown>>;

/** Checks the options of a sharded silo, and gives the names of the devices to open. */
export function checkShardOptions(options: ShardOptions): readonly (DeviceName | undefined)[] {
  const { device, devices, shards, storage, cluster } = options;
  requireOptions({ shards }, 'startSilo()', { shards: between(1, MAX_SHARDS, 'a whole number') });
  if (cluster !== undefined && storage !== undefined)
    throw invalidArgument(
      'startSilo() got both `cluster` and `storage`. A cluster keeps its state in JetStream, so leave `storage` out.',
    );
  if (devices === undefined) return [device];
  if (device !== undefined) throw invalidArgument('startSilo() got both `device` and `devices`. Pass one of them.');
  if (!Array.isArray(devices) || devices.length === 0 || devices.length > MAX_DEVICES || !devices.every(isText))
    throw invalidArgument(
      `The devices are ${describe(devices)}. Pass 1 to ${MAX_DEVICES} names, as in ['cuda:0', 'cuda:1'].`,
    );
  return devices;
}

/** The program of one shard. It gets an equal part of the silo's memory, since a silo may come to hold every shard. */
export function shareOf({ limits, ...program }: Program, shards: number): Program {
  const [deviceBytes, hostBytes] = [limits.deviceBytes, limits.hostBytes].map((bytes) => Math.floor(bytes / shards));
  return { ...program, limits: { ...limits, deviceBytes, hostBytes } };
}
