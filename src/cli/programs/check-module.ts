import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { parseCompileError, type Diagnostic } from '../../device/native/diagnostics.js';
import { validateKernel } from '../../device/native/validate.js';
import { analysePlan, type Analysis } from '../../engine/analysis.js';
import { makePlan, type Plan } from '../../engine/plan.js';
import { GrainType } from '../../grains/grain-type.js';
import type { GrainClass } from '../../grains/types.js';
import type { Behaviour } from '../../schema/actor.js';
import { checkSiloOptions } from '../../silo/options.js';
import type { UserModule } from '../user-module.js';
import { actorPrograms, kernelPrograms, type Program } from './programs.js';
import { TARGETS, type Target } from './targets.js';

export interface CheckResult {
  readonly kind: 'actor' | 'grain' | 'kernel';
  readonly name: string;
  readonly ok: boolean;
  readonly diagnostics: readonly Diagnostic[];
}

const isClean = (diagnostics: readonly Diagnostic[]): boolean =>
  diagnostics.every(({ severity }) => severity !== 'error');

const resultFor = (kind: CheckResult['kind'], name: string, diagnostics: readonly Diagnostic[]): CheckResult => ({
  kind,
  name,
  ok: isClean(diagnostics),
  diagnostics,
});

/** Compiles all of a module for every target. It throws for an error that belongs to no one actor, grain or kernel. */
export async function checkModule({ actors, grains, kernels }: UserModule): Promise<CheckResult[]> {
  const results = [...checkActors(actors), ...grains.map(checkGrain)];
  for (const each of kernels) {
    const found = await validateKernel(each.kernel);
    const later = isClean(found) ? errorsOf(() => emitAll((kind) => kernelPrograms(each, kind))) : [];
    results.push(resultFor('kernel', each.name, [...found, ...later]));
  }
  return results;
}

function checkActors(actors: UserModule['actors']): CheckResult[] {
  if (actors.length === 0) return [];
  const { behaviours, seed, limits } = checkSiloOptions({ actors });
  // They are planned as if old state were stored, so that `upgrade` is compiled too. One that reads `old` is not, since
  // only the storage knows the old fields.
  const storedVersions = behaviours.map(({ actor, upgrade }) => ({
    hasDrawn: false,
    outdated: /\bold\b/.test(String(upgrade)) ? undefined : { state: actor.state },
  }));
  const planOf = (all: readonly Behaviour[]): Plan => makePlan(all, seed, limits, () => true, storedVersions);

  const plan = planOf(behaviours);
  let analysis: Analysis | undefined;
  errorsOf(() => (analysis = analysePlan(plan)));
  if (analysis) emitAll((kind) => actorPrograms(analysis!, kind));
  // Compiling stops at the first error, so each type is tried again with the others' code left out.
  const alone = (kept: Behaviour): Plan => planOf(behaviours.map((each) => (each === kept ? each : withStubs(each))));
  return behaviours.map((each) =>
    resultFor('actor', each.actor.name, analysis ? [] : errorsOf(() => analysePlan(alone(each)))),
  );
}

/** Stands in for any handler. It only throws, so it compiles whatever its message returns. */
function stub(): never {
  throw new Error('left out');
}

const withStubs = (behaviour: Behaviour): Behaviour => ({
  ...behaviour,
  handlers: behaviour.handlers.map(() => stub),
  init: undefined,
  upgrade: undefined,
});

function checkGrain(type: GrainClass, position: number, all: readonly GrainClass[]): CheckResult {
  const errors = errorsOf(() => {
    const { id } = new GrainType(type, 0);
    if (all.findIndex((each) => each.id === id) < position)
      throw invalidArgument(`Another grain class has the id ${id}. Give each an id of its own.`);
  });
  return resultFor('grain', type.id || type.name, errors);
}

function emitAll(programsFor: (kind: Target['kind']) => Program[]): void {
  for (const kind of ['cpu', 'gpu'] as const) {
    const targets = Object.values(TARGETS).filter((target) => target.kind === kind);
    for (const program of programsFor(kind)) {
      const machine = program.machine();
      for (const { emit } of targets) emit(machine);
    }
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
