import { setTimeout as sleep } from 'node:timers/promises';
import { startSilo } from 'gpu-actors';
import { kernelGrains, StreamGrain } from 'gpu-actors/grains';
import { millionsPerSecond, requireReplies } from '../measure.js';
import type { Row, Setting } from '../row.js';
import { catalog, resultOf, valueAt } from './parts.js';

const MAX_LATENCY_MS = 20;
const BATCH_ITEMS = 1000;
/** The paced producer makes a batch in this time, which is half a million items a second. */
const BATCH_MS = 2;

interface Pace {
  /** Hooks that pace the two ends. Each is awaited with the number of items that its end has handled. */
  producer?(count: number): unknown;
  consumer?(count: number): unknown;
}

/** Each round carries its items through a grain that starts afresh. */
async function relay(setting: Setting) {
  const silo = await startSilo({ actors: kernelGrains({ catalog }), device: 'cpu' });
  setting.defer(() => silo.stop());
  const grain = silo.get(StreamGrain, 'bench');
  const results = new Float32Array(setting.sizes.partRows);

  async function produce({ producer }: Pace): Promise<void> {
    for (let first = 0; first < results.length; first += BATCH_ITEMS) {
      const length = Math.min(BATCH_ITEMS, results.length - first);
      await producer?.(first);
      await silo.stream('in').publishAll(Array.from({ length }, (_, i) => ({ x: valueAt(first + i) })));
    }
  }
  async function consume({ consumer }: Pace): Promise<void> {
    let count = 0;
    for await (const batch of silo.stream<{ y: number }>('out').batches()) {
      for (const { y } of batch) results[count++] = y;
      if (count === results.length) return;
      await consumer?.(count);
    }
  }
  return {
    count: results.length,
    async carry(pace: Pace = {}) {
      await grain.start({ kernel: 'byRow', input: 'in', output: 'out', maxLatencyMs: MAX_LATENCY_MS });
      await Promise.all([consume(pace), produce(pace)]);
      return grain.stop();
    },
    check: () =>
      requireReplies(
        'The kernel',
        results,
        results.map((_, row) => resultOf(valueAt(row))),
      ),
  };
}

/** Waits until `count` items are due, at a batch every `batchMs`. */
function paced(batchMs: number): (count: number) => unknown {
  const startMs = performance.now();
  return (count) => {
    const aheadMs = startMs + (count / BATCH_ITEMS) * batchMs - performance.now();
    return aheadMs > 0 && sleep(aheadMs);
  };
}

export const STREAM_GRAIN_ROWS: Row[] = [
  {
    device: 'cpu',
    measure: 'stream grain, items',
    unit: 'M/s',
    async subject(setting) {
      const { count, carry, check } = await relay(setting);
      return { run: () => millionsPerSecond(count, carry), check };
    },
    goal: ['at least', 1],
  },
  {
    device: 'cpu',
    measure: `stream grain, p99 at 0.5 M/s with a setting of ${MAX_LATENCY_MS} ms`,
    unit: 'ms',
    async subject(setting) {
      const { carry, check } = await relay(setting);
      return { run: async () => (await carry({ producer: paced(BATCH_MS) })).latencyMs.p99, check };
    },
    goal: ['at most', MAX_LATENCY_MS],
  },
  {
    device: 'cpu',
    measure: 'stream grain, heap at the end over heap a quarter in, consumer 10× slower',
    unit: '×',
    exact: true,
    async subject(setting) {
      const { count, carry, check } = await relay(setting);
      async function run(): Promise<number> {
        const [fast, slow] = [paced(BATCH_MS), paced(10 * BATCH_MS)];
        const heapBytes: number[] = [];
        function producer(done: number): unknown {
          if (done >= count / 4 && heapBytes.length === 0) heapBytes.push(liveBytes());
          if (done + BATCH_ITEMS >= count) heapBytes.push(liveBytes());
          return fast(done);
        }
        await carry({ producer, consumer: slow });
        return heapBytes.at(-1)! / heapBytes[0];
      }
      return { run, check };
    },
    goal: ['at most', 1.1],
  },
];

function liveBytes(): number {
  globalThis.gc?.();
  return process.memoryUsage().heapUsed;
}
