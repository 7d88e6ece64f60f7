// Timers that send to handlers which set none. One walk lists those of many milliseconds, and no one may be able to tell.
import { actor, f64, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { ReferenceSilo } from '../engine/reference/engine.js';
import { DEVICES } from '../support/devices.js';
import { drain, start } from '../support/silo.js';
import { expectLines, upTo } from './fixtures.js';

const Alarm = actor('Alarm', {
  key: u32,
  state: {},
  timers: ['ring'],
  messages: { set: { args: { atMs: u32 } }, cancel: {}, end: {} },
});
const Log = actor('Log', {
  key: u32,
  state: { digest: u32 },
  messages: { note: { args: { alarm: u32 } } },
  events: { noted: { alarm: u32, digest: u32, nowMs: f64 } },
});

const alarms = {
  set: ({ timers }, { atMs }) => timers.ring.set(atMs),
  cancel: ({ timers }) => timers.ring.clear(),
  end: ({ remove }) => remove(),
  ring({ key, send }) {
    if (key % 97 === 1) throw new Error('ring');
    // The first of these makes the table of logs grow.
    send(Log, key + 10).note({ alarm: key });
    for (let i = 0; i < (key === 150 ? 30 : 1); i++) send(Log, key % 3).note({ alarm: key });
    if (key % 5 === 0) send(Alarm, key + 7).cancel();
    if (key % 11 === 0) send(Alarm, key + 3).end();
  },
};
const logs = {
  note({ state, emit, now }, { alarm }) {
    if (alarm % 89 === 2) throw new Error('note');
    state.digest = (Math.imul(state.digest, 31) + alarm) >>> 0;
    emit.noted({ alarm, digest: state.digest, nowMs: now });
  },
};

/** They are sparse, then several to a millisecond, and then more in one than a list holds. */
const timeOf = (key, count) => (key < 100 ? 1 + 40 * key : key < count * 0.7 ? 4000 + (key >> 2) : 9000 + (key % 2));

test.each(DEVICES)(
  'on %s, they and their messages run a millisecond at a time, as in the reference engine',
  async (device) => {
    const count = device === 'cpu' ? 6000 : 250;
    // Only a single millisecond's messages count towards the limit.
    const limits = { sends: device === 'cpu' ? 2500 : 100 };
    const keys = Uint32Array.from(upTo(count));
    const args = { atMs: keys.map((key) => timeOf(key, count)) };
    const reference = new ReferenceSilo({ limits });
    reference.add(Alarm, alarms).add(Log, logs).many(Alarm, keys, 'set', args);
    reference.advance(20_000);

    const silo = await start({
      actors: [Alarm.implement(alarms), Log.implement(logs)],
      device,
      clock: 'manual',
      limits,
    });
    const [events, deadLetters] = [drain(silo.events(Log, 'noted')), drain(silo.deadLetters())];
    await silo.many(Alarm, keys).set(args);
    for (const toMs of [2000, 4010, 20_000]) await silo.advance(toMs);
    await silo.stop();

    const noted = (await events).flatMap(({ values: { alarm, digest, nowMs } }) =>
      Array.from(alarm, (_, row) => `${alarm[row]} ${digest[row]} ${nowMs[row]}`),
    );
    expectLines(
      noted,
      reference.events.map(({ args }) => Object.values(args).join(' ')),
      'event',
    );
    const lineOf = ({ actor, key, message }) => `${actor} ${key} ${message}`;
    expectLines((await deadLetters).map(lineOf), reference.deadLetters.map(lineOf), 'dead letter');
    expect(new Set(reference.deadLetters.map(({ message }) => message))).toEqual(new Set(['ring', 'note']));
  },
);
