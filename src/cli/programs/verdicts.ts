import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { parseCompileError, type Diagnostic } from '../../device/native/diagnostics.js';
import { validateKernel } from '../../device/native/validate.js';
import { analysePlan } from '../../engine/analysis.js';
import { makePlan, type Plan } from '../../engine/plan.js';
import { GrainType } from '../../grains/grain-type.js';
import type { GrainClass } from '../../grains/types.js';
import type { Behaviour } from '../../schema/actor.js';
import { checkSiloOptions } from '../../silo/options.js';
import type { UserModule } from '../user-module.js';
import { actorPrograms, kernelPrograms, type Program } from './programs.js';
import { TARGETS, type Target } from './targets.js';

export interface Verdict {
  readonly kind: 'actor' | 'grain' | 'kernel';
  readonly name: string;
  readonly ok: boolean;
  readonly diagnostics: readonly Diagnostic[];
}

const isClean = (diagnostics: readonly Diagnostic[]): boolean =>
  diagnostics.every(({ severity }) => severity !== 'error');

const verdictOn = (kind: Verdict['kind'], name: string, diagnostics: readonly Diagnostic[]): Verdict => ({
  kind,
  name,
  ok: isClean(diagnostics),
  diagnostics,
});

/** Compiles all of a module for every target. It throws for a fault that lies in no one part. */
export async function judge({ actors, grains, kernels }: UserModule): Promise<Verdict[]> {
  const verdicts = [...judgeActors(actors), ...grains.map(judgeGrain)];
  for (const each of kernels) {
    const found = await validateKernel(each.kernel);
    const later = isClean(found) ? errorsOf(() => emitAll((kind) => kernelPrograms(each, kind))) : [];
    verdicts.push(verdictOn('kernel', each.name, [...found, ...later]));
  }
  return verdicts;
}

function judgeActors(actors: UserModule['actors']): Verdict[] {
  if (actors.length === 0) return [];
  const { behaviours, seed, limits } = checkSiloOptions({ actors });
  // As a durable silo with old state would plan them, so that `upgrade` is compiled too. One that reads `old` cannot be,
  // since only the storage knows its fields.
  const pasts = behaviours.map(({ actor, upgrade }) => ({
    hasDrawn: false,
    outdated: /\bold\b/.test(String(upgrade)) ? undefined : { state: actor.state },
  }));
  const planOf = (all: readonly Behaviour[]): Plan => makePlan(all, seed, limits, () => true, pasts);

  const plan = planOf(behaviours);
  const together = errorsOf(() => analysePlan(plan));
  if (together.length === 0) {
    const wiring = analysePlan(plan);
    emitAll((kind) => actorPrograms(wiring, kind));
  }
  // Compiling stops at the first error, so each type is tried again with the others' code left out.
  const alone = (kept: Behaviour): Plan => planOf(behaviours.map((each) => (each === kept ? each : emptied(each))));
  return behaviours.map((each) =>
    verdictOn('actor', each.actor.name, together.length === 0 ? [] : errorsOf(() => analysePlan(alone(each)))),
  );
}

/** It compiles whatever its message returns. */
function refuse(): never {
  throw new Error('left out');
}

const emptied = (behaviour: Behaviour): Behaviour => ({
  ...behaviour,
  handlers: behaviour.handlers.map(() => refuse),
  init: undefined,
  upgrade: undefined,
});

function judgeGrain(type: GrainClass, position: number, all: readonly GrainClass[]): Verdict {
  const errors = errorsOf(() => {
    const { id } = new GrainType(type, 0);
    if (all.findIndex((each) => each.id === id) < position)
      throw invalidArgument(`Another grain class has the id ${id}. Give each an id of its own.`);
  });
  return verdictOn('grain', type.id || type.name, errors);
}

function emitAll(programsFor: (kind: Target['kind']) => Program[]): void {
  for (const kind of ['cpu', 'gpu'] as const) {
    const targets = Object.values(TARGETS).filter((target) => target.kind === kind);
    for (const program of programsFor(kind)) for (const { emit } of targets) emit(program.machine());
  }
}

function errorsOf(work: () => unknown): Diagnostic[] {
  try {
    work();
    return [];
  } catch (error) {
    if (!(error instanceof GpuActorsError)) throw error;
    return [parseCompileError(error.message)];
  }
}
