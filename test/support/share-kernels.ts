// Has lone silos that host the same handlers share their kernels, as a silo's shards do. Translating those again for each
// test would be much of a run. So a test that changes a captured value between two silos has to call `forgetKernels`.
import { LRUCache } from 'lru-cache';
import { ActorEngine } from '../../src/engine/actor-engine.js';
import type { Plan } from '../../src/engine/plan.js';
import { reused } from '../../src/engine/reuse.js';

const plans = new LRUCache<object, Plan>({ max: 12 });

export const forgetKernels = (): void => plans.clear();

/** One object for all plans that give the same kernels. */
function identityOf({ types, methods, limits, runsInV8 }: Plan): object {
  const ofTypes = types.flatMap(({ actor, hashed, seed, tracking, hasDrawn }) => [
    actor,
    hashed,
    seed,
    !tracking,
    hasDrawn,
  ]);
  const ofMethods = methods.flatMap((method) =>
    method ? [method.handler.fn, method.init?.fn, method.handler.mode.fast, method.budget.steps] : [],
  );
  return reused([identityOf, ...ofTypes, ...ofMethods, limits.rounds, limits.sends, runsInV8], () => ({}));
}

const { start } = ActorEngine;

ActorEngine.start = (backend, plan, setting) => {
  if (plan.received || plan.methods.some((method) => method?.upgrades)) return start(backend, plan, setting);
  const identity = identityOf(plan);
  const first = plans.get(identity) ?? plan;
  plans.set(identity, first);
  // Kernels are cached by the identity of a plan and its parts, which the rest of the silo has to see too. An engine
  // reads the limits on memory only as it starts.
  Object.assign(plan, Object.assign(first, { limits: plan.limits }));
  return start(backend, first, setting);
};
