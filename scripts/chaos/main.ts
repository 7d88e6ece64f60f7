import { parseArgs } from 'node:util';
import { breakCluster } from './cluster/trial.js';
import { killSilos } from './kills.js';

const USAGE = `Usage: npm run chaos -- [options]

  --cluster   Breaks a cluster in many ways, instead of killing a lone silo.
  --faults N  How many. The default is 200, or 120 for a cluster.
  --seed N    Chooses the transfers and the faults. The default is 1.`;

function readOptions(): { seed: number; faults: number; cluster: boolean } {
  try {
    const text = { type: 'string' } as const;
    const { values } = parseArgs({ options: { seed: text, faults: text, cluster: { type: 'boolean' } } });
    const { seed = '1', cluster = false, faults = cluster ? '120' : '200' } = values;
    if (![seed, faults].every((value) => /^\d{1,9}$/.test(value))) throw new Error('Each option is a whole number.');
    return { seed: Number(seed), faults: Number(faults), cluster };
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${USAGE}`);
    process.exit(2);
  }
}

const { cluster, ...trial } = readOptions();
console.log(await (cluster ? breakCluster : killSilos)({ ...trial, log: console.error }));
