import { parseArgs } from 'node:util';
import { breakSimulatedCluster } from '../../test/cluster/simulation/trial.js';
import { breakCluster } from './cluster/trial.js';
import { killSilos } from './kills.js';

const USAGE = `Usage: npm run chaos -- [options]

  --cluster    Breaks a cluster on real NATS servers, instead of killing a lone silo.
  --simulated  Breaks a simulated cluster, so that any failure replays from its seed.
  --trace      Prints all that happens in a simulated cluster.
  --faults N   How many. The default is 200, or 120 on NATS.
  --seed N     Chooses the calls and the faults. The default is 1.`;

function readOptions() {
  try {
    const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const;
    const { values } = parseArgs({
      options: { seed: text, faults: text, cluster: flag, simulated: flag, trace: flag },
    });
    const { seed = '1', faults = values.cluster ? '120' : '200' } = values;
    if (![seed, faults].every((value) => /^\d{1,9}$/.test(value))) throw new Error('Each N is a whole number.');
    if (values.cluster && values.simulated) throw new Error('Pass one of --cluster and --simulated.');
    if (values.trace && !values.simulated) throw new Error('--trace needs --simulated.');
    return { ...values, seed: Number(seed), faults: Number(faults) };
  } catch (error) {
    console.error(`${(error as Error).message}\n\n${USAGE}`);
    process.exit(2);
  }
}

const { cluster, simulated, trace = false, seed, faults } = readOptions();
const trial = { seed, faults, log: console.error };
console.log(await (simulated ? breakSimulatedCluster(trial, trace) : cluster ? breakCluster(trial) : killSilos(trial)));
