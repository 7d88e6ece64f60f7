// Smith-Waterman local alignment. A lane scores one read against one stretch of the reference.

import { array, groupKernel, i32, struct, u32, u8, type Device } from 'gpu-actors';

export const READ_LENGTH = 32;
export const SCORES = { match: 2, mismatch: -3, gap: -4 };

const LANES = 32;
const STRETCH = 2048;
/** No alignment with a positive score covers more of the reference, so a lane that starts this early misses none. */
const OVERLAP = READ_LENGTH + (READ_LENGTH * SCORES.match) / -SCORES.gap;

const Hit = struct({ score: i32, end: u32 });

const scoreStretch = groupKernel(
  { reference: array(u8), reads: array(array(u8, READ_LENGTH)), hits: array(Hit) },
  (group, { reference, reads, hits }) =>
    group.each((lane) => {
      const index = group.x * LANES + lane;
      if (index >= reads.length) return;
      // The read, and one column of the table of scores. Both fit the lane's registers.
      const [read, column] = [new Int32Array(READ_LENGTH), new Int32Array(READ_LENGTH)];
      for (let i = 0; i < READ_LENGTH; i++) read[i] = reads[index][i];
      let [score, end] = [0, 0];
      const stop = Math.min(reference.length, (group.y + 1) * STRETCH);
      for (let at = Math.max(0, group.y * STRETCH - OVERLAP) >>> 0; at < stop; at++) {
        const base = reference[at];
        let [diagonal, above, highest] = [0, 0, 0];
        for (let i = 0; i < READ_LENGTH; i++) {
          const paired = (diagonal + (read[i] === base ? SCORES.match : SCORES.mismatch)) | 0;
          diagonal = column[i];
          column[i] = above = Math.max(0, paired, (Math.max(diagonal, above) + SCORES.gap) | 0);
          highest = Math.max(highest, above);
        }
        if (highest > score) [score, end] = [highest, at + 1];
      }
      hits[group.y * reads.length + index] = { score, end };
    }),
  { name: 'scoreStretch', groupSize: LANES },
);

/** Uploads the reference, which then stays on the device for every batch of reads. */
export async function createAligner(device: Device, sequence: string) {
  const reference = await device.upload(Buffer.from(sequence, 'latin1'));
  const stretches = Math.ceil(reference.length / STRETCH);
  return {
    /** Each read's best score, and the length of the reference up to the end of the first alignment with it. */
    async align(batch: readonly string[]): Promise<{ score: number; end: number }[]> {
      if (batch.some((read) => read.length > READ_LENGTH)) throw new Error(`A read may have ${READ_LENGTH} bases.`);
      // The padding matches nothing, so it never adds to a score.
      const reads = Buffer.from(batch.map((read) => read.padEnd(READ_LENGTH, '\0')).join(''), 'latin1');
      using hits = await device.allocate(Hit, stretches * batch.length);
      await device.run(scoreStretch, [Math.ceil(batch.length / LANES), stretches], { reference, reads, hits });
      const { score: scores, end: ends } = await hits.read();
      const best = batch.map(() => ({ score: 0, end: 0 }));
      scores.forEach((score, i) => {
        if (score > best[i % batch.length].score) best[i % batch.length] = { score, end: ends[i] };
      });
      return best;
    },
    [Symbol.dispose]: () => reference[Symbol.dispose](),
  };
}
