import { dense } from 'gpu-actors';
import { millionsPerSecond, requireReplies } from '../measure.js';
import type { Baseline, Row, Setting } from '../row.js';
import { startSensors } from '../sensors.js';

/** A silo of sensors, with one row for each, in order of key as a scan gives them. */
async function startWithRows(setting: Setting) {
  const count = setting.sizes.queries.most;
  const keys = new Uint32Array(count).map((_, i) => i);
  return { ...(await startSensors(dense(count), setting)), keys, values: new Float32Array(keys) };
}

const bulkCall: Baseline = {
  name: 'bulk call, a row for each actor',
  description: "The silo's own bulk call on the same keys, with one argument and a reply.",
  async start(setting) {
    const { silo, Sensor, keys, values } = await startWithRows(setting);
    return { run: () => millionsPerSecond(keys.length, () => silo.many(Sensor, keys).observe({ value: values })) };
  },
};

const loading: Row['subject'] = async (setting) => {
  const { silo, Sensor, keys, values } = await startWithRows(setting);
  const state = { count: keys.slice(), mean: values, variance: values.map((x) => x / 2), peak: values.map((x) => -x) };
  return {
    run: () => millionsPerSecond(keys.length, () => silo.load(Sensor, { keys, state })),
    async check() {
      const { state: loaded } = await silo.scan(Sensor);
      for (const name of ['count', 'mean', 'variance', 'peak'] as const)
        requireReplies('The silo', loaded[name], state[name]);
    },
  };
};

export const LOAD_ROWS: Row[] = [
  {
    device: 'cpu',
    measure: 'load of 10 million actors',
    unit: 'M/s',
    subject: loading,
    baseline: bulkCall,
    goal: ['at least', 0.5],
  },
];
