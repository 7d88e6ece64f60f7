import { Grain, startSilo } from 'gpu-actors';
import nact from 'nact';
import { millionsPerSecond, requireReplies } from '../measure.js';
import type { Row, Setting, Trial } from '../row.js';
import { uniformWorkload } from '../workload.js';
import { IN_FLIGHT } from './calls.js';

const GRAINS = 1000;

class Counter extends Grain<{ total: number }> {
  static readonly id = 'Counter';
  protected override state = { total: 0 };

  async add(amount: number): Promise<number> {
    return (this.state.total += amount);
  }
}

type Add = (key: number, amount: number) => Promise<number>;

function adding(who: string, { sizes }: Setting, inFlight: number, add: Add): Required<Trial> {
  const { keys, values } = uniformWorkload(GRAINS, sizes.grainWaves * IN_FLIGHT);
  const [replies, totals] = [new Float64Array(keys.length), new Float64Array(GRAINS)];
  async function callAll(): Promise<void> {
    for (let first = 0; first < keys.length; first += inFlight) {
      if (inFlight === 1) replies[first] = await add(keys[first], values[first]);
      else {
        const wave = Array.from({ length: inFlight }, (_, i) => add(keys[first + i], values[first + i]));
        (await Promise.all(wave)).forEach((reply, i) => (replies[first + i] = reply));
      }
    }
  }
  const expected = (): number[] => Array.from(keys, (key, row) => (totals[key] += values[row]));
  return { run: () => millionsPerSecond(keys.length, callAll), check: () => requireReplies(who, replies, expected()) };
}

/** nact names each query by 32 random bits. Among millions, two in flight can share a name, and one is never answered. */
function countInsteadOfDrawing({ defer }: Setting): void {
  const { random } = Math;
  let count = 0;
  Math.random = () => (++count + 0.5) / Number.MAX_SAFE_INTEGER;
  defer(() => (Math.random = random));
}

const rowFor = (inFlight: number, measure: string): Row => ({
  device: 'cpu',
  measure,
  unit: 'M/s',
  async subject(setting) {
    const silo = await startSilo({ actors: [Counter], device: 'cpu' });
    setting.defer(() => silo.stop());
    const counters = Array.from({ length: GRAINS }, (_, key) => silo.get(Counter, key));
    return adding('The silo', setting, inFlight, (key, amount) => counters[key].add(amount));
  },
  baseline: {
    name: 'nact',
    description: 'The same counters as nact actors, each call a query.',
    async start(setting) {
      countInsteadOfDrawing(setting);
      const system = nact.start();
      setting.defer(() => nact.stop(system));
      type Message = { amount: number; sender: nact.Ref<number> };
      const add = (total: number, { amount, sender }: Message): number => {
        nact.dispatch(sender, total + amount);
        return total + amount;
      };
      const counters = Array.from({ length: GRAINS }, (_, key) =>
        nact.spawn(system, add, `${key}`, { initialState: 0 }),
      );
      return adding('nact', setting, inFlight, (key, amount) =>
        nact.query(counters[key], (sender: Message['sender']) => ({ amount, sender }), 30_000),
      );
    },
  },
  goal: ['at least', 5],
});

export const GRAIN_ROWS: Row[] = [
  rowFor(1, 'grain calls, one at a time'),
  rowFor(IN_FLIGHT, 'grain calls, 1,024 in flight'),
];
