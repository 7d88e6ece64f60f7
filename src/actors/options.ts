import { totalmem } from 'node:os';
import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { unknownOption } from '../base/options.js';
import type { Limits } from '../engine/plan.js';
import { behaviourOf, type Behaviour } from '../schema/actor.js';
import { requireCount } from '../schema/columns.js';
import { TELEMETRY_OPTIONS } from '../telemetry/options.js';
import type { SiloOptions } from './client-types.js';

/** The actors that a silo hosts, and how it runs them. */
export interface Program {
  readonly behaviours: readonly Behaviour[];
  readonly seed: number;
  readonly limits: Limits;
}

function requireKnown(object: object, names: readonly string[], what: string): void {
  const unknown = unknownOption(object, names);
  if (unknown !== undefined)
    throw invalidArgument(`${what} has no option ${describe(unknown)}. The options are: ${names.join(', ')}.`);
}

export function checkSiloOptions(options: SiloOptions): Program {
  if (!Array.isArray(options?.actors))
    throw invalidArgument(`startSilo() got ${describe(options)}. Pass { actors: [Type.implement({…})] }.`);
  requireKnown(
    options,
    [
      'actors',
      'device',
      'devices',
      'shards',
      'cluster',
      'token',
      'seed',
      'storage',
      'limits',
      'grains',
      ...TELEMETRY_OPTIONS,
    ],
    'startSilo()',
  );
  const { seed = 0, limits = {}, storage } = options;
  if (!Number.isSafeInteger(seed)) throw invalidArgument(`The seed is ${describe(seed)}. Pass a whole number.`);
  if (storage !== undefined && (typeof storage !== 'string' || storage === ''))
    throw invalidArgument(`The storage is ${describe(storage)}. Pass the path of a folder.`);

  const behaviours = options.actors.filter((entry) => typeof entry !== 'function').map(behaviourOf);
  const names = new Set<string>();
  for (const { actor } of behaviours) {
    if (names.has(actor.name))
      throw invalidArgument(`Two of the actors are named ${actor.name}. List each type once, under a name of its own.`);
    names.add(actor.name);
  }
  for (const entry of options.actors)
    if (typeof entry === 'function' && names.has(entry.id))
      throw invalidArgument(`An actor and a grain class are both named ${entry.id}. Give each a name of its own.`);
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
