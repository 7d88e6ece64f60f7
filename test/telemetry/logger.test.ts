import { expect, onTestFinished, test, vi } from 'vitest';
import { GpuActorsError } from '../../src/base/errors.js';
import { DeadLetterLog } from '../../src/telemetry/dead-letters.js';
import { Cart, eventually, keptLog, Relay, start, TOKEN } from './fixtures.js';

const failingChains = (silo) => silo.many(Relay, Uint32Array.of(0, 10, 20)).pass({ hops: 1, fails: 1 });

test("pino gets a silo's life, its addresses and its errors, and never a token", async () => {
  const { logger, entries } = keptLog();
  const silo = await start({ logger, dashboard: { port: 0, token: TOKEN }, metrics: { port: 0, token: TOKEN } });
  await silo.get(Cart, 'a').later();
  await eventually(() => expect(entries).toHaveLength(4));
  await silo.stop();
  expect(entries).toMatchObject([
    { level: 30, url: silo.dashboardUrl },
    { level: 30, url: silo.metricsUrl },
    { level: 30, device: 'cpu:0', msg: expect.stringContaining('has started') },
    { level: 50, grain: 'Cart', key: 'a', method: 'timer', err: { type: 'RangeError' } },
    { level: 30, msg: 'The silo is stopping.' },
  ]);
  expect(JSON.stringify(entries)).not.toContain(TOKEN);
});

test('a flood of dead letters makes a line a second, which says how many were skipped', async () => {
  const { logger, entries } = keptLog();
  const silo = await start({ logger });
  const clock = vi.spyOn(performance, 'now').mockReturnValue(0);
  onTestFinished(() => clock.mockRestore());
  await failingChains(silo);
  clock.mockReturnValue(1000);
  await failingChains(silo);
  const letter = { level: 40, actor: 'Relay', key: '1', method: 'pass', err: { code: 'HANDLER_THREW' } };
  expect(entries.slice(1)).toMatchObject([0, 2].map((skipped) => ({ ...letter, skipped })));
});

test('a dead letter’s line spells out a struct key', () => {
  const { logger, entries } = keptLog();
  const error = new GpuActorsError('HANDLER_THREW', 'No.');
  new DeadLetterLog(logger).note({
    actor: 'Visits',
    key: { site: { id: 7n }, day: 2 },
    message: 'add',
    args: {},
    error,
  });
  expect(entries).toMatchObject([{ key: '{ site: { id: 7n }, day: 2 }' }]);
});

test('a logger that throws harms no call', async () => {
  const fail = vi.fn(() => {
    throw new Error('The pipe is closed.');
  });
  const silo = await start({ logger: { debug: fail, info: fail, warn: fail, error: fail } });
  expect(await failingChains(silo)).toMatchObject({ errors: [], failedSends: 3 });
  expect(fail).toHaveBeenCalledTimes(2);
});

test.each([
  [{ logger: console.log }, /logger is .*pino/],
  [{ logger: null }, /logger is null/],
  [{ openTelemetry: 'yes' }, /openTelemetry is 'yes'/],
  [{ openTelemetry: { traceRatio: 2 } }, /traceRatio is 2/],
  [{ dashboard: true }, /dashboard is not an object/],
  [{ dashboard: TOKEN }, /dashboard is not an object/],
  [{ dashboard: { prot: 80 } }, /no option 'prot'/],
  [{ metrics: { port: 70_000 } }, /port is 70000/],
  [{ metrics: { host: '' } }, /host is ''/],
  [{ metrics: { token: `${TOKEN} ` } }, /16 to 1,024/],
])('%o is refused', async (options, message) => {
  const error = await start(options).catch((error) => error);
  expect(error).toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringMatching(message) });
  expect(error.message).not.toContain(TOKEN);
});
