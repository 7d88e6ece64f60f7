import { isDeepStrictEqual } from 'node:util';
import { GpuActorsError } from '../base/errors.js';
import { kernel } from '../device/kernel.js';
import { actor } from '../schema/actor.js';
import { array, f64, u32 } from '../schema/types.js';
import { startSilo } from '../start-silo.js';

const [ROWS, ACTORS] = [1000, 10];

const curve = (x: number): number => Math.sqrt(x) / 3 + (x % 7);

const plot = kernel({ ys: array(f64) }, (i, { ys }) => {
  ys[i] = curve(i);
});

const Tally = actor('Tally', {
  key: u32,
  state: { total: f64 },
  messages: { add: { args: { amount: f64 }, returns: f64 }, give: { args: { to: u32 } } },
});

const tallies = Tally.implement({
  add: ({ state }, { amount }) => (state.total += amount),
  give: ({ state, send }, { to }) => send(Tally, to).add({ amount: state.total }),
});

/** Runs a kernel and some actors on a device, compares their answers with Node's, and says what it tried. */
export async function selfTest(device: string): Promise<string> {
  const requireSame = (what: string, actual: unknown, expected: unknown): void => {
    if (isDeepStrictEqual(actual, expected)) return;
    const message = `${what} gave a wrong answer on ${device}. Update its driver, or use another device.`;
    throw new GpuActorsError('DEVICE_ERROR', message);
  };
  await using silo = await startSilo({ actors: [tallies], device });

  const amounts = Float64Array.from({ length: ROWS }, (_, i) => curve(i));
  const ys = new Float64Array(ROWS);
  await silo.device.run(plot, ROWS, { ys });
  requireSame('A kernel', ys, amounts);

  const keys = Uint32Array.from(amounts, (_, row) => row % ACTORS);
  const totals = new Float64Array(ACTORS);
  const running = amounts.map((amount, row) => (totals[keys[row]] += amount));
  requireSame('A bulk call', (await silo.many(Tally, keys).add({ amount: amounts })).values, running);
  requireSame('A single call', await silo.get(Tally, 0).add({ amount: 1 }), totals[0] + 1);

  await silo.get(Tally, 1).give({ to: 2 });
  requireSame('A sent message', await silo.get(Tally, 2).add({ amount: 0 }), totals[2] + totals[1]);
  return "A kernel, a bulk call, a single call and a sent message gave Node's answers.";
}
