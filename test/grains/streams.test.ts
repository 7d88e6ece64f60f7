import { actor, Grain, startSilo, u32 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { drain } from '../support/silo.js';
import { CLUSTER } from '../support/devices.js';
import {
  codeOf,
  collectGarbage,
  faultTest,
  gate,
  host,
  hostOn,
  ifWaiting,
  keysIn,
  loneTest,
  seeded,
  settle,
} from './support.js';

const upTo = (end, start = 0) => Array.from({ length: end - start }, (_, i) => start + i);

async function take(items, count) {
  const taken = [];
  while (taken.length < count) taken.push((await items.next()).value);
  return taken;
}

test('a reader that is alone has items of its own, and so has one that joins it', async () => {
  const { silo } = await host([]);
  const stream = silo.stream('s');
  const first = stream.items();
  const item = { n: 1 };
  await stream.publishAll([item, item]);
  for (const given of await take(first, 2)) expect(given.n++).toBe(1);
  expect(item).toEqual({ n: 1 });

  const [second, borrower] = [stream.batches(), stream.gather({ maxItems: 1, waitMs: 0, borrow: true })];
  await stream.publish({ n: 2 });
  const [{ items: borrowed }] = await take(borrower, 1);
  await borrower.return();
  (await take(second, 1))[0][0].n++;
  await second.return();
  expect((await take(first, 1))[0].n++).toBe(2);
  expect(borrowed).toEqual([{ n: 2 }]);
});

test('a named consumer that is alone gets an item again as it was published', async () => {
  const { silo } = await host([]);
  const stream = silo.stream('s');
  const items = stream.items({ consumer: 'c' });
  await stream.publish({ n: 1 });
  (await take(items, 1))[0].n++;
  await items.return();
  expect(await take(stream.items({ consumer: 'c' }), 1)).toEqual([{ n: 1 }]);
});

loneTest("A cluster's publications wait for the network.")('a loop of large publications lets I/O run', async () => {
  const { silo, clock } = await host([]);
  let [turned, count] = [false, 0];
  setImmediate(() => (turned = true));
  for (; !turned; count++, clock.nowMs += 1) await silo.stream('s').publishAll(upTo(1000));
  expect(count).toBeLessThan(5);
});

describe('gather', () => {
  test('gives a step when it is full, or when its first item has waited', async () => {
    const { silo, clock } = await host([]);
    const stream = silo.stream('s');
    const steps = [];
    void (async () => {
      for await (const step of stream.gather({ maxItems: 4, waitMs: 10 })) steps.push(step);
    })();
    await stream.publishAll(upTo(9));
    await clock.advance(6);
    await stream.publish(9);
    await clock.advance(3);
    expect(steps.splice(0)).toEqual([upTo(4), upTo(8, 4)].map((items) => ({ items, waitedMs: 0 })));
    await clock.advance(1);
    expect(steps).toEqual([{ items: [8, 9], waitedMs: 10 }]);
    expect(() => stream.gather({ maxItems: 4 })).toThrow(/Pass { maxItems, waitMs }/);
    expect(() => stream.gather({ maxItems: 0, waitMs: 1 })).toThrow(/maxItems is 0/);
  });

  loneTest('In a cluster, readers that borrow get copies.')(
    'lends readers the same items, which are still not the ones that were published',
    async () => {
      const stream = (await host([])).silo.stream('s');
      const readers = [true, true, false].map((borrow) => stream.gather({ maxItems: 1, waitMs: 0, borrow }));
      const published = { n: 1 };
      await stream.publish(published);
      const items = await Promise.all(readers.map(async (steps) => (await steps.next()).value.items[0]));
      expect(items).toEqual([published, published, published]);
      expect([items[0] === items[1], items[0] === items[2], items[0] === published]).toEqual([true, false, false]);
    },
  );

  test('does not wait for items that its own buffer keeps out', async () => {
    const stream = (await host([])).silo.stream('s');
    const steps = stream.gather({ maxItems: 1e6, waitMs: Infinity, bufferBytes: 100 });
    await stream.publishAll(upTo(50));
    expect((await steps.next()).value.items).toEqual(upTo(50));
  });

  test('drains what came before its signal, and a consumer resumes from the middle of a chunk', async () => {
    const disk = new MemoryStore();
    const options = { consumer: 'c', maxItems: 3, waitMs: Infinity };
    const first = await hostOn(disk, []);
    const steps = first.silo.stream('s').gather(options);
    await first.silo.stream('s').publishAll(upTo(7));
    await take(steps, 2).then(settle);
    await first.crash();

    const stream = (await hostOn(disk, [])).silo.stream('s');
    const draining = new AbortController();
    const rest = stream.gather({ ...options, drain: draining.signal });
    const published = stream.publish(7);
    draining.abort();
    await published.then(settle).then(() => stream.publish(8));
    expect((await drain(rest)).map(({ items }) => items)).toEqual([upTo(6, 3), [6, 7]]);
    expect(await take(stream.items({ consumer: 'c' }), 1)).toEqual([8]);
  });
});

describe('readers', () => {
  test('each gets its own copy of what is published after it starts, on a silo with no grains', async () => {
    const silo = await startSilo({ actors: [], device: 'cpu' });
    const stream = silo.stream('s');
    const [one, batches, handled] = [stream[Symbol.asyncIterator](), stream.batches(), []];
    const subscription = stream.subscribe((item) => handled.push(item));
    const item = { n: 1 };
    const published = [stream.publish(item), silo.stream('s').publishAll([2, undefined]), silo.stream('t').publish(9)];
    item.n = 0;
    await Promise.all(published);
    const late = stream.items();
    (await one.next()).value.n = 5;
    await stream.publish(4).then(() => silo.stop());
    await subscription.done;
    const all = [{ n: 1 }, 2, undefined, 4];
    expect([await drain(one), await drain(batches), handled, await drain(late)]).toEqual([
      all.slice(1),
      [all],
      all,
      [4],
    ]);
    expect(await codeOf(stream.publish(1))).toBe('STOPPED');
    expect(() => stream.items()).toThrow(/stopped/);
  });

  test('a slow one holds publishers back, loses nothing, and lets go when it ends', async () => {
    const { silo, clock } = await host([]);
    const stream = silo.stream('s');
    const controller = new AbortController();
    const items = stream.items({ bufferBytes: 3500, signal: controller.signal });
    let published = 0;
    const producing = (async () => {
      for (; published < 100; published++) await stream.publish(new Uint8Array(1000).fill(published));
    })();
    for (let read = 0; read < 20; read++) {
      await settle();
      expect(published).toBeLessThanOrEqual(read + 3);
      expect((await items.next()).value[0]).toBe(read);
    }
    await settle();
    const refused = stream.publish(1, { timeoutMs: 5 }).catch((error) => error);
    await clock.advance(5);
    expect((await refused).code).toBe(ifWaiting('TIMEOUT'));
    if (!CLUSTER) expect((await refused).message).toMatch(/full until a reader/);
    controller.abort();
    await producing;
    expect(await drain(items)).toEqual([]);
  });

  test('one that is dropped lets go, but only after a step that is still awaited', async () => {
    const { silo } = await host([]);
    const stream = silo.stream('s');
    const awaited = (() => (stream.items({ bufferBytes: 1 }), stream.items({ bufferBytes: 1 }).next()))();
    await collectGarbage();
    for (const item of upTo(3)) await stream.publish(item);
    expect(await awaited).toEqual({ value: 0, done: false });
  });

  loneTest("In a cluster, a silo's readers end when it stops, and the stream goes on.")(
    'a full stream does not keep its silo from stopping',
    async () => {
      const { silo } = await host([]);
      const items = silo.stream('s').items({ bufferBytes: 1 });
      await silo.stream('s').publish(1);
      await Promise.all([silo.stream('s').publish(2), silo.stop()]);
      expect(await drain(items)).toEqual([1, 2]);
    },
  );

  test('calls to next() that overlap get the items in order', async () => {
    const stream = (await host([])).silo.stream('s');
    const items = stream.items();
    const steps = Promise.all([items.next(), items.next(), items.next()]);
    await stream.publishAll([1, 2]).then(() => stream.publish(3));
    expect((await steps).map(({ value }) => value)).toEqual([1, 2, 3]);
  });

  test('a handler that throws ends its subscription, and close() counts the item in hand as read', async () => {
    const stream = (await host([])).silo.stream('s');
    const [seen, held] = [[], gate()];
    const failing = stream.subscribe((n) => n === 2 && Promise.reject(new Error('no')), { consumer: 'c' });
    const failed = codeOf(failing.done);
    await stream.publishAll([1, 2, 3]);
    expect(await failed).toBe('no');
    const again = stream.subscribe((n) => (seen.push(n), held), { consumer: 'c' });
    await settle();
    await Promise.all([again.close(), held.open()]);
    expect([seen, await take(stream.items({ consumer: 'c' }), 1)]).toEqual([[2], [3]]);
  });

  test('bad input is refused', async () => {
    const { silo } = await host([]);
    const stream = silo.stream('s');
    stream.items({ consumer: 'c' });
    const uses = [() => silo.stream(''), () => stream.items({ from: 0 }), () => stream.subscribe(1)];
    for (const use of [...uses, () => stream.items({ consumer: 'c' })])
      expect(use).toThrow(expect.objectContaining({ code: 'INVALID_ARGUMENT' }));
    for (const call of [
      stream.publishAll('ab'),
      stream.publishAll([1, () => {}]),
      stream.publish(1, { timeoutMs: -1 }),
    ])
      expect(await codeOf(call)).toBe('INVALID_ARGUMENT');
    const endless = {
      *[Symbol.iterator](text = 'x'.repeat(1 << 20)) {
        for (;;) yield text;
      },
    };
    expect(await codeOf(stream.publishAll(endless))).toBe('LIMIT_EXCEEDED');
  });
});

describe('named consumers', () => {
  test('resume after a clean stop at the item that was in hand, and what all have read is dropped', async () => {
    const disk = new MemoryStore();
    const first = await hostOn(disk, []);
    const items = first.silo.stream('s').items({ consumer: 'c' });
    await first.silo.stream('s').publishAll(upTo(50_000));
    await take(items, 20_000);
    await first.silo.stop();
    expect(await drain(items)).toEqual([]);

    const stream = (await hostOn(disk, [])).silo.stream('s');
    await stream.publish(50_000);
    const resumed = stream.items({ consumer: 'c' });
    expect(await take(resumed, 30_002)).toEqual(upTo(50_001, 19_999));
    const next = resumed.next();
    await settle();
    expect(await keysIn(disk, 'stream', 'chunk')).toEqual([]);
    await stream.forget('c');
    await stream.publish(1);
    expect([(await next).done, await keysIn(disk)]).toEqual([true, []]);
  });

  loneTest('It tests the limit of a stream that is not stored, and a cluster stores them all.')(
    'one that is away fills the stream up to a limit, and is named until it is forgotten',
    async () => {
      const { silo, clock } = await host([]);
      const stream = silo.stream('s');
      await stream.items({ consumer: 'away' }).return();
      const large = 'x'.repeat(64 << 20);
      await stream.publish(large);
      const waiting = [stream.publish(1).catch((error) => error.message)];
      await clock.advance(30_000);
      expect(await waiting[0]).toMatch(/consumer away reads on or is forgotten/);
      const more = upTo(4).map(() => codeOf(stream.publish(large)));
      await stream.forget('away');
      expect(await Promise.all(more)).toEqual([undefined, undefined, undefined, 'OVERLOADED']);
    },
  );

  faultTest.each(['before', 'after'])('lose nothing answered, whichever commit fails %s it applies', async (when) => {
    for (let failing = 2; failing < 14; failing++) {
      const disk = new MemoryStore();
      const { silo, store, crash } = await hostOn(disk, []);
      store.fault = (_, count) => count === failing && ((store.crashed = failing % 2 === 0), when);
      const [seen, answered] = [[], []];
      silo.stream('s').subscribe((n) => (seen.push(n), settle()), { consumer: 'c' });
      for (let n = 0; n < 10; n++)
        await silo
          .stream('s')
          .publish(n)
          .then(() => answered.push(n), String);
      await crash();
      const next = (await hostOn(disk, [])).silo;
      const items = next.stream('s').items({ consumer: 'c' });
      await next.stream('s').publish('end');
      for await (const item of items) if (seen.push(item) && item === 'end') break;
      expect([...new Set(seen)].filter((n) => answered.includes(n))).toEqual(answered);
      await next.stop();
    }
  });
});

describe('grains', () => {
  let script;
  class Tally extends Grain {
    static id = 'Tally';
    state = { items: [] };
    async follow(...name) {
      await this.context.subscribe(this.context.silo.stream(...(name.length ? name : [Bell, 'rang'])), 'take');
    }
    async leave(name) {
      await this.context.unsubscribe(this.context.silo.stream(name));
    }
    async take(items) {
      await script?.(items);
      this.state.items.push(...items);
      await this.context.save();
    }
    async read(name) {
      script = drain(this.context.silo.stream(name));
      this.context.deactivate();
    }
    async items() {
      return this.state.items;
    }
  }
  const Bell = actor('Bell', { key: u32, state: {}, messages: { ring: {} }, events: { rang: { at: u32 } } });
  const bells = Bell.implement({ ring: ({ emit, key }) => emit.rang({ at: key }) });

  test('a subscriber is woken for items, is given failed ones again, and can leave', async () => {
    const disk = new MemoryStore();
    const { silo, clock, errors } = await hostOn(disk, [Tally], { idleMs: 10 });
    const tally = silo.get(Tally, 1);
    await Promise.all([tally.follow('s'), tally.follow('s')]);
    await clock.advance(100);
    script = (items) => errors.length < 2 && (items.pop(), Promise.reject(new Error('not yet')));
    await silo.stream('s').publishAll([1, 2]);
    await clock.advance(400);
    await tally.leave('s');
    await silo.stream('s').publish(3).then(settle);
    expect([await tally.items(), errors.length, await keysIn(disk, 'stream')]).toEqual([[1, 2], 2, []]);
  });

  faultTest.each([1, 2, 3])(
    'a subscriber that saves takes each item exactly once through crashes (seed %i)',
    async (seed) => {
      const [disk, random, answered] = [new MemoryStore(), seeded(seed), []];
      script = undefined;
      await hostOn(disk, [Tally]).then(({ silo }) =>
        silo
          .get(Tally, 1)
          .follow('s')
          .then(() => silo.stop()),
      );
      for (let life = 0, n = 0; life < 12; life++) {
        const { silo, store, crash } = await hostOn(disk, [Tally]);
        const failing = 1 + random(12);
        store.fault = (_, count) => count >= failing && ((store.crashed = true), random(2) ? 'before' : 'after');
        for (; !store.crashed; n++)
          await silo
            .stream('s')
            .publish(n)
            .then(() => answered.push(n), String);
        await crash();
      }
      const { silo } = await hostOn(disk, [Tally]);
      await settle().then(settle);
      const items = await silo.get(Tally, 1).items();
      expect(items).toEqual([...new Set(items)].sort((a, b) => a - b));
      expect(items.filter((n) => answered.includes(n))).toEqual(answered);
    },
  );

  test("a grain's reader ends with its activation", async () => {
    const { silo } = await host([Tally]);
    await silo.get(Tally, 1).read('s');
    expect(await script).toEqual([]);
  });

  test("an actor's events are a stream, for host code and for grains", async () => {
    script = undefined;
    const { silo } = await host([bells, Tally]);
    const [items, batches] = [silo.stream(Bell, 'rang').items(), silo.stream(Bell, 'rang').batches()];
    await silo.get(Tally, 1).follow();
    await silo.get(Bell, 7).ring().then(settle);
    const batch = { keys: Uint32Array.of(7), values: { at: Uint32Array.of(7) } };
    const seen = [await take(items, 1), await take(batches, 1), await silo.get(Tally, 1).items()];
    expect(seen).toEqual([[batch], [[batch]], [batch]]);
    expect(() => silo.stream(Bell, 'rung')).toThrow(/Its events are: rang/);
  });
});
