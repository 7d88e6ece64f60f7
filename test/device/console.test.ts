// What kernels log, beside what the same functions log in Node.
import { array, f32, f64, groupKernel, i64, kernel, text, u32 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { upTo } from '../actors/fixtures.js';
import { deviceFor, rejection } from '../compiler/language/harness.js';
import { catchLines } from '../support/console.js';
import { ALL_DEVICES } from '../support/devices.js';

class Point {
  constructor(x) {
    this.x = x;
  }
}
const SETTINGS = { rate: 0.5, tags: ['a', 'b'], limits: new Map([['day', 10n]]), deep: { a: { b: { c: 1 } } } };

const LOGS = [
  () => console.log(),
  ({ x, big, name }) => console.log('values', x, -0 * x, big, x > 1, name, undefined, null, x > 9 ? 'many' : [x]),
  ({ x, name }) => console.warn(`${name} has ${x}`, `and ${x.toFixed(1)}`),
  ({ x, name }) => console.error('%s: %d%%, %j', name, x, { x }),
  ({ x, name }) => console.info({ x, name, inner: { list: [1, [x, [2]]], empty: {} } }, new Point(x)),
  ({ xs }) => console.debug(xs, { xs }),
  ({ xs }) =>
    console.log(
      [...xs.slice(0, 3)].filter((x) => x > 0),
      xs.slice(0, 0),
    ),
  () => console.log(SETTINGS),
  ({ x }) => [x, 2].forEach(console.log),
];
const ARGS = { x: 2.25, big: -5n, name: 'Zoë', xs: Float32Array.from(upTo(130), (i) => i % 7) };
const logging = kernel({ x: f64, big: i64, name: text(8), xs: array(f32) }, (i, args) => void LOGS[i](args));

const counting = kernel({ failsAt: u32 }, (i, { failsAt }) => {
  console.log('lane', i);
  if (i === failsAt) throw new Error('here');
  if (i % 2) console.log('odd');
});

const phased = groupKernel(
  {},
  (group) => {
    for (let round = 0; round < 2; round++) {
      console.log('group', group.index, 'round', round);
      group.each((lane) => console.log('lane', lane));
    }
  },
  { groupSize: 3 },
);

describe.each(ALL_DEVICES)('on %s', (name) => {
  const device = deviceFor(name);

  test('values are printed as Node prints them', async () => {
    const lines = catchLines();
    for (const log of LOGS) log(ARGS);
    const expected = lines();
    await (await device()).run(logging, LOGS.length, ARGS);
    expect(lines()).toEqual(expected);
  });

  test("lines come in the order of the lanes and of the runs, a failed lane's too", async () => {
    const [lines, opened] = [catchLines(), await device()];
    await Promise.all([rejection(opened.run(counting, 280, { failsAt: 5 })), opened.run(counting, 1, { failsAt: 9 })]);
    const ofLane = (i) => [`log: lane ${i}`, ...(i % 2 && i !== 5 ? ['log: odd'] : [])];
    expect(lines()).toEqual([...upTo(280).flatMap(ofLane), 'log: lane 0']);
  });

  test("a group's lines come by phase and then by lane, and once between phases", async () => {
    const lines = catchLines();
    await (await device()).run(phased, 2, {});
    const ofRound = (group, round) => [`log: group ${group} round ${round}`, ...upTo(3, (lane) => `log: lane ${lane}`)];
    expect(lines()).toEqual(upTo(4).flatMap((i) => ofRound(i >> 1, i & 1)));
  });
});

describe.each(ALL_DEVICES.filter((name) => name !== 'cuda'))('past the rate on %s', (name) => {
  const device = deviceFor(name);

  test('the first lines are printed, and the rest are counted', async () => {
    const lines = catchLines();
    await (await device()).run(counting, 100_000, { failsAt: 1e6 });
    const printed = lines();
    expect(printed.pop()).toBe(
      'warn: gpu-actors: 149000 logged lines were left out. A device prints up to 1000 a second.',
    );
    const expected = upTo(700).flatMap((i) => [`log: lane ${i}`, ...(i % 2 ? ['log: odd'] : [])]);
    expect(printed).toEqual(expected.slice(0, 1000));
  });
});
