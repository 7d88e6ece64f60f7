import { actor, f64, Grain, u32 } from 'gpu-actors';
import { kernelGrains, StreamGrain } from 'gpu-actors/grains';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LINK_LIMITS } from '../../src/sharding/links/link.js';
import { Mirror } from '../../src/sharding/streams/mirror.js';
import { catalog, rowsOf } from '../extras/kernels.js';
import { expectRejection, upTo } from '../actors/fixtures.js';
import { drain } from '../support/silo.js';
import { cluster, crash, soon } from './support.js';

const Bell = actor('Bell', {
  key: u32,
  state: { rings: f64 },
  messages: { ring: {} },
  events: { rang: { count: f64 } },
});
const bells = Bell.implement({ ring: ({ state, emit }) => emit.rang({ count: ++state.rings }) });

class Diary extends Grain {
  static id = 'Diary';
  state = { items: [], rings: 0 };

  async follow() {
    await this.context.subscribe(this.context.silo.stream('news'), 'note');
    await this.context.subscribe(this.context.silo.stream(Bell, 'rang'), 'hear');
  }
  async unfollow() {
    await this.context.unsubscribe(this.context.silo.stream('news'));
  }
  async note(items) {
    this.state.items.push(...items);
    await this.context.save();
  }
  async hear(batches) {
    for (const { values } of batches) this.state.rings = Math.max(this.state.rings, ...values.count);
    await this.context.save();
  }
  async read() {
    return this.state;
  }
}

const BELLS = Uint32Array.from(upTo(12));

/** Each bell's counts, in the order heard. */
function countsByBell(steps) {
  const counts = Array.from(BELLS, () => []);
  for (const { keys, values } of steps) keys.forEach((key, row) => counts[key].push(values.count[row]));
  return counts;
}

test('readers and subscribed grains get each item and event once and in order, while silos stop and crash', async () => {
  const { silo, client } = await cluster([Diary, bells]);
  let host = await silo();
  const [writer, reader] = [await client(), await client()];
  const [items, events] = [drain(reader.stream('news').items()), drain(reader.events(Bell, 'rang'))];
  await Promise.all([reader.stream('news').publishAll([]), reader.count(Bell), writer.get(Diary, 1).follow()]);
  const ring = (round) => [
    ...upTo(20, (i) => writer.stream('news').publish(20 * round + i)),
    writer.many(Bell, BELLS).ring(),
  ];
  for (let round = 0; round < 4; round++) {
    const [calls, old] = [ring(round), host];
    if (round % 2) await crash(old);
    host = await silo();
    await Promise.all([...calls, old.stop()]);
  }
  await reader.stop();
  expect(await items).toEqual(upTo(80));
  expect(countsByBell(await events)).toEqual(Array.from(BELLS, () => [1, 2, 3, 4]));
  const diary = writer.get(Diary, 1);
  await vi.waitFor(async () => expect(await diary.read()).toEqual({ items: upTo(80), rings: 4 }), soon);

  await diary.unfollow();
  await writer.stream('news').publish('unheard');
  expect((await diary.read()).items).toEqual(upTo(80));
});

test('a named consumer goes on from another client, and a later reader takes its name over', async () => {
  const { silo, client } = await cluster([bells]);
  await silo();
  const [first, second] = [await client(), await client()];
  const news = first.stream('news');
  const [items, events] = [news.items({ consumer: 'c' }), first.events(Bell, 'rang', { consumer: 'c' })];
  expect(() => news.items({ consumer: 'c' })).toThrow(/already reading/);
  await Promise.all([news.publishAll([1, 2, 3]), first.get(Bell, 0).ring()]);
  expect([(await items.next()).value, (await items.next()).value]).toEqual([1, 2]);
  expect((await events.next()).value.values.count).toEqual(Float64Array.of(1));
  await first.stop();

  // What was given last was not gone past, and so comes again.
  await second.get(Bell, 0).ring();
  expect((await second.events(Bell, 'rang', { consumer: 'c' }).next()).value.values.count).toEqual(
    Float64Array.of(1, 2),
  );
  const again = second.stream('news').batches({ consumer: 'c' });
  expect((await again.next()).value).toEqual([2, 3]);
  const rest = drain(again);
  (await client()).stream('news').items({ consumer: 'c' });
  expect(await rest).toEqual([]);
});

test('a reader that is behind holds publishers back, and loses nothing', async () => {
  const { silo, client } = await cluster([]);
  const [host, reader] = [await silo(), await client()];
  const items = reader.stream('news').items({ bufferBytes: 1000 });
  await reader.stream('news').publishAll([]);
  await host.stream('news').publish('a'.repeat(2000));
  await expectRejection(host.stream('news').publish('refused', { timeoutMs: 300 }), 'OUTCOME_UNKNOWN');
  const held = host.stream('news').publish('b');
  expect((await items.next()).value).toHaveLength(2000);
  expect([(await items.next()).value, await held]).toEqual(['b', undefined]);
});

test("a caller's waiting publications do not hold up its own reader", async () => {
  const silo = await (await cluster([], { shards: 1 })).silo();
  const { windowBytes } = LINK_LIMITS;
  onTestFinished(() => void (LINK_LIMITS.windowBytes = windowBytes));
  LINK_LIMITS.windowBytes = 1;
  const items = drain(silo.stream('news').items({ bufferBytes: 1 }));
  await Promise.all(upTo(10, (i) => silo.stream('news').publish(i, {})));
  await silo.stop();
  expect(await items).toEqual(upTo(10));
});

test('a stream that is full of what a grain had handled just before a crash has room again', async () => {
  const { silo } = await cluster([Diary, bells], { shards: 1 });
  const first = await silo();
  await first.get(Diary, 1).follow();
  const silent = vi.spyOn(Mirror.prototype, 'advance').mockImplementation(() => {});
  onTestFinished(() => silent.mockRestore());
  await first.stream('news').publish(new Uint8Array(5 << 20));
  await vi.waitFor(() => expect(silent).toHaveBeenCalled(), soon);
  await crash(first);
  silent.mockRestore();
  const next = await silo();
  await next.stream('news').publish('more');
  await vi.waitFor(async () => expect((await next.get(Diary, 1).read()).items.slice(1)).toEqual(['more']), soon);
});

test('the stream grain carries every item, and goes on after a move', async () => {
  const { silo, client } = await cluster(kernelGrains({ catalog }));
  const [first, caller] = [await silo(), await client()];
  const results = drain(caller.stream('out').items());
  const grain = caller.get(StreamGrain, 'g');
  await grain.start({ kernel: 'scale', input: 'in', output: 'out', constants: { factor: 2 } });
  await caller.stream('in').publishAll(rowsOf('x', upTo(500)));
  await silo();
  await first.stop();
  await caller.stream('in').publishAll(
    rowsOf(
      'x',
      upTo(500, (i) => 500 + i),
    ),
  );
  expect(await grain.stop()).toMatchObject({ status: 'stopped', failed: 0 });
  await caller.stop();
  // It carries an item at least once.
  expect([...new Set((await results).map(({ y }) => y))]).toEqual(upTo(1000, (i) => 2 * i));
});
