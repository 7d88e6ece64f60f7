import { Captures } from '../../compiler/source/closure.js';
import { toPortable } from '../../compiler/source/portable/export.js';
import type { Plan, TypePlan } from '../../engine/plan.js';
import type { Behaviour } from '../../schema/actor.js';
import type { Fields } from '../protocol/definitions.js';

/** The wire form of an implementation. The plan must have been analysed, which finds what its handlers capture. */
export function portableActor(plan: Plan, type: TypePlan, behaviour: Behaviour): Fields {
  const { actor, handlers, init, fastMath, stepBudget } = behaviour;
  const captures = plan.methods.find((method) => method?.type === type)?.handler.mode.captures ?? new Captures();
  // A service that knows no timers refuses this field, where it would ignore those of the contract.
  const timers = type.timers.length > 0 ? { hasTimers: true } : undefined;
  return { actor, code: toPortable([init, ...handlers], captures), fastMath, stepBudget, ...timers };
}
