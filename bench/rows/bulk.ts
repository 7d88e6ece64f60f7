import { f32 } from 'gpu-actors';
import { startHandWritten } from '../cuda/hand-written.js';
import { denseKeys, hashed32, hashed64, type Keying } from '../keys.js';
import { millionsPerSecond } from '../measure.js';
import type { Baseline, Row, Setting } from '../row.js';
import { startSensors } from '../sensors.js';
import { checkerOf, typedArrayLoop, uniformWorkload, zipfWorkload, type Workload } from '../workload.js';

const unit = 'M/s';

const workloadOf = ({ sizes, device }: Setting): Workload => uniformWorkload(sizes.actors, sizes.bulkRows[device]);
const zipfOf = ({ sizes }: Setting): Workload => zipfWorkload(sizes.actors, sizes.zipfRows);

const loop: Baseline = {
  name: 'typed-array loop',
  description: 'One JavaScript loop over typed arrays, always on dense keys, that reuses its reply column.',
  async start(setting) {
    const workload = workloadOf(setting);
    const observeAll = typedArrayLoop(workload);
    return { run: () => millionsPerSecond(workload.keys.length, observeAll) };
  },
};

const handWritten: Baseline = {
  name: 'hand-written CUDA',
  description: "Always on dense keys: copies from pinned buffers, CUB's radix sort, a kernel and a copy back, in turn.",
  start: (setting) => startHandWritten(workloadOf(setting), 'lane', setting),
};

const handWrittenByWarp: Baseline = {
  name: 'hand-written CUDA, by warp',
  description: "As hand-written CUDA, but a warp takes each actor's run of messages, and loads 32 arguments at once.",
  start: (setting) => startHandWritten(zipfOf(setting), 'warp', setting),
};

/** Ordinary arrays go in, and each call makes a new reply column. Key tables grow during the warm-up. */
const onPlainArrays =
  (keying: Keying): Row['subject'] =>
  async (setting) => {
    const workload = workloadOf(setting);
    const { type, keys } = keying(workload);
    const { silo, Sensor } = await startSensors(type, setting);
    let replies: Float32Array;
    const call = async () => (replies = (await silo.many(Sensor, keys).observe({ value: workload.values })).values);
    return { run: () => millionsPerSecond(keys.length, call), check: checkerOf('The silo', workload, () => replies) };
  };

const onSiloColumns =
  (keying: Keying, makeWorkload = workloadOf): Row['subject'] =>
  async (setting) => {
    const workload = makeWorkload(setting);
    const { type, keys } = keying(workload);
    const { silo, Sensor } = await startSensors(type, setting);
    const keyColumn = silo.column(type, keys.length);
    const value = silo.column(f32, keys.length);
    const into = silo.column(f32, keys.length);
    keyColumn.set(keys as never);
    value.set(workload.values);
    const call = () => silo.many(Sensor, keyColumn).observe({ value }, { into });
    return { run: () => millionsPerSecond(keys.length, call), check: checkerOf('The silo', workload, () => into) };
  };

export const BULK_ROWS: Row[] = [
  {
    device: 'cuda',
    measure: 'bulk, dense keys, silo.column',
    unit,
    subject: onSiloColumns(denseKeys),
    baseline: handWritten,
    goal: ['at least', 1.5],
  },
  {
    device: 'cuda',
    measure: 'bulk, random 64-bit keys, silo.column',
    unit,
    subject: onSiloColumns(hashed64),
    baseline: handWritten,
    goal: ['at least', 1],
  },
  {
    device: 'cuda',
    measure: 'bulk, Zipf keys, silo.column',
    unit,
    subject: onSiloColumns(denseKeys, zipfOf),
    baseline: handWrittenByWarp,
    goal: ['at least', 2],
  },
  {
    device: 'cuda',
    measure: 'bulk, dense keys, plain arrays',
    unit,
    subject: onPlainArrays(denseKeys),
    baseline: loop,
    goal: ['at least', 10],
  },
  {
    device: 'cpu',
    measure: 'bulk, dense keys, plain arrays',
    unit,
    subject: onPlainArrays(denseKeys),
    baseline: loop,
    goal: ['at least', 4],
  },
  {
    device: 'cpu',
    measure: 'bulk, random 32-bit keys, plain arrays',
    unit,
    subject: onPlainArrays(hashed32),
    baseline: loop,
    goal: ['at least', 2.5],
  },
];
