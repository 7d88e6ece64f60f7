import { systemClock, type Clock } from '../../base/clock.js';
import type { Random } from '../../base/random.js';
import { allocateWhenReady, isOutOfMemory } from '../../device/allocator.js';
import type { AnyBackend } from '../../device/backend.js';
import { ActorEngine, type MakeExecutor } from '../../engine/actor-engine.js';
import type { CpuSettings } from '../../engine/cpu/settings.js';
import type { DeadLetterBlock } from '../../engine/dead-letters.js';
import type { Engine, MessageRouter } from '../../engine/engine.js';
import type { GpuSettings } from '../../engine/gpu/settings.js';
import { makePlan, type Plan } from '../../engine/plan.js';
import { reused } from '../../engine/reuse.js';
import { timersOf } from '../../schema/contract.js';
import type { Store } from '../../storage/store.js';
import { readTime } from '../../storage/stored-time.js';
import { timedStore } from '../../storage/timed-store.js';
import { NO_TELEMETRY, type Telemetry } from '../../telemetry/telemetry.js';
import type { Durability, DurabilitySettings } from '../durable/durability.js';
import type { ReplyStore } from '../idempotency.js';
import { QUEUE_LIMITS, type QueueLimits } from '../limits.js';
import type { Program } from '../program.js';
import { RecentReplies } from '../recent-replies.js';
import type { ResultPolicy } from '../result-policy.js';
import { Consumers } from './consumers.js';
import { Scheduler } from './scheduler.js';
import { SiloTime } from './time.js';
import { Timers, type TimerHooks } from './timers.js';

/** One engine, with what orders its batches and takes their output. */
export interface Core {
  readonly plan: Plan;
  readonly engine: Engine;
  readonly scheduler: Scheduler;
  readonly time: SiloTime;
  readonly timers: Timers;
  readonly consumers: Consumers;
  readonly durability: Durability | undefined;
  /** What its calls with idempotency keys came to. */
  readonly replies: ReplyStore;
  readonly clock: Clock;
  readonly telemetry: Telemetry;
  readonly results: ResultPolicy | undefined;
}

/** What an engine is given beside its program. Each part has a default. */
export interface CoreSetting {
  readonly cpu?: Partial<CpuSettings>;
  readonly gpu?: Partial<GpuSettings>;
  readonly queue?: Partial<QueueLimits>;
  readonly durability?: DurabilitySettings;
  /** With a store, the actors are durable. It is left open when they stop. */
  readonly store?: Store;
  readonly clock?: Clock;
  readonly random?: Random;
  readonly startEngine?: (...args: Parameters<typeof ActorEngine.start>) => Promise<Engine>;
  /** With a router, the engine is a shard. */
  readonly router?: MessageRouter;
  readonly timers?: TimerHooks;
  readonly results?: ResultPolicy;
  /** Takes the dead letters in place of the core's own readers, other than named consumers. */
  onDeadLetters?(block: DeadLetterBlock): void;
  /** All the cores and grain hosts of a silo share one. */
  readonly telemetry?: Telemetry;
}

// Each is imported only once, since every `import()` takes real time, which a simulation could not replay.
export const loadDurability = () => reused([startCore, 'durability'], () => import('../durable/durability.js'));
export const loadCpuExecutor = () => reused([startCore, 'cpu'], () => import('../../engine/cpu/executor.js'));

/** Compiles the handlers, and recovers what the store holds. */
export async function startCore(backend: AnyBackend, program: Program, setting: CoreSetting): Promise<Core> {
  const { behaviours, seed, limits } = program;
  const { clock = systemClock, router, results, telemetry = NO_TELEMETRY } = setting;
  const store = setting.store && timedStore(setting.store, telemetry);
  const hasTimers = behaviours.some(({ actor }) => timersOf(actor).length > 0);
  const time = new SiloTime(clock, program.clock, hasTimers, store && (await readTime(store, program.clock)));
  const scheduler = new Scheduler({ ...QUEUE_LIMITS, ...setting.queue }, clock, time);
  const consumers = new Consumers(scheduler, { clock, telemetry }, setting.onDeadLetters);
  let durability: Durability | undefined;
  if (store) {
    const { Durability } = await loadDurability();
    durability = await Durability.open(store, behaviours, { scheduler, consumers }, clock, setting.durability);
  }
  const histories = durability?.journal.histories;
  const runsInV8 = backend.info.backend === 'js';
  const planWith = (fits: (bytes: number) => boolean): Plan => ({
    ...makePlan(behaviours, seed, limits, fits, histories),
    runsInV8,
  });
  // A shard has few of a dense type's keys, and so keeps them in a table.
  const plan = router
    ? reused([program, JSON.stringify(histories), runsInV8], () => ({ ...planWith(() => false), received: [] }))
    : await planFor(backend, limits.deviceBytes, planWith);
  const engine = await (setting.startEngine ?? ActorEngine.start)(backend, plan, {
    sink: durability ?? consumers,
    makeExecutor: await executorFor(backend, setting),
    router,
    spillPath: store?.scratchPath,
    telemetry,
    clock,
  });
  try {
    await durability?.recover(engine, plan, time);
  } catch (error) {
    await engine.close();
    throw error;
  }
  const replies = durability?.journal.replies ?? new RecentReplies(clock);
  const timers = new Timers({ engine, scheduler, time, gate: durability?.gate, clock, telemetry }, setting.timers);
  if (hasTimers) scheduler.timers = timers;
  if (durability) durability.gate.onRecovered = () => timers.catchUp();
  return { plan, engine, scheduler, time, timers, consumers, durability, replies, clock, telemetry, results };
}

/** Finishes the jobs that are waiting, makes them durable, and frees the engine. */
export async function stopCore({ scheduler, timers, durability, consumers, engine }: Core): Promise<void> {
  timers.stopHolding();
  await new Promise<void>((resolve) => scheduler.after(resolve));
  timers.close();
  await durability?.stop();
  consumers.close();
  await engine.close();
}

async function executorFor(backend: AnyBackend, { cpu, gpu }: CoreSetting): Promise<MakeExecutor> {
  if (backend.kind === 'cpu') {
    const { cpuExecutor } = await loadCpuExecutor();
    return (parts) => cpuExecutor(backend, parts, cpu);
  }
  const { gpuExecutor } = await import('../../engine/gpu/executor.js');
  return (parts) => gpuExecutor(backend, parts, gpu);
}

/** Below this, a GPU that has no room for a dense type has none for a key table either. */
const SURELY_FITS_BYTES = 64 << 20;

/** Gives each dense type in turn slots of its own, if those fit beside the ones before it. */
async function planFor(backend: AnyBackend, limit: number, planWith: (fits: (bytes: number) => boolean) => Plan) {
  const [wanted, fits]: [number[], boolean[]] = [[], []];
  const plan = planWith((bytes) => wanted.push(bytes) > 0);
  let taken = 0;
  for (const bytes of wanted) {
    fits.push(taken + bytes <= limit && (await hasRoom(backend, taken + bytes)));
    if (fits.at(-1)) taken += bytes;
  }
  return fits.includes(false) ? planWith(() => fits.shift()!) : plan;
}

async function hasRoom(backend: AnyBackend, bytes: number): Promise<boolean> {
  if (backend.kind === 'cpu') return bytes <= backend.availableBytes;
  try {
    if (bytes > SURELY_FITS_BYTES) await allocateWhenReady(backend, () => backend.allocate(bytes).free());
    return true;
  } catch (error) {
    if (isOutOfMemory(error)) return false;
    throw error;
  }
}
