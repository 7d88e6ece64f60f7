import { array, kernel, u32 } from 'gpu-actors';
import { ActorEngine } from '../../src/engine/actor-engine.js';
import type { Plan } from '../../src/engine/plan.js';
import { startWith } from '../../src/silo/start-direct.js';
import type { Start } from './sides.js';

const mark = kernel({ marks: array(u32) }, (i, { marks }) => void (marks[i] = 1));

/**
 * Starts silos of the same options that share the kernels of the first, as a silo's shards do. A round needs empty state
 * and so a new silo, which would otherwise compile each kernel again when it first needs it, in the middle of the round.
 */
export function sharingKernels(): Start {
  let first: Plan | undefined;
  return async (options) => {
    const silo = await startWith(options, {
      // Kernels are cached by the identity of a plan and its parts. The rest of the silo has to see those parts too.
      startEngine(backend, plan, parts) {
        Object.assign(plan, (first ??= plan));
        return ActorEngine.start(backend, first, parts);
      },
    });
    // The CPU device starts its threads at its first launch.
    await silo.device.run(mark, 1024, { marks: new Uint32Array(1024) });
    return silo;
  };
}
