import { dense, f32, text, uuid, type TextType, type UuidType } from 'gpu-actors';
import { startHandWritten } from '../cuda/hand-written.js';
import { denseKeys, hashed32, hashed64, type Keying } from '../keys.js';
import { millionsPerSecond } from '../measure.js';
import type { Baseline, Row, Setting, Trial } from '../row.js';
import { startSensors } from '../sensors.js';
import {
  checkerOf,
  observeAll,
  scramble,
  typedArrayLoop,
  uniformWorkload,
  zipfWorkload,
  type Workload,
} from '../workload.js';
import { inTurn } from './calls.js';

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

/** The workload cut into calls of `rows` rows each. */
function inCalls({ sizes }: Setting, rows: number, total = sizes.smallBulkRows) {
  const workload = uniformWorkload(sizes.actors, total);
  const calls = Array.from({ length: total / rows }, (_, i) => ({
    keys: workload.keys.subarray(i * rows, (i + 1) * rows),
    value: workload.values.subarray(i * rows, (i + 1) * rows),
  }));
  return { workload, calls };
}

/** Each call is awaited, and makes a new reply column, which is read into one for the check. */
async function inSmallCalls(setting: Setting, rows: number, total?: number): Promise<Required<Trial>> {
  const { workload, calls } = inCalls(setting, rows, total);
  const { silo, Sensor } = await startSensors(dense(workload.actors), setting);
  const replies = new Float32Array(workload.keys.length);
  async function callAll(): Promise<void> {
    for (let i = 0; i < calls.length; i++)
      replies.set((await silo.many(Sensor, calls[i].keys).observe({ value: calls[i].value })).values, i * rows);
  }
  return {
    run: () => millionsPerSecond(replies.length, callAll),
    check: checkerOf('The silo', workload, () => replies),
  };
}

const loopInCalls: Baseline = {
  name: 'typed-array loop, 1,024 rows',
  description: 'The typed-array loop, called for each 1,024 rows.',
  async start(setting) {
    const { workload, calls } = inCalls(setting, 1024);
    const [state, replies] = [new Float32Array(4 * workload.actors), new Float32Array(workload.keys.length)];
    const targets = calls.map((_, i) => replies.subarray(i * 1024, (i + 1) * 1024));
    const callAll = (): void => calls.forEach(({ keys, value }, i) => observeAll(state, keys, value, targets[i]));
    return { run: () => millionsPerSecond(replies.length, callAll) };
  },
};

/** Turns a rate in millions of rows a second into the microseconds that a call takes. */
const timePerCall = <T extends Trial>(rows: number, trial: T): T => ({
  ...trial,
  run: async () => rows / (await trial.run()),
});

const singleCall: Baseline = {
  name: 'one awaited call',
  description: "The silo's own single calls, one at a time.",
  start: async (setting) => timePerCall(1, await inTurn(setting)),
};

function textKeysOf({ sizes }: Setting) {
  const workload = uniformWorkload(sizes.actors, sizes.textRows);
  const hex = (n: number): string => scramble(n).toString(16).padStart(8, '0');
  const idOf = (key: number): string =>
    [0, 1, 2, 3]
      .map((part) => hex(4 * key + part))
      .join('')
      .replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  // Parsed, as keys from outside are: each row has a flat string of its own, whose hash V8 has yet to compute.
  const json = JSON.stringify(Array.from(workload.keys, idOf));
  return { workload, parse: () => JSON.parse(json) as string[] };
}

const onStringKeys =
  (type: TextType | UuidType): Row['subject'] =>
  async (setting) => {
    const { workload, parse } = textKeysOf(setting);
    const { silo, Sensor } = await startSensors(type, setting);
    let [keys, replies] = [parse(), new Float32Array(0)];
    const call = async () => (replies = (await silo.many(Sensor, keys).observe({ value: workload.values })).values);
    const check = checkerOf('The silo', workload, () => replies);
    return { run: () => millionsPerSecond(keys.length, call), check: () => ((keys = parse()), check()) };
  };

const mapOfText: Baseline = {
  name: 'Map of text keys',
  description: 'A Map from each key to its place in a typed array of state, and then the typed-array loop.',
  async start(setting) {
    const { workload, parse } = textKeysOf(setting);
    const [places, state] = [new Map<string, number>(), new Float32Array(4 * workload.actors)];
    const [found, replies] = [new Uint32Array(workload.keys.length), new Float32Array(workload.keys.length)];
    let keys = parse();
    function observe(): void {
      for (let row = 0; row < keys.length; row++) {
        let place = places.get(keys[row]);
        if (place === undefined) places.set(keys[row], (place = places.size));
        found[row] = place;
      }
      observeAll(state, found, workload.values, replies);
    }
    const check = checkerOf('The Map', workload, () => replies);
    return { run: () => millionsPerSecond(keys.length, observe), check: () => ((keys = parse()), check()) };
  },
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
  {
    device: 'cpu',
    measure: 'bulk, 36-character text keys',
    unit,
    subject: onStringKeys(text(36)),
    baseline: mapOfText,
    goal: ['at least', 4],
  },
  {
    device: 'cpu',
    measure: 'bulk on uuid keys, given as strings',
    unit,
    subject: onStringKeys(uuid),
    baseline: mapOfText,
    goal: ['at least', 4],
  },
  {
    device: 'cpu',
    measure: 'bulk calls of 1,024 rows',
    unit,
    subject: (setting) => inSmallCalls(setting, 1024),
    baseline: loopInCalls,
    goal: ['at least', 1],
  },
  {
    device: 'cpu',
    measure: 'a bulk call of 16 rows',
    unit: 'µs',
    subject: async (setting) => timePerCall(16, await inSmallCalls(setting, 16)),
    baseline: singleCall,
    goal: ['at most', 10],
  },
];
