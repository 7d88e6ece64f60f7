import { totalmem } from 'node:os';
import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { ANY, requireOptions } from '../base/options.js';
import type { Limits } from '../engine/plan.js';
import { behaviourOf, type Behaviour } from '../schema/actor.js';
import { requireCount } from '../schema/columns.js';
import type { ClockKind } from '../storage/stored-time.js';

/** The actors that a silo hosts, and how it runs them. */
export interface Program {
  readonly behaviours: readonly Behaviour[];
  readonly seed: number;
  readonly limits: Limits;
  readonly clock?: ClockKind;
}

export function checkProgram(
  implementations: readonly unknown[],
  seed: unknown = 0,
  limits: unknown = {},
  clock?: unknown,
): Program {
  if (clock !== undefined && clock !== 'real' && clock !== 'manual')
    throw invalidArgument(`The clock is ${describe(clock)}. Pass 'manual' or 'real'.`);
  if (!Number.isSafeInteger(seed)) throw invalidArgument(`The seed is ${describe(seed)}. Pass a whole number.`);
  const behaviours = implementations.map(behaviourOf);
  const names = new Set<string>();
  for (const { actor } of behaviours) {
    if (names.has(actor.name))
      throw invalidArgument(`Two of the actors are named ${actor.name}. List each type once, under a name of its own.`);
    names.add(actor.name);
  }
  return { behaviours, seed: seed as number, limits: checkLimits(limits), clock };
}

function checkLimits(options: unknown): Limits {
  const rules = { rounds: ANY, sends: ANY, deviceBytes: ANY, hostBytes: ANY };
  const given = requireOptions<Partial<Limits>>(options, 'limits', rules);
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
