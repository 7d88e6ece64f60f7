import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { requireReplies } from '../measure.js';
import type { Row } from '../row.js';
import { typedArrayLoop } from '../workload.js';

const VALUE = 21.5;

const inFreshProcesses: Row['subject'] = async ({ device, sizes, programs }) => {
  const args = [join(programs, 'first-reply.mjs'), device, String(sizes.actors), String(VALUE)];
  const expected = typedArrayLoop({ actors: 1, keys: Uint32Array.of(0), values: Float32Array.of(VALUE) })();
  let result: { elapsedMs: number; reply: number };
  return {
    async run() {
      result = JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
      return result.elapsedMs;
    },
    check: () => requireReplies('The silo', [result.reply], expected),
  };
};

export const STARTUP_ROWS: Row[] = [
  { device: 'cpu', measure: 'import to first reply', unit: 'ms', subject: inFreshProcesses, goal: ['at most', 300] },
];
