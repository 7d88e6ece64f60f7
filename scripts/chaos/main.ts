import { parseArgs } from 'node:util';
import { killSilos } from './kills.js';

const USAGE = `Usage: npm run chaos -- [options]

  --faults N  How many times to kill the silo. The default is 200.
  --seed N    Chooses the transfers and the faults. The default is 1.`;

function readOptions(): { seed: number; faults: number } {
  try {
    const text = { type: 'string' } as const;
    const { seed = '1', faults = '200' } = parseArgs({ options: { seed: text, faults: text } }).values;
    if (![seed, faults].every((value) => /^\d{1,9}$/.test(value))) throw new Error('Each option is a whole number.');
    return { seed: Number(seed), faults: Number(faults) };
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${USAGE}`);
    process.exit(2);
  }
}

console.log(await killSilos({ ...readOptions(), log: console.error }));
