import { GpuActorsError, startSilo } from 'gpu-actors';
import { denseKeys, hashed64, type Keying } from '../keys.js';
import { requireReplies } from '../measure.js';
import type { Row, Sizes } from '../row.js';
import { startSensors } from '../sensors.js';
import { typedArrayLoop, uniformWorkload } from '../workload.js';

/**
 * Creates actors until there are enough or the device is full, with no host memory for them to move to. The figure counts
 * those whose reply to a second message shows that their state was kept.
 */
const liveActors =
  (keying: Keying, kind: keyof Sizes['liveActors']): Row['subject'] =>
  async (setting) => {
    const actors = setting.sizes.liveActors[kind];
    const rows = setting.sizes.bulkRows[setting.device];
    const { values } = uniformWorkload(rows, rows);
    const numbers = new Uint32Array(rows).map((_, row) => row);
    const keys = new Uint32Array(rows);
    function keyed(first: number, count: number) {
      // Not `map`, which would take longer than all the calls.
      for (let row = 0; row < count; row++) keys[row] = first + row;
      return keying({ actors, values, keys: keys.subarray(0, count) });
    }
    const { silo, Sensor } = await startSensors(keyed(0, 0).type, setting, (options) =>
      startSilo({ ...options, limits: { hostBytes: 0 } }),
    );

    // Each call gives the same values to other actors, so each expects the same replies.
    const observeAll = typedArrayLoop({ actors: rows, keys: numbers, values });
    async function messageEach(count: number): Promise<number> {
      const expected = observeAll();
      for (let first = 0; first < count; first += rows) {
        const length = Math.min(rows, count - first);
        try {
          const replies = await silo
            .many(Sensor, keyed(first, length).keys)
            .observe({ value: values.subarray(0, length) });
          requireReplies('The silo', replies.values, expected.subarray(0, length));
        } catch (error) {
          if (isOutOfMemory(error)) return first;
          throw error;
        }
      }
      return count;
    }

    let live: number;
    return {
      async run() {
        live = await messageEach(await messageEach(actors));
        return live / 1e6;
      },
      check: async () =>
        requireReplies('The silo', [await silo.count(Sensor, ({ state }) => state.count === 2)], [live]),
    };
  };

/** A call that runs out of memory after some of its rows gives that as its cause. */
const isOutOfMemory = (error: unknown): boolean =>
  error instanceof GpuActorsError && (error.code === 'OUT_OF_MEMORY' || isOutOfMemory(error.cause));

const live = { device: 'cuda', unit: 'million', exact: true } as const;

export const LIVE_ROWS: Row[] = [
  { ...live, measure: 'live actors, dense keys', subject: liveActors(denseKeys, 'dense'), goal: ['at least', 1000] },
  { ...live, measure: 'live actors, 64-bit keys', subject: liveActors(hashed64, 'hashed'), goal: ['at least', 250] },
];
