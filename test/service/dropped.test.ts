import { actor, array, kernel, startSilo, u32 } from 'gpu-actors';
import { expect, inject, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../src/base/clock.js';
import { DEFAULT_TIMEOUT_MS } from '../../src/base/deadline.js';
import { collectUntil } from '../support/garbage.js';
import { eventually, serveOnce } from './support.js';

test('dropped kernels and arrays are freed on the service, and those that are kept still work', async () => {
  const device = await (await serveOnce({ one: {} })).open('one');
  const adding = (step) => kernel({ xs: array(u32) }, (i, { xs }) => (xs[i] += step));
  const usedBytes = async () => (await device.pool.trim(), (await device.usage()).usedBytes);
  const [kept, xs] = [adding(1), await device.allocate(u32, 1)];
  await device.run(kept, 1, { xs });
  const before = await usedBytes();

  // The first is the same code as the one that is kept.
  const made = [1, 10, 100].map(adding);
  await Promise.all(made.map((each) => device.run(each, 1, { xs })));
  made.push(await device.allocate(u32, 1000));
  expect(await usedBytes()).toBeGreaterThan(before + 2 * 16_384);
  made.length = 0;
  await collectUntil(async () => (await usedBytes()) === before);
  await device.run(kept, 1, { xs });
  await device.run(adding(10), 1, { xs });
  expect([...(await xs.read())]).toEqual([123]);
});

test('a consumer that is far behind is named, and lets calls go once no one can read it', async () => {
  const Bell = actor('Bell', {
    key: u32,
    state: { rings: u32 },
    messages: { ring: { args: { times: u32 }, returns: u32 } },
    events: { rang: { sound: array(u32, 64) } },
  });
  const bells = Bell.implement({
    ring({ state, emit }, { times }) {
      for (let i = 0; i < times; i++) emit.rang({ sound: new Uint32Array(64) });
      return ++state.rings;
    },
  });
  const warnings = [];
  const logger = { debug() {}, info() {}, error() {}, warn: (_, message) => warnings.push(message) };
  const { url, token } = inject('service');
  const silo = await startSilo({ actors: [bells], device: url, token, logger });
  onTestFinished(() => silo.stop());
  const feeds = [silo.events(Bell, 'rang')];
  await silo.get(Bell, 1).ring({ times: 70_000 });

  const named = 'consumer of the event Bell.rang';
  const late = [
    silo.get(Bell, 1, { timeoutMs: 1 }).ring({ times: 0 }),
    silo.get(Bell, 1).ring({ times: 0 }),
    silo.all(Bell, { timeoutMs: 1 }).ring({ times: 0 }),
    silo.count(Bell, undefined, { timeoutMs: 1 }),
  ];
  const [held] = late.splice(1, 1);
  for (const { reason } of await Promise.allSettled(late))
    expect(reason).toMatchObject({ code: 'TIMEOUT', message: expect.stringContaining(named) });

  // Calls with no options have the default deadline, which is cut short here.
  const { after } = systemClock;
  const spy = vi.spyOn(systemClock, 'after');
  spy.mockImplementation((delayMs, ...rest) => after(delayMs === DEFAULT_TIMEOUT_MS ? 1 : delayMs, ...rest));
  const plain = [
    silo.many(Bell, Uint32Array.of(1)).ring({ times: 0 }),
    silo.all(Bell).ring({ times: 0 }),
    silo.count(Bell),
  ];
  const outcomes = Promise.allSettled(plain);
  const timers = spy.mock.calls.length;
  spy.mockRestore();
  expect(timers).toBeGreaterThanOrEqual(plain.length);
  for (const { reason } of await outcomes) expect(reason).toMatchObject({ code: 'TIMEOUT' });

  await eventually(() => expect(warnings[0]).toContain(named));
  feeds.pop();
  // The call that timed out in the same batch did not run.
  expect(await held).toBe(2);
});
