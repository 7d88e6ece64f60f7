import { openDevice } from 'gpu-actors';
import { createAligner, READ_LENGTH } from './aligner.js';
import { randomBases, sampleRead } from './generate.js';

const BASES = 50_000;
const BATCHES = 3;
const READS = 128;
/** An alignment may leave out a faulty end of its read. */
const SLACK = 4;

await using device = await openDevice();
console.log(`Smith-Waterman against ${BASES.toLocaleString('en-US')} bases on ${device.info.name}\n`);

const reference = randomBases(BASES);
using aligner = await createAligner(device, reference);
for (let batch = 1; batch <= BATCHES; batch++) {
  const samples = Array.from({ length: READS }, () => sampleRead(reference));
  const startMs = performance.now();
  const hits = await aligner.align(samples.map(({ read }) => read));
  const rate = (READS * READ_LENGTH * BASES) / (performance.now() - startMs) / 1e6;
  const placed = hits.filter(({ end }, i) => Math.abs(end - samples[i].end) <= SLACK).length;
  console.log(
    `Batch ${batch}: ${placed} of ${READS} reads found their origin, at ${rate.toFixed(2)} billion cells a second`,
  );
}
