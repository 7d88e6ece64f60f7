import { actor, array, groupKernel, startSilo, u32 } from 'gpu-actors';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { codeOf, endless, eventually, serve, serveOnce, written } from './support.js';

const ACTORS = 100_000;
const keys = new Uint32Array(ACTORS).map((_, i) => i);

function churn(seed, steps) {
  let x = seed | 0;
  for (let i = 0; i < steps; i++) x = (Math.imul(x, x) + i) | 0;
  return x >>> 0;
}

const Cell = actor('Cell', {
  key: u32,
  state: { n: u32 },
  messages: { work: { args: { steps: u32 } } },
});
const handlers = { work: ({ key, state }, { steps }) => void (state.n = churn(key, steps)) };
const cells = Cell.implement(handlers);
const SLOW = { steps: 5_000_000 };
const slow = ({ key }) => churn(key, 5_000_000);

async function post({ url, tokens }, request) {
  const headers = { authorization: `Bearer ${tokens.one}` };
  return (await fetch(`${url}/v1/run`, { method: 'POST', headers, body: JSON.stringify(request) })).json();
}

describe('a call that overruns fails alone:', () => {
  let served, silo, xs;

  beforeAll(async () => {
    served = await serve({ one: {} });
    silo = await startSilo({ actors: [cells], device: served.url, token: served.tokens.one });
    await silo.many(Cell, keys).work({ steps: 0 });
    xs = await silo.device.upload(Uint32Array.of(5, 0));
  });
  afterAll(() => silo.stop({ timeoutMs: 1000 }).finally(served.stop));

  /** The quota has reached the tenant's process once that answers a plain request, which takes the same way. */
  async function limitTo(runTimeMs) {
    served.change({ one: { quota: { runTimeMs } } });
    await post(served, {});
  }

  afterEach(async () => {
    await limitTo(Infinity);
    expect([await silo.count(Cell), (await xs.read())[0], served.service.usage().one.restarts]).toEqual([ACTORS, 5, 0]);
  });

  const endlessGroup = groupKernel(
    { xs: array(u32) },
    (group, { xs }) => {
      while (xs[0] !== 7) group.each((lane) => (xs[1] = lane));
    },
    { groupSize: 1 },
  );
  const singles = () => Promise.all(Array.from({ length: 5000 }, (_, key) => silo.get(Cell, key).work(SLOW)));

  test.each([
    ['a kernel', 'TIMEOUT', () => silo.device.run(endless, 1, { xs })],
    ['a kernel with a longer limit', 'TIMEOUT', () => silo.device.time(endless, 1, { xs }, { timeoutMs: 3_600_000 })],
    ['a group kernel', 'TIMEOUT', () => silo.device.run(endlessGroup, 1, { xs })],
    ['a reduction', 'TIMEOUT', () => silo.max(Cell, slow)],
    ['a count', 'TIMEOUT', () => silo.count(Cell, (cell) => slow(cell) > 0)],
    ['a selection', 'TIMEOUT', () => silo.top(Cell, 3, slow)],
    ['single calls', 'OUTCOME_UNKNOWN', singles],
    ['a bulk call', 'OUTCOME_UNKNOWN', () => silo.many(Cell, keys).work(SLOW)],
    ['a call to all', 'OUTCOME_UNKNOWN', () => silo.all(Cell).work(SLOW)],
  ])('%s, with %s', async (_, code, call) => {
    await limitTo(50);
    await expect(call()).rejects.toMatchObject({ code, message: expect.stringMatching(/of 50\b/) });
  });

  test.each([
    ['a single call', () => silo.get(Cell, 1).work({ steps: 1 })],
    ['a bulk call', () => silo.many(Cell, keys.subarray(0, 1)).work({ steps: 1 })],
  ])('one turn with a very large budget, in %s', async (_, call) => {
    function work({ state }) {
      for (let x = 1; x !== 7; x = Math.sin(x) + Math.exp(Math.cos(x))) state.n++;
    }
    await silo.replace(Cell.implement({ work }, { stepBudget: 2 ** 31 - 1 }));
    await limitTo(50);
    expect(await codeOf(call())).toBe('OUTCOME_UNKNOWN');
    await silo.replace(cells);
  });

  test('an abort reaches a large call, also with large calls behind it', async () => {
    const [abort, large] = [new AbortController(), new Uint32Array(5 << 20).map((_, i) => i % ACTORS)];
    const slowCall = silo.many(Cell, large, { signal: abort.signal, timeoutMs: Infinity }).work(SLOW);
    const later = silo.many(Cell, large).work({ steps: 0 });
    abort.abort();
    await expect(slowCall).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect((await later).errors).toEqual([]);
  });

  test('compiling does not count', async () => {
    await limitTo(1);
    expect(await codeOf(silo.replace(Cell.implement(handlers, { stepBudget: 9_000_000 })))).toBe('no error');
  });

  test('a kernel over plain HTTP', async () => {
    await limitTo(50);
    const kernel = written('(i, { xs }) => { while (xs[0] !== 7) xs[1] ^= 1; }');
    const { error } = await post(served, { kernel, count: 1, args: { xs: { $: 'u32', values: [0, 0] } } });
    expect(error.code).toBe('TIMEOUT');
  });

  test.each([
    ['a kernel', 'ABORTED', (signal) => silo.device.run(endless, 1, { xs }, { signal })],
    [
      'a kernel with large arguments and a large transfer behind it',
      'ABORTED',
      async (signal) => {
        const large = new Uint32Array(5 << 20);
        using target = await silo.device.allocate(u32, large.length);
        const [running, writing] = [
          silo.device.run(endless, 1, { xs: large.slice() }, { signal }),
          target.write(large),
        ];
        await running.finally(() => writing);
      },
    ],
    ['a query', 'ABORTED', (signal) => silo.max(Cell, slow, { signal })],
    ['a bulk call', 'OUTCOME_UNKNOWN', (signal) => silo.many(Cell, keys, { signal }).work(SLOW)],
    [
      'single calls',
      'OUTCOME_UNKNOWN',
      (signal) => Promise.all(Array.from({ length: 10_000 }, (_, key) => silo.get(Cell, key, { signal }).work(SLOW))),
    ],
  ])('%s that its caller gives up, with no limit', async (_, code, call) => {
    const stopping = new AbortController();
    await eventually(() => expect(served.service.usage().one.runningKernels).toBe(0));
    const running = codeOf(call(stopping.signal));
    await eventually(() => expect(served.service.usage().one.runningKernels).toBe(1));
    stopping.abort();
    expect(await running).toBe(code);
  });
});

// A small batch runs on the process's own thread, and a large one on its workers.
test.each([
  [1, /did not answer for 500 ms/],
  [10_000, /hung in work that could not be stopped/],
])('a process is replaced if a turn among %i goes on long after the limit', async (rows, reason) => {
  const { service, url, tokens, lines, change } = await serveOnce({ one: {} }, { hangMs: 500 });
  // A turn within the default budget is never interrupted, and these iterations are so slow that it takes many seconds.
  const tangle = (x) => Math.tan(1e300 * Math.tan(1e300 * Math.tan(1e300 * Math.tan(1e300 * x))));
  const spinners = Cell.implement({
    work({ state }, { steps }) {
      for (let x = 1; steps > 0 && x !== 7; x = tangle(tangle(tangle(tangle(x))))) state.n++;
    },
  });
  await using silo = await startSilo({ actors: [spinners], device: url, token: tokens.one });
  const work = (steps) => silo.many(Cell, keys.subarray(0, rows)).work({ steps });
  await work(0);
  change({ one: { quota: { runTimeMs: 100 } } });
  await post({ url, tokens }, {});
  expect(await codeOf(work(1))).toMatch(/^(OUTCOME_UNKNOWN|CONNECTION_LOST|DEVICE_LOST)$/);
  await eventually(() => expect(lines.join('\n')).toMatch(reason));
  await eventually(async () => expect(await codeOf(silo.count(Cell))).toBe('DEVICE_LOST'));
  expect(service.usage().one.restarts).toBe(1);
});
