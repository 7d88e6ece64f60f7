import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { parseCompileError, type Diagnostic } from '../device/native/diagnostics.js';
import { validateKernel } from '../device/native/validate.js';
import { analysePlan, type Analysis } from '../engine/analysis.js';
import { makePlan, type Plan } from '../engine/plan.js';
import { GrainType } from '../grains/grain-type.js';
import type { GrainClass } from '../grains/types.js';
import type { Behaviour } from '../schema/actor.js';
import { checkSiloOptions } from '../silo/options.js';
import { EXIT, print } from './output.js';
import { actorPrograms, kernelPrograms, type DeviceKind, type Program } from './programs/programs.js';
import { TARGETS } from './programs/targets.js';
import { loadModule, type UserModule } from './user-module.js';

const isClean = (diagnostics: readonly Diagnostic[]): boolean =>
  diagnostics.every(({ severity }) => severity !== 'error');

function resultFor(kind: 'actor' | 'grain' | 'kernel', name: string, diagnostics: readonly Diagnostic[]) {
  return { kind, name, ok: isClean(diagnostics), diagnostics };
}
type CheckResult = ReturnType<typeof resultFor>;

/** The command `check`. It throws for an error that belongs to no one actor, grain or kernel. */
export async function check(path: string): Promise<void> {
  const { actors, grains, kernels } = await loadModule(path);
  const results = [...checkActors(actors), ...grains.map(checkGrain)];
  for (const { name, kernel } of kernels) {
    const found = await validateKernel(kernel);
    const later = isClean(found) ? errorsOf(() => emitAll((kind) => kernelPrograms(name, kernel, kind))) : [];
    results.push(resultFor('kernel', name, [...found, ...later]));
  }
  const failed = results.filter(({ ok }) => !ok).length;
  const lines = results.flatMap(({ kind, name, ok, diagnostics }) => [
    `${ok ? 'ok    ' : 'failed'} ${kind} ${name}`,
    ...diagnostics.flatMap(linesOf),
  ]);
  print({ ok: failed === 0, results }, [...lines, '', `${results.length - failed} passed, ${failed} failed.`]);
  if (failed > 0) process.exitCode = EXIT.failed;
}

/** Formats a diagnostic as `file:line:column: …`, which editors and CI services turn into a link. */
function linesOf({ severity, file, line, column, message }: Diagnostic): string[] {
  const place = [file, line, column].filter((part) => part !== undefined).join(':');
  return `  ${place && `${place}: `}${severity}: ${message}`.split('\n');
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

function emitAll(programsFor: (kind: DeviceKind) => Program[]): void {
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
