import { setTimeout as sleep } from 'node:timers/promises';
import { actor, array, f64, startSilo, u32, u8 } from 'gpu-actors';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { codeOf, eventually, serve, unreliableLink } from './support.js';

const Motor = actor('Motor', {
  key: u32,
  state: { beats: u32, stepMs: f64, fumes: u32 },
  timers: ['beat'],
  messages: {
    start: { args: { atMs: f64, stepMs: f64, fumes: u32 } },
    stall: { args: { soot: array(u8, 4096) } },
    beats: { readonly: true, returns: u32 },
  },
  events: { puffed: { smoke: array(u8, 4096) } },
});
const motors = Motor.implement({
  start({ state, timers }, { atMs, stepMs, fumes }) {
    Object.assign(state, { stepMs, fumes });
    timers.beat.set(atMs);
  },
  beat({ state, timers, emit, now }, { atMs }) {
    state.beats++;
    for (let i = 0; i < state.fumes; i++) emit.puffed({ smoke: new Uint8Array(4096) });
    timers.beat.set(state.stepMs > 0 ? now + state.stepMs : atMs + 1);
  },
  stall() {
    throw new Error('stalled');
  },
  beats: ({ state }) => state.beats,
});

let served;
beforeAll(async () => void (served = await serve({ one: {} }, { graceMs: 2000 })));
afterAll(() => served.stop());

const open = (options = {}) =>
  startSilo({
    actors: [motors],
    device: served.url,
    token: served.tokens.one,
    limits: { rounds: 2 ** 31 },
    ...options,
  });
const usage = () => served.service.usage().one;

/** Settles once the tenant has had no work running for several of its heartbeats. */
async function untilResting() {
  for (let busyMs; busyMs === undefined || usage().busyMs - busyMs > 5; await sleep(300)) ({ busyMs } = usage());
}

test('an idle silo fires its timers, but not while a reader of their events is behind', async () => {
  await using silo = await open();
  const [feed, motor] = [silo.events(Motor, 'puffed'), silo.get(Motor, 1)];
  await motor.start({ atMs: 0, stepMs: 1, fumes: 256 });
  await eventually(() => expect(silo.get(Motor, 1, { timeoutMs: 20 }).beats()).rejects.toThrow('for a consumer'));
  await untilResting();
  for (let steps = 0; steps < 3; steps++) await feed.next();
  await feed.return();
  expect(await motor.beats()).toBeGreaterThan(17);
});

test('an `advance` with more events than the connection holds sends them all before its reply', async () => {
  await using silo = await open({ clock: 'manual' });
  const feed = silo.events(Motor, 'puffed');
  await silo.get(Motor, 1).start({ atMs: 1, stepMs: 1, fumes: 64 });
  const advancing = silo.advance(100).then(() => silo.stop());
  let count = 0;
  for await (const { keys } of feed) count += keys.length;
  expect([count, await advancing]).toEqual([100 * 64, undefined]);
});

test('a flood of dead letters waits for a client that is not reading, and so do its calls', async () => {
  const link = await unreliableLink(served.url);
  await using silo = await open({ device: link.url });
  const [letters, soot] = [silo.deadLetters(), new Uint8Array(4096)];
  await silo.count(Motor);
  const resume = link.holdReplies();
  for (let key = 0; key < 4000; key++) silo.send(Motor, key).stall({ soot });
  const flushed = silo.flush();
  await untilResting();
  const later = silo.count(Motor);
  await untilResting();
  resume();
  for (let key = 0; key < 4000; key++) expect((await letters.next()).value.key).toBe(key);
  expect([await flushed, await later]).toEqual([{ failed: 4000 }, 0]);
});

/** Starts a timer that has every millisecond since 1970 to catch up on, under a short time limit. */
async function startForEver(silo) {
  served.change({ one: { quota: { runTimeMs: 50 } } });
  // The quota has reached the tenant's process once that answers a plain request, which takes the same way.
  await fetch(`${served.url}/v1/run`, {
    method: 'POST',
    headers: { authorization: `Bearer ${served.tokens.one}` },
    body: '{}',
  });
  await eventually(() =>
    silo
      .get(Motor, 1)
      .start({ atMs: 0, stepMs: 0, fumes: 0 })
      .catch(({ code }) => expect(code).toBe('TIMEOUT')),
  );
}

test('timers that never catch up keep to the time limit, and do not keep a session from expiring', async () => {
  const link = await unreliableLink(served.url);
  const silo = await open({ device: link.url });
  await startForEver(silo);
  await expect(silo.count(Motor)).rejects.toMatchObject({ code: 'TIMEOUT', message: expect.stringMatching(/of 50\b/) });
  link.isDown = true;
  link.cut();
  await eventually(() => expect(usage()).toMatchObject({ openDevices: 0, restarts: 0 }));
  await silo.stop({ timeoutMs: 0 });
});

test('timers do not keep the service from stopping', async () => {
  await using silo = await open();
  await startForEver(silo);
  await served.service.stop({ timeoutMs: 3_600_000 });
  expect(await codeOf(silo.count(Motor))).toMatch(/STOPPED|DEVICE_LOST|CONNECTION_LOST/);
});
