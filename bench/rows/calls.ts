import { dense, startSilo } from 'gpu-actors';
import { startBareRing, startLaunches, type Counters } from '../cuda/counters.js';
import { startPython } from '../cuda/python.js';
import { medianMicroseconds, millionsPerSecond, quantileMicroseconds } from '../measure.js';
import { batcher } from '../plain/batcher.js';
import type { Baseline, Row, Setting, Trial } from '../row.js';
import { startSensors } from '../sensors.js';
import { checkerOf, countCheckerOf, observerOf, uniformWorkload, type Workload } from '../workload.js';

export const IN_FLIGHT = 1024;

const loneCallsOf = ({ sizes }: Setting) => uniformWorkload(sizes.actors, sizes.loneCalls);

const oneAtATime =
  (share: number): Row['subject'] =>
  async (setting) => {
    const workload = loneCallsOf(setting);
    const { actors, keys, values } = workload;
    const { silo, Sensor } = await startSensors(dense(actors), setting);
    const replies = new Float64Array(keys.length);
    return {
      run: () =>
        quantileMicroseconds(share, replies, (row) => silo.get(Sensor, keys[row]).observe({ value: values[row] })),
      check: checkerOf('The silo', workload, () => replies),
    };
  };

/** The same keys as the silo gets, but each message only adds one to a counter. */
function counting(start: (setting: Setting) => Promise<Counters>): Baseline['start'] {
  return async (setting) => {
    const workload = loneCallsOf(setting);
    const { keys } = workload;
    const counters = await start(setting);
    const replies = new Float64Array(keys.length);
    return {
      async run() {
        counters.begin(keys.length);
        const figure = await medianMicroseconds(replies, (row) => counters.bump(keys[row]));
        counters.finish();
        return figure;
      },
      check: countCheckerOf(workload, () => replies),
    };
  };
}

const bareRing: Baseline = {
  name: 'bare tagged ring',
  description: 'One resident lane polls a tagged word in pinned memory and adds to a counter. Each call is awaited.',
  start: counting(startBareRing),
};

const launchThenPoll: Baseline = {
  name: 'launch, then poll',
  description: 'Each call launches one lane that adds to a counter, and polls for its reply in pinned memory.',
  start: counting(startLaunches),
};

const pyTorch: Baseline = {
  name: 'PyTorch',
  description:
    "Python adds to a counter on the GPU with add_, and reads it with item. The counter's view is made beforehand.",
  start: (setting) => startPython('torch', loneCallsOf(setting), setting),
};

const cuPy: Baseline = {
  name: 'CuPy',
  description:
    "Python adds to a counter with a RawKernel, and reads it with get. The counter's view is made beforehand.",
  start: (setting) => startPython('cupy', loneCallsOf(setting), setting),
};

type Observe = (key: number, value: number) => Promise<number>;

/** Starts what answers the calls of a row or its baseline. */
type Answerer = (actors: number, setting: Setting) => Promise<Observe>;

const siloOf =
  (start = startSilo): Answerer =>
  async (actors, setting) => {
    const { silo, Sensor } = await startSensors(dense(actors), setting, start);
    return (key, value) => silo.get(Sensor, key).observe({ value });
  };

const byHand: Answerer = async (actors) => batcher(observerOf(actors));

// A row and its baseline each have a loop of their own, since V8 would inline neither's call in one that they shared.

export async function inWaves(
  setting: Setting,
  waves = setting.sizes.waves,
  start = startSilo,
): Promise<Required<Trial>> {
  const workload = uniformWorkload(setting.sizes.actors, waves * IN_FLIGHT);
  const { actors, keys, values } = workload;
  const observe = await siloOf(start)(actors, setting);
  return waveTrial('The silo', workload, (first) =>
    Array.from({ length: IN_FLIGHT }, (_, i) => observe(keys[first + i], values[first + i])),
  );
}

async function wavesByHand(setting: Setting): Promise<Trial> {
  const workload = uniformWorkload(setting.sizes.actors, setting.sizes.waves * IN_FLIGHT);
  const { actors, keys, values } = workload;
  const observe = await byHand(actors, setting);
  return waveTrial('The batcher', workload, (first) =>
    Array.from({ length: IN_FLIGHT }, (_, i) => observe(keys[first + i], values[first + i])),
  );
}

function waveTrial(who: string, workload: Workload, waveFrom: (first: number) => Promise<number>[]): Required<Trial> {
  const replies = new Float64Array(workload.keys.length);
  async function callAll(): Promise<void> {
    for (let first = 0; first < replies.length; first += IN_FLIGHT) {
      const answers = await Promise.all(waveFrom(first));
      // Not `set`, whose slow path for such an array would be a sixth of what is measured.
      for (let i = 0; i < IN_FLIGHT; i++) replies[first + i] = answers[i];
    }
  }
  return { run: () => millionsPerSecond(replies.length, callAll), check: checkerOf(who, workload, () => replies) };
}

export async function inTurn(setting: Setting): Promise<Required<Trial>> {
  const workload = uniformWorkload(setting.sizes.actors, setting.sizes.awaitedCalls);
  const [{ actors, keys, values }, replies] = [workload, new Float64Array(workload.keys.length)];
  const observe = await siloOf()(actors, setting);
  async function callAll(): Promise<void> {
    for (let row = 0; row < keys.length; row++) replies[row] = await observe(keys[row], values[row]);
  }
  return { run: () => millionsPerSecond(keys.length, callAll), check: checkerOf('The silo', workload, () => replies) };
}

async function inTurnByHand(setting: Setting): Promise<Trial> {
  const workload = uniformWorkload(setting.sizes.actors, setting.sizes.awaitedCalls);
  const [{ actors, keys, values }, replies] = [workload, new Float64Array(workload.keys.length)];
  const observe = await byHand(actors, setting);
  async function callAll(): Promise<void> {
    for (let row = 0; row < keys.length; row++) replies[row] = await observe(keys[row], values[row]);
  }
  return {
    run: () => millionsPerSecond(keys.length, callAll),
    check: checkerOf('The batcher', workload, () => replies),
  };
}

const handBatcher = (start: Baseline['start']): Baseline => ({
  name: 'batcher by hand',
  description:
    'Gives a promise for each call, and answers all at the next microtask with plain JavaScript on typed arrays.',
  start,
});

const latency = { device: 'cuda', measure: 'one awaited call, p50', unit: 'µs', subject: oneAtATime(0.5) } as const;

export const CALL_ROWS: Row[] = [
  { ...latency, baseline: bareRing, goal: ['at most', 1.2] },
  {
    ...latency,
    measure: 'one awaited call, p99',
    subject: oneAtATime(0.99),
    baseline: {
      ...bareRing,
      name: 'bare tagged ring, p50',
      description: "The bare tagged ring's median, not its p99.",
    },
    goal: ['at most', 2],
  },
  { ...latency, baseline: pyTorch, goal: ['at most', 1 / 6] },
  { ...latency, baseline: cuPy, goal: ['at most', 1 / 6] },
  { ...latency, baseline: launchThenPoll, goal: ['under', 1 / 2.5] },
  ...(['cuda', 'cpu'] as const).map((device): Row => ({
    device,
    measure: 'awaited calls, 1,024 in flight',
    unit: 'M/s',
    subject: inWaves,
    baseline: handBatcher(wavesByHand),
    goal: ['at least', 1],
  })),
  {
    device: 'cpu',
    measure: 'awaited calls, one at a time',
    unit: 'M/s',
    subject: inTurn,
    baseline: handBatcher(inTurnByHand),
    goal: ['at least', 0.7],
  },
];
