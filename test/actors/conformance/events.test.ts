import { setImmediate } from 'node:timers/promises';
import { actor, array, bool, f32, f64, i16, i64, struct, text, u32, u8 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { joinColumns } from '../../../src/schema/columns.js';
import { until } from '../durable/fixtures.js';
import { DEVICES, oneShardTest, unclusteredTest } from '../../support/devices.js';
import { collectUntil } from '../../support/garbage.js';
import { drain, start, TINY } from '../../support/silo.js';
import { expectRejection, upTo, withCode } from '../fixtures.js';

const FIELDS = {
  on: bool,
  small: i16,
  big: i64,
  real: f64,
  name: text(5),
  at: struct({ x: f32, tag: u8 }),
  pairs: array(struct({ a: u8, b: i16 }), 2),
};
const Bell = actor('Bell', {
  key: u32,
  state: { rings: u32 },
  messages: { ring: { args: { times: u32 } }, echo: { args: FIELDS } },
  events: { rang: { count: u32 }, rested: {}, echoed: FIELDS },
});
const bells = Bell.implement({
  ring({ state, emit }, { times }) {
    for (let i = 0; i < times; i++) emit.rang({ count: ++state.rings });
    emit.rested();
  },
  echo: ({ emit }, fields) => emit.echoed(fields),
});

const counts = (batches) => batches.flatMap(({ values }) => [...values.count]);
const ring = (silo, times, options?) => silo.get(Bell, 1, options).ring({ times });

describe.each(DEVICES)('on %s', (device) => {
  const open = () => start({ actors: [bells], device }, TINY);

  oneShardTest(
    'each consumer gets its events from the calls that are made after it subscribes, until the silo stops',
    async () => {
      const silo = await open();
      const calls = [ring(silo, 2)];
      const [first, rested] = [silo.events(Bell, 'rang'), silo.events(Bell, 'rested')];
      calls.push(ring(silo, 1));
      const second = silo.events(Bell, 'rang');
      calls.push(silo.many(Bell, Uint32Array.of(1, 7, 1)).ring({ times: 1 }), silo.stop());
      await Promise.all(calls);
      expect(counts(await drain(first))).toEqual([3, 4, 1, 5]);
      expect(counts(await drain(second))).toEqual([4, 1, 5]);
      expect(await drain(rested)).toEqual([{ keys: Uint32Array.of(1, 1, 7, 1), values: {} }]);
      expect(() => silo.events(Bell, 'rang')).toThrow(withCode('STOPPED'));
    },
  );

  unclusteredTest('fields of every type come as columns, from either lane', async () => {
    const silo = await open();
    const events = silo.events(Bell, 'echoed');
    const pairs = [1, 2].map((a) => ({ a, b: -300 * a }));
    const fields = { on: true, small: -2, big: -(2n ** 63n), real: 0.1, name: 'héé', at: { x: 1.5, tag: 9 }, pairs };
    await silo.get(Bell, 4).echo(fields);
    await ring(silo, 1);
    await silo.many(Bell, Uint32Array.of(5)).echo({ ...fields, on: false, name: '' });
    expect((await events.next()).value).toEqual({
      keys: Uint32Array.of(4, 5),
      values: {
        on: Uint8Array.of(1, 0),
        small: Int16Array.of(-2, -2),
        big: BigInt64Array.of(fields.big, fields.big),
        real: Float64Array.of(0.1, 0.1),
        name: ['héé', ''],
        at: { x: Float32Array.of(1.5, 1.5), tag: Uint8Array.of(9, 9) },
        pairs: { a: Uint8Array.of(1, 2, 1, 2), b: Int16Array.of(-300, -600, -300, -600) },
      },
    });
  });

  oneShardTest('thousands of events keep their place among single ones, and each consumer has its own', async () => {
    const silo = await start({ actors: [bells], device });
    const [echoed, rested, ...rang] = ['echoed', 'rested', 'rang', 'rang'].map((name) => silo.events(Bell, name));
    const rows = 2100;
    const keys = Uint32Array.from(upTo(rows, (row) => row % 700));
    const fields = {
      on: Uint8Array.from(keys, (key) => key % 2),
      small: Int16Array.from(keys, (_, row) => -row),
      big: BigInt64Array.from(keys, (_, row) => BigInt(-row) << 40n),
      real: Float64Array.from(keys, (_, row) => row / 7),
      name: upTo(rows, (row) => `é${row % 999}`),
      at: { x: Float32Array.from(keys), tag: Uint8Array.from(keys) },
      pairs: { a: Uint8Array.from(upTo(2 * rows)), b: Int16Array.from(upTo(2 * rows, (i) => -i)) },
    };
    await silo.many(Bell, keys).echo(fields);
    await ring(silo, 1);
    await silo.many(Bell, keys.subarray(2, 602)).ring({ times: 3 });
    await ring(silo, 1);
    await silo.stop();
    const columnsOf = async (feed) => joinColumns(await drain(feed));
    expect(await columnsOf(echoed)).toEqual({ keys, values: fields });
    expect((await columnsOf(rested)).keys).toEqual(Uint32Array.of(1, ...keys.subarray(2, 602), 1));
    for (const feed of rang) {
      const batches = await drain(feed);
      expect(counts(batches)).toEqual([1, ...upTo(1800, (i) => 1 + (i % 3)), 2]);
      for (const { values } of batches) values.count.fill(0);
    }
  });

  test('a feed stays open while a step is awaited, although nothing else refers to it', async () => {
    const silo = await open();
    const step = silo.events(Bell, 'rang').next();
    let collections = 0;
    await collectUntil(() => ++collections === 2);
    await ring(silo, 1);
    expect(counts([(await step).value])).toEqual([1]);
  });

  unclusteredTest('break and a signal end one consumer and leave the others', async () => {
    const silo = await open();
    const controller = new AbortController();
    const [broken, signalled, steady] = [{}, { signal: controller.signal }, {}].map((options) =>
      silo.events(Bell, 'rang', options),
    );
    await ring(silo, 1);
    for await (const batch of broken) if (counts([batch]).length > 0) break;
    const waiting = drain(signalled);
    controller.abort();
    await ring(silo, 1);
    expect(await drain(broken)).toEqual([]);
    expect(counts(await waiting)).toEqual([1]);
    expect(await drain(silo.events(Bell, 'rang', { signal: controller.signal }))).toEqual([]);
    expect(counts([(await steady.next()).value])).toEqual([1, 2]);
    expect(() => silo.events(Bell, 'rung')).toThrow(/no event 'rung'.*rang, rested, echoed/);
  });
});

describe('a consumer that is far behind', () => {
  const FLOOD = 400_000;
  const named = 'consumer of the event Bell.rang';

  async function fallBehind() {
    const silo = await start({ actors: [bells], device: 'cpu' });
    const events = silo.events(Bell, 'rang');
    await ring(silo, FLOOD);
    let settled = false;
    const held = ring(silo, 1).then(() => (settled = true));
    for (let turn = 0; turn < 50; turn++) await setImmediate();
    expect(settled).toBe(false);
    return { silo, events, held };
  }

  test('holds later calls until it reads, and loses nothing', async () => {
    const { silo, events, held } = await fallBehind();
    await expectRejection(ring(silo, 1, { timeoutMs: 1 }), 'TIMEOUT', named);
    await expectRejection(silo.count(Bell, undefined, { timeoutMs: 1 }), 'TIMEOUT', named);
    const batches = drain(events);
    await held;
    await silo.stop();
    expect(counts(await batches).join()).toBe(upTo(FLOOD + 1, (i) => i + 1).join());
  });

  test('lets them go when it leaves', async () => {
    const { events, held } = await fallBehind();
    await events.return();
    expect(await held).toBe(true);
  });

  test('is logged, and lets them go by itself if no one can read it any more', async () => {
    const warnings = [];
    const logger = { debug() {}, info() {}, error() {}, warn: (_, message) => warnings.push(message) };
    const silo = await start({ actors: [bells], device: 'cpu' }, { telemetry: { logger } });
    const feeds = [silo.events(Bell, 'rang')];
    await ring(silo, FLOOD);
    const held = ring(silo, 1);
    await until(() => warnings.length > 0);
    expect(warnings[0]).toContain(named);
    feeds.pop();
    await held;
  });

  test('does not keep the silo from stopping', async () => {
    const { silo, events } = await fallBehind();
    await silo.stop();
    expect(counts(await drain(events)).length).toBe(FLOOD + 1);
  });
});
