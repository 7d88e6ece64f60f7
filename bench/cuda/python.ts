import { join } from 'node:path';
import { Unavailable, type Setting, type Trial } from '../row.js';
import { countCheckerOf, type Workload } from '../workload.js';
import { startPeer } from './peer.js';

/** Runs counters.py, which times each call itself. The figure is the median, in microseconds. */
export async function startPython(library: 'torch' | 'cupy', workload: Workload, setting: Setting): Promise<Trial> {
  const args = (...files: string[]) => [join(setting.programs, 'counters.py'), library, workload.actors, ...files];
  const starting = startPeer(process.env.PYTHON || 'python3', { input: [workload.keys], args }, setting);
  const { seconds, output } = await starting.catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    throw new Unavailable('The baseline needs Python. Put python3 on PATH, or set PYTHON to its path.');
  });
  return { run: async () => 1e6 * (await seconds()), check: countCheckerOf(workload, () => new Uint32Array(output())) };
}
