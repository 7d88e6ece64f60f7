// The order of a run's files. vitest.config.js loads it.
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/**
 * A process is used again only if the next file in line is of its project, so each project that shares processes runs
 * in one piece. Before those come the files that have a process each.
 */
const SHARING_PROJECTS = ['shared', 'remote', 'cluster', 'js'];

/** These start the run whatever their project. Those that mostly wait alternate with those that compute. */
const FIRST = ['cluster/faults', 'package/package', 'device/opencl/executors/engine', 'cluster/example', 'bench/rows'];

/** These take longest, so they start their project's turn, and no core is left idle at its end. */
const LONG =
  /\/(operators|language|[\w-]*histories|queries|sends|cold-actors|actors|grains|connection|isolation)\.test/;

function rankOf({ moduleId, project }: TestSpecification): number {
  const first = FIRST.findIndex((name) => moduleId.endsWith(`/test/${name}.test.ts`));
  if (first >= 0) return first - FIRST.length;
  return 2 * (SHARING_PROJECTS.indexOf(project.name) + 1) + (LONG.test(moduleId) ? 0 : 1);
}

export class Sequencer extends BaseSequencer {
  /** Files of one rank keep vitest's order: by their time in the last run, or else by size. */
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    return (await super.sort(files)).sort((a, b) => rankOf(a) - rankOf(b));
  }
}
