import { totalmem } from 'node:os';
import type { AnyBackend } from '../device/backend.js';
import { openBackend } from '../device/open.js';
import { WorkOrder } from '../device/work-order.js';
import { ActorEngine, type MakeLanes } from '../engine/actor-engine.js';
import type { CpuSettings } from '../engine/cpu/settings.js';
import type { Engine } from '../engine/engine.js';
import type { GpuSettings } from '../engine/gpu/settings.js';
import { makePlan, type Limits } from '../engine/plan.js';
import { isShortage } from '../engine/store/slot-table.js';
import { behaviourOf, type Behaviour } from '../schema/actor.js';
import { invalidArgument } from '../schema/codec.js';
import { requireCount } from '../schema/columns.js';
import { describe } from '../schema/describe.js';
import type { Store } from '../storage/store.js';
import { Consumers } from './audience.js';
import type { Silo, SiloOptions } from './client-types.js';
import type { DurabilitySettings } from './durable/durability.js';
import type { Clock } from './grains/clock.js';
import { Grains } from './grains/hosting.js';
import { QUEUE_LIMITS, Scheduler, type QueueLimits } from './scheduler.js';
import { LocalSilo } from './silo.js';

/**
 * Compiles the actors' handlers for a device, and hosts them there. What the handlers capture is read now.
 *
 * @example
 * await using silo = await startSilo({ actors: [counters] });
 * const total = await silo.get(Counter, 7).add({ amount: 1 });
 */
export function startSilo(options: SiloOptions): Promise<Silo> {
  return startWith(options, {});
}

/** What tests and benchmarks can change or see. */
export interface Internals {
  readonly cpu?: Partial<CpuSettings>;
  readonly gpu?: Partial<GpuSettings>;
  readonly queue?: Partial<QueueLimits>;
  readonly durability?: DurabilitySettings;
  /** It makes the silo durable, as `storage` does, but is left open when the silo stops. */
  readonly store?: Store;
  readonly clock?: Clock;
  wrap?(engine: Engine, backend: AnyBackend): Engine;
}

export async function startWith(options: SiloOptions, internals: Internals): Promise<Silo> {
  const { behaviours, seed, limits } = checkSiloOptions(options);
  const grains = new Grains(options.actors, options.grains);
  const { clock } = internals;
  const now = clock && (() => clock.now());
  const scheduler = new Scheduler({ ...QUEUE_LIMITS, ...internals.queue }, now);
  const consumers = new Consumers(scheduler);
  const { backend, reason } = await openBackend(options.device);
  let [folder, engine, silo]: [Store?, Engine?, LocalSilo?] = [];
  const closeStore = (): Promise<void> | undefined => folder?.close();
  try {
    if (options.storage) folder = await (await import('../storage/lmdb/lmdb-store.js')).openLmdbStore(options.storage);
    const store = internals.store ?? folder;
    const actors = behaviours.map(({ actor }) => actor);
    const durable = store && (await import('./durable/durability.js'));
    const durability = await durable?.Durability.open(
      store!,
      actors,
      { scheduler, consumers },
      now ?? Date.now,
      internals.durability,
    );
    const plan = makePlan(behaviours, seed, limits, roomFinder(backend, limits.deviceBytes), durability?.journal.pasts);
    engine = await ActorEngine.start(backend, plan, durability ?? consumers, await lanesFor(backend, internals));
    await durability?.recover(engine, plan);
    const parts = { plan, order: new WorkOrder(backend), scheduler, consumers, grains, durability, closeStore };
    silo = new LocalSilo({ ...parts, engine: internals.wrap?.(engine, backend) ?? engine }, reason);
    await grains.start({ silo, store, clock });
    return silo;
  } catch (error) {
    if (silo) await silo.stop();
    else
      await Promise.resolve(engine?.close())
        .finally(closeStore)
        .finally(() => backend.close());
    throw error;
  }
}

const isClass = (entry: unknown): boolean => typeof entry === 'function';

async function lanesFor(backend: AnyBackend, { cpu, gpu }: Internals): Promise<MakeLanes> {
  if (backend.kind === 'cpu') {
    const { cpuLanes } = await import('../engine/cpu/lanes.js');
    return (parts) => cpuLanes(backend, parts, cpu);
  }
  const { gpuLanes } = await import('../engine/gpu/lanes.js');
  return (parts) => gpuLanes(backend, parts, gpu);
}

/** Below this, a GPU that has no room for a dense type has none for a key table either. */
const SURELY_FITS_BYTES = 64 << 20;

/** Says of each dense type in turn whether it fits beside those before it. */
function roomFinder(backend: AnyBackend, limit: number): (bytes: number) => boolean {
  let taken = 0;
  const hasRoom = (bytes: number): boolean => {
    if (backend.kind === 'cpu') return bytes <= backend.availableBytes;
    try {
      if (bytes > SURELY_FITS_BYTES) backend.allocate(bytes).free();
      return true;
    } catch (error) {
      if (isShortage(error)) return false;
      throw error;
    }
  };
  return (bytes) => {
    const fits = taken + bytes <= limit && hasRoom(taken + bytes);
    if (fits) taken += bytes;
    return fits;
  };
}

function requireKnown(object: object, names: readonly string[], what: string): void {
  const [unknown] = Object.entries(object).find(([name, value]) => value !== undefined && !names.includes(name)) ?? [];
  if (unknown !== undefined)
    throw invalidArgument(`${what} has no option ${describe(unknown)}. The options are: ${names.join(', ')}.`);
}

function checkSiloOptions(options: SiloOptions): { behaviours: Behaviour[]; seed: number; limits: Limits } {
  if (!Array.isArray(options?.actors))
    throw invalidArgument(`startSilo() got ${describe(options)}. Pass { actors: [Type.implement({…})] }.`);
  requireKnown(options, ['actors', 'device', 'seed', 'storage', 'limits', 'grains'], 'startSilo()');
  const { seed = 0, limits = {}, storage } = options;
  if (!Number.isSafeInteger(seed)) throw invalidArgument(`The seed is ${describe(seed)}. Pass a whole number.`);
  if (storage !== undefined && (typeof storage !== 'string' || storage === ''))
    throw invalidArgument(`The storage is ${describe(storage)}. Pass the path of a folder.`);

  const behaviours = options.actors.filter((entry) => !isClass(entry)).map(behaviourOf);
  const names = new Set<string>();
  for (const { actor } of behaviours) {
    if (names.has(actor.name))
      throw invalidArgument(`Two of the actors are named ${actor.name}. List each type once, under a name of its own.`);
    names.add(actor.name);
  }
  return { behaviours, seed, limits: checkLimits(limits) };
}

function checkLimits(given: Partial<Limits>): Limits {
  if (typeof given !== 'object' || given === null)
    throw invalidArgument(`The limits are ${describe(given)}. Pass an object such as { rounds: 1000 }.`);
  requireKnown(given, ['rounds', 'sends', 'deviceBytes', 'hostBytes'], 'limits');
  const memoryBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const { rounds = 2 ** 21, sends = 2 ** 26, deviceBytes = Infinity, hostBytes = Math.floor(memoryBytes / 2) } = given;
  const bytes = (value: number, name: string): number =>
    value === Infinity ? value : requireCount(value, name, Number.MAX_SAFE_INTEGER);
  return {
    rounds: requireCount(rounds, 'limits.rounds', 2 ** 31),
    sends: requireCount(sends, 'limits.sends', 10 ** 9),
    deviceBytes: bytes(deviceBytes, 'limits.deviceBytes'),
    hostBytes: bytes(hostBytes, 'limits.hostBytes'),
  };
}
