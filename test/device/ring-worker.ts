import { workerData } from 'node:worker_threads';
// Not from 'gpu-actors', all of which this thread would have to load.
import { openRingBuffer } from '../../src/device/ring-buffer/open.js';
import { struct, u32 } from '../../src/schema/types.js';

const { shared, writer, count } = workerData;
const ring = openRingBuffer(struct({ writer: u32, n: u32 }), shared);
for (let n = 0; n < count;) {
  const length = Math.min(1 + (n % 7), count - n);
  const batch = { writer: new Uint32Array(length).fill(writer), n: Uint32Array.from({ length }, (_, i) => n + i) };
  const written = length === 1 ? Number(ring.tryWrite({ writer, n })) : ring.tryWriteBatch(batch);
  if (written === 0) await new Promise(setImmediate);
  n += written;
}
