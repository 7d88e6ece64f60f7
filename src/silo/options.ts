import { describe } from '../base/describe.js';
import { checkProgram, type Program } from '../actors/program.js';
import { invalidArgument } from '../base/errors.js';
import { ANY, requireOptions, type Rule } from '../base/options.js';
import { TELEMETRY_OPTIONS, type TelemetryOptions } from '../telemetry/options.js';
import type { SiloOptions } from './types.js';

const RULES: Record<keyof SiloOptions, Rule> = {
  actors: ANY,
  device: ANY,
  devices: ANY,
  shards: ANY,
  cluster: ANY,
  token: ANY,
  seed: ANY,
  clock: ANY,
  storage: [(value) => typeof value === 'string' && value !== '', 'the path of a folder'],
  limits: ANY,
  grains: ANY,
  ...(Object.fromEntries(TELEMETRY_OPTIONS.map((name) => [name, ANY])) as Record<keyof TelemetryOptions, Rule>),
};

/** Checks what every kind of silo needs, and gives the actors that it is to host. */
export function checkSiloOptions(options: SiloOptions): Program {
  if (!Array.isArray(options?.actors))
    throw invalidArgument(
      `startSilo() got ${describe(options)}, which has no array named actors. Pass { actors: [Type.implement({…})] }.`,
    );
  const { actors, seed, limits, clock } = requireOptions<SiloOptions>(options, 'startSilo()', RULES);
  const program = checkProgram(
    actors.filter((entry) => typeof entry !== 'function'),
    seed,
    limits,
    clock,
  );
  for (const entry of actors)
    if (typeof entry === 'function' && program.behaviours.some(({ actor }) => actor.name === entry.id))
      throw invalidArgument(`An actor and a grain class are both named ${entry.id}. Give each a name of its own.`);
  return program;
}
