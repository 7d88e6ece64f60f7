import type { Silo, SiloOptions } from 'gpu-actors';
import type { AnyBackend } from '../../src/device/backend.js';
import { ActorEngine } from '../../src/engine/actor-engine.js';
import { startWith } from '../../src/silo/start-direct.js';
import { denseKeys, hashed64, type Keying } from '../keys.js';
import { requireReplies } from '../measure.js';
import type { Row } from '../row.js';
import { startSensors } from '../sensors.js';
import { typedArrayLoop, uniformWorkload } from '../workload.js';

/** Starts a silo, and gives the backend under it, which knows how much memory is held. */
export async function startShowingBackend(options: SiloOptions): Promise<{ silo: Silo; backend: AnyBackend }> {
  let backend!: AnyBackend;
  const silo = await startWith(options, { startEngine: (...args) => (([backend] = args), ActorEngine.start(...args)) });
  return { silo, backend };
}

/**
 * Creates the actors in calls so small that their working memory hardly counts, and divides all the device memory that
 * the silo holds by the actors so far. The figure is the worst from `sweepFrom` of the actors to all of them.
 */
const bytesPerActor =
  (keying: Keying, sweepFrom: number): Row['subject'] =>
  async (setting) => {
    const { actors, fillRows } = setting.sizes;
    const workload = { ...uniformWorkload(actors, actors), keys: new Uint32Array(actors).map((_, row) => row) };
    const { type, keys } = keying(workload);
    let backend: AnyBackend;
    const { silo, Sensor } = await startSensors(type, setting, async (options) => {
      const started = await startShowingBackend(options);
      ({ backend } = started);
      return started.silo;
    });

    const replies = new Float32Array(actors);
    async function callEach(afterCall?: (called: number) => void): Promise<void> {
      for (let first = 0; first < actors; first += fillRows) {
        const end = Math.min(first + fillRows, actors);
        const sensors = silo.many(Sensor, keys.subarray(first, end));
        replies.set((await sensors.observe({ value: workload.values.subarray(first, end) })).values, first);
        afterCall?.(end);
      }
    }

    return {
      async run() {
        let worst = 0;
        await callEach((live) => {
          if (live >= sweepFrom * actors) worst = Math.max(worst, backend.allocatedBytes / live);
        });
        // Only a second message shows that an actor's state was kept.
        await callEach();
        return worst;
      },
      check() {
        const observeAll = typedArrayLoop(workload);
        observeAll();
        requireReplies('The silo', replies, observeAll());
      },
    };
  };

export const MEMORY_ROWS = (['cuda', 'cpu'] as const).flatMap((device): Row[] => [
  {
    device,
    measure: 'memory per actor, dense keys',
    unit: 'bytes',
    subject: bytesPerActor(denseKeys, 1),
    goal: ['at most', 24],
    exact: true,
  },
  {
    device,
    measure: 'memory per actor, 64-bit keys, worst',
    unit: 'bytes',
    // A key table grows in steps, and is emptiest just after one. This sweep spans several.
    subject: bytesPerActor(hashed64, 1 / 4),
    goal: ['at most', 64],
    exact: true,
  },
]);
