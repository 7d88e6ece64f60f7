// Ends a run with the name of every test that did not run, and the reason. vitest.config.js loads it.
import type { Reporter, TestModule, TestRunEndReason, Vitest } from 'vitest/node';

const UNEXPLAINED = 'Its own condition does not hold on this machine.';

export interface Omission {
  /** A file or a pattern, after its project. */
  readonly place: string;
  readonly name?: string;
  readonly reason: string;
  /** Whether it fails a run in which nothing may be skipped. */
  readonly isSkip: boolean;
}

/** Files that the configuration keeps out of a project. */
export interface LeftOutFiles extends Pick<Omission, 'reason' | 'isSkip'> {
  readonly project: string;
  readonly files: readonly string[];
}

export class LeftOutReporter implements Reporter {
  readonly #files: readonly LeftOutFiles[];
  readonly #isStrict: boolean;
  #vitest!: Vitest;

  constructor(files: readonly LeftOutFiles[], isStrict: boolean) {
    this.#files = files;
    this.#isStrict = isStrict;
  }

  onInit(vitest: Vitest): void {
    this.#vitest = vitest;
  }

  onTestRunEnd(modules: readonly TestModule[], _: unknown, ending: TestRunEndReason): void {
    const { config, logger, projects } = this.#vitest;
    // These skip the other tests on request.
    if (config.testNamePattern || ending === 'interrupted') return;
    // A project that lacks its tool has no files, so it counts if it was asked for. Any other counts if it ran.
    const [askedFor, ran] = [projects.map(({ name }) => name), modules.map(({ project }) => project.name)];
    const ofProjects = this.#files
      .filter(({ project, isSkip }) => (isSkip ? askedFor : ran).includes(project))
      .flatMap(({ project, files, ...why }) => files.map((file) => ({ place: `|${project}| ${file}`, ...why })));
    const omissions: Omission[] = [...ofProjects, ...modules.flatMap(omissionsIn)];
    if (omissions.length > 0) logger.log(`Left out of this run:\n${listOf(omissions)}\n`);

    const skips = omissions.filter(({ isSkip }) => isSkip);
    if (!this.#isStrict || skips.length === 0) return;
    logger.error(
      `With CI=true, only tests that need a GPU or ../shared/data may be skipped. These were:\n${listOf(skips)}`,
    );
    process.exitCode = 1;
  }
}

function omissionsIn(module: TestModule): Omission[] {
  const place = `|${module.project.name}| ${module.relativeModuleId}`;
  // A hook that fails skips the tests behind it, and is reported as a failure.
  const skipped = module.state() === 'failed' ? [] : [...module.children.allTests('skipped')];
  return [
    ...Object.entries(module.meta().leftOut ?? {}).map(([name, reason]) => ({ place, name, reason, isSkip: false })),
    ...skipped.map((test) => ({
      place,
      name: test.fullName,
      reason: test.result().note ?? test.meta().reason ?? UNEXPLAINED,
      isSkip: test.result().note !== undefined || !test.meta().maySkipInCi,
    })),
  ];
}

/** By reason, and then by place. */
function listOf(omissions: readonly Omission[]): string {
  const byReason: Record<string, Record<string, string[]>> = {};
  for (const { reason, place, name } of omissions)
    ((byReason[reason] ??= {})[place] ??= []).push(...(name ? [name] : []));
  const linesOf = (places: Record<string, string[]>): string[] =>
    Object.keys(places)
      .sort()
      .flatMap((place) => [`    ${place}`, ...places[place].map((name) => `      ${name}`)]);
  return Object.entries(byReason)
    .flatMap(([reason, places]) => [`\n  ${reason}`, ...linesOf(places)])
    .join('\n');
}
