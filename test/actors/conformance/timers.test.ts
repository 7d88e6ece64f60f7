import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { actor, bool, f64, i16, text, u32 } from 'gpu-actors';
import { DEVICES, oneShardTest } from '../../support/devices.js';
import { drain, start, startLasting, TINY } from '../../support/silo.js';
import { upTo } from '../fixtures.js';

const Session = actor('Session', {
  key: i16,
  state: { clicks: u32 },
  timers: ['idle'],
  messages: { click: { args: { afterMs: f64 } }, due: { readonly: true, returns: f64 } },
  events: { ended: { clicks: u32, atMs: f64, now: f64 } },
});
const sessions = Session.implement({
  click({ state, timers, now }, { afterMs }) {
    state.clicks++;
    timers.idle.set(now + afterMs);
  },
  due: ({ timers }) => timers.idle.atMs,
  idle({ state, emit, remove, now }, { atMs }) {
    if (state.clicks === 3) throw new Error('three');
    emit.ended({ clicks: state.clicks, atMs, now });
    remove();
  },
});

const Ticker = actor('Ticker', {
  key: text(6),
  state: { periodMs: f64, ticks: u32, stops: bool },
  timers: ['tick', 'tock'],
  ttlMs: 1000,
  messages: { run: { args: { periodMs: f64, stops: bool } } },
});
const tickers = Ticker.implement({
  run({ state, timers, now }, { periodMs, stops }) {
    Object.assign(state, { periodMs, stops });
    timers.tick.set(now + periodMs);
    timers.tock.set(now + periodMs);
  },
  tick({ state, timers, now, send }) {
    if (state.stops) return timers.tock.clear();
    if (++state.ticks < 3 || state.periodMs === 0) timers.tick.set(now + state.periodMs);
    send(Session, 7).click({ afterMs: 1e6 });
  },
  tock: ({ state }) => void (state.ticks += 100),
});

const joined = (steps, field) => steps.flatMap(({ keys, values }) => [...(field ? values[field] : keys)]);

describe.each(DEVICES)('timers on %s', (device) => {
  const options = { actors: [sessions, tickers], device, clock: 'manual', limits: { rounds: 20 } };
  // The tests share this silo and its time, and run in order.
  let silo, ended;
  beforeAll(async () => {
    silo = await startLasting(options, TINY);
    ended = drain(silo.events(Session, 'ended'));
  });
  afterAll(() => silo?.stop());

  test('fire once, at their last setting, and go with their actor', async () => {
    const session = silo.get(Session, 7);
    expect(await session.due()).toBe(Infinity);
    await session.click({ afterMs: 100 });
    await silo.advance(99);
    await session.click({ afterMs: 49.2 });
    await expect(session.click({ afterMs: NaN })).rejects.toMatchObject({ code: 'VALUE_OUT_OF_RANGE' });
    await silo.advance(148);
    await silo.advance(5);
    expect(await session.due()).toBe(149);
    expect(await silo.count(Session, ({ timers }) => timers.idle.atMs === 149)).toBe(1);
    await silo.advance(500);
    expect([await session.due(), await silo.count(Session)]).toEqual([Infinity, 0]);
    await session.click({ afterMs: -20 });
    expect(await silo.count(Session)).toBe(0);
  });

  oneShardTest('fire by time and then by key, however many there are', async () => {
    const silo = await start(options, TINY);
    const events = drain(silo.events(Session, 'ended'));
    const keys = Int16Array.from(upTo(device === 'cuda' ? 80 : 1500), (i) => Math.imul(i + 1, 7919) >> 3);
    const afterMs = Float64Array.from(keys, (key, i) => (i % 4 === 0 ? 10 + (key & 63) : i % 50 === 1 ? 5 : 300));
    await silo.many(Session, keys).click({ afterMs });
    await silo.advance(20);
    await silo.advance(1000);
    await silo.stop();
    const order = upTo(keys.length).sort((a, b) => afterMs[a] - afterMs[b] || keys[a] - keys[b]);
    expect(joined(await events)).toEqual(order.map((i) => keys[i]));
    expect(joined(await events, 'now')).toEqual(order.map((i) => afterMs[i]));
  });

  test('send, set each other, and put off the expiry', async () => {
    await silo.many(Ticker, ['a', 'b']).run({ periodMs: 10, stops: Uint8Array.of(0, 1) });
    await silo.advance(1509);
    expect((await silo.scan(Ticker)).state.ticks).toEqual(Uint32Array.of(102, 0));
    expect((await silo.scan(Session)).state.clicks).toEqual(Uint32Array.of(2));
    await silo.advance(1510);
    expect((await silo.scan(Ticker)).keys).toEqual(['a']);
    await silo.advance(1520);
    expect(await silo.count(Ticker)).toBe(0);
  });

  test('that fail, or are set for now for ever, are cleared and become dead letters', async () => {
    const letters = silo.deadLetters()[Symbol.asyncIterator]();
    await silo.many(Session, Int16Array.of(-1, -1, -1)).click({ afterMs: 8 });
    await silo.advance(1530);
    const { error, ...letter } = (await letters.next()).value;
    expect([letter, error.reason]).toEqual([
      { actor: 'Session', key: -1, message: 'idle', args: { atMs: 1528 } },
      'three',
    ]);
    expect(await silo.get(Session, -1).due()).toBe(Infinity);

    await silo.get(Ticker, 'x').run({ periodMs: 0, stops: false });
    expect((await silo.scan(Ticker)).state.ticks).toEqual(Uint32Array.of(121));
    expect((await letters.next()).value).toMatchObject({
      key: 'x',
      message: 'tick',
      error: { code: 'LIMIT_EXCEEDED' },
    });
  });

  test('emit once each, with their own time and the time reached', async () => {
    await silo.stop();
    const steps = await ended;
    expect(['clicks', 'atMs', 'now'].map((field) => joined(steps, field))).toEqual([
      [2, 1],
      [149, 480],
      [149, 500],
    ]);
  });
});
