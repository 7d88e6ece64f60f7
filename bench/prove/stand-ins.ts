// What can run in a GPU's place, to try the kit on a machine that has none.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { variablesFor } from '../../scripts/executors.js';
import { refuse } from '../../scripts/options.js';
import { TOOLS } from '../../scripts/tools.js';
import { describeHost } from '../machine.js';
import type { StandIn } from './options.js';
import type { Hardware } from './plan.js';

const TITLES: Record<StandIn, string> = {
  simulator: 'the simulated CUDA driver',
  intel: "Intel's CPU runtime for OpenCL",
  oclgrind: 'Oclgrind',
};

/**
 * The main job's undo logs take more than the 128 MiB that Oclgrind offers by default. Its search for races keeps a record
 * for each byte of that, which would take gigabytes, so that is left to `npm test`. It still checks accesses and calls.
 */
const FOR_OCLGRIND = { OCLGRIND_GLOBAL_MEM_SIZE: String(2 ** 29), OCLGRIND_DATA_RACES: '0' };

/** Puts a stand-in in the GPU's place, by changing this process's environment and the files of `kit`, which is a temporary copy. */
export async function useStandIn(standIn: StandIn, kit: string, findGpu: () => Promise<Hardware>): Promise<Hardware> {
  const machine = { ...describeHost(), gpu: { missing: 'A stand-in ran in its place.' }, standIn: TITLES[standIn] };
  if (standIn === 'simulator') {
    useSimulator(kit);
    // It is searched for as a GPU would be, so that the search is tried too.
    return { ...(await findGpu()), machine, lacks: { opencl: 'This stand-in has no OpenCL.' }, openClVariables: {} };
  }
  const { name, remedy, variable } = TOOLS[standIn];
  const variables =
    variablesFor(standIn) ?? refuse(`${name} was not found. ${remedy}, or set ${variable} to its path.`);
  const openClVariables = {
    ...variables,
    ...(standIn === 'oclgrind' && FOR_OCLGRIND),
    GPU_ACTORS_TEST_EXECUTOR: standIn,
    // The tests are then a GPU's, without those that need PoCL.
    GPU_ACTORS_TEST_OPENCL_GPU: '1',
  };
  return { machine, device: 'opencl', lacks: { cuda: 'This stand-in has no CUDA.' }, openClVariables };
}

/**
 * Replaces the binding of NVIDIA's library, in the build and in the sources that the tests import. The tests then run as
 * on a GPU, and cannot reach into the driver, so one that depends on the simulator fails here as it would there.
 */
function useSimulator(kit: string): void {
  for (const file of ['dist/device/cuda/library.js', 'src/device/cuda/library.ts'])
    writeFileSync(join(kit, file), "export * from '../../../programs/simulator.mjs';\n");

  const programs = join(kit, 'stand-ins');
  mkdirSync(programs);
  symlinkSync(join(kit, 'test/bench/prove/stand-in-sanitizer.js'), join(programs, 'compute-sanitizer'));
  Object.assign(process.env, {
    PATH: [programs, process.env.PATH].join(delimiter),
    GPU_ACTORS_TEST_INTERPRETED: '1',
    NVCC: join(kit, 'test/bench/stand-in-nvcc.js'),
    PYTHONPATH: join(kit, 'test/bench/stand-in-python'),
  });
}
