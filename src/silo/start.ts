import type { AnyBackend } from '../device/backend.js';
import { openBackend } from '../device/open.js';
import { WorkOrder } from '../device/work-order.js';
import type { Engine } from '../engine/engine.js';
import { makePlan, type Plan } from '../engine/plan.js';
import { behaviourOf } from '../schema/actor.js';
import { invalidArgument } from '../schema/codec.js';
import { describe } from '../schema/describe.js';
import type { Silo, SiloOptions } from './client-types.js';
import { QUEUE_LIMITS } from './scheduler.js';
import { LocalSilo } from './silo.js';

/**
 * Compiles the actors' handlers for a device, and hosts them there. What the handlers capture is read now.
 *
 * @example
 * await using silo = await startSilo({ actors: [counters] });
 * const total = await silo.get(Counter, 7).add({ amount: 1 });
 */
export function startSilo(options: SiloOptions): Promise<Silo> {
  return startWith(options, createEngine);
}

export async function createEngine(backend: AnyBackend, plan: Plan): Promise<Engine> {
  if (backend.kind === 'cpu') return (await import('../engine/cpu/engine.js')).createCpuEngine(backend, plan);
  return (await import('../engine/gpu/engine.js')).createGpuEngine(backend, plan);
}

export async function startWith(
  options: SiloOptions,
  makeEngine: typeof createEngine,
  limits = QUEUE_LIMITS,
): Promise<Silo> {
  const plan = planOf(options);
  const { backend, reason } = await openBackend(options.device);
  try {
    return new LocalSilo(plan, await makeEngine(backend, plan), new WorkOrder(backend), reason, limits);
  } catch (error) {
    await backend.close();
    throw error;
  }
}

const OPTIONS = ['actors', 'device', 'seed'];

function planOf(options: SiloOptions): Plan {
  if (!Array.isArray(options?.actors)) {
    throw invalidArgument(`startSilo() got ${describe(options)}. Pass { actors: [Type.implement({…})] }.`);
  }
  const [unknown] =
    Object.entries(options).find(([name, value]) => value !== undefined && !OPTIONS.includes(name)) ?? [];
  if (unknown !== undefined)
    throw invalidArgument(`startSilo() has no option ${describe(unknown)}. The options are: ${OPTIONS.join(', ')}.`);
  const { seed = 0 } = options;
  if (!Number.isSafeInteger(seed)) throw invalidArgument(`The seed is ${describe(seed)}. Pass a whole number.`);

  const behaviours = options.actors.map(behaviourOf);
  const names = new Set<string>();
  for (const { actor } of behaviours) {
    if (names.has(actor.name))
      throw invalidArgument(`Two of the actors are named ${actor.name}. List each type once, under a name of its own.`);
    names.add(actor.name);
  }
  return makePlan(behaviours, seed);
}
