import { Grain } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { CLUSTER } from '../support/devices.js';
import { codeOf, entriesIn, faultTest, gate, host, hostOn, keysIn, loneTest, seeded, settle } from './support.js';

function counter(options = {}, hooks = {}) {
  const log = [];
  class Counter extends Grain {
    static id = 'Counter';
    static options = options;
    state = { count: 0 };
    async onActivate() {
      log.push(`+${this.context.key}`);
      await hooks.activate?.(this);
    }
    async onDeactivate() {
      await hooks.deactivate?.(this);
      log.push(`-${this.context.key}`);
    }
    async add(then) {
      this.state.count++;
      if (then === 'throw') throw new Error('no');
      if (then === 'forget') void this.context.save().catch(String);
      else if (then === 'wait') await hooks.wait;
      else if (then !== 'skip') await this.context.save();
      if (then === 'leave') this.context.deactivate();
      return this.state.count;
    }
    async read() {
      return { ...this.state, etag: this.context.etag };
    }
    async clear() {
      await this.context.clear();
    }
  }
  return { Counter, log };
}

describe('activation', () => {
  test('an idle grain deactivates, and comes back with what it saved', async () => {
    const { Counter, log } = counter();
    const { silo, clock } = await host([Counter], { idleMs: 1000 });
    const grain = silo.get(Counter, 'a');
    await grain.add();
    await clock.advance(900);
    await grain.add('skip');
    await clock.advance(900);
    expect(log).toEqual(['+a']);
    await clock.advance(1000);
    expect(log).toEqual(['+a', '-a']);
    if (!CLUSTER) expect(clock.timers.size).toBe(0);
    expect(await grain.add()).toBe(2);
  });

  test.each([3600_000, -3600_000])('a step of the wall clock by %i ms changes no idle time', async (stepMs) => {
    const { Counter, log } = counter();
    const { silo, clock } = await host([Counter], { idleMs: 1000 });
    await silo.get(Counter, 'a').add();
    clock.stepMs = stepMs;
    await clock.advance(900);
    expect(log).toEqual(['+a']);
    await clock.advance(500);
    expect(log).toEqual(['+a', '-a']);
  });

  test('neither a long call nor idleMs: Infinity is taken for idleness', async () => {
    const wait = gate();
    const { Counter, log } = counter({ idleMs: 100 }, { wait });
    class Resident extends Counter {
      static id = 'Resident';
      static options = { idleMs: Infinity };
    }
    const { silo, clock } = await host([Counter, Resident], { maxActivations: 1 });
    const calls = [silo.get(Counter, 'a').add('wait'), silo.get(Resident, 'r').add()];
    await clock.advance(1000);
    wait.open();
    await Promise.all(calls).then(settle);
    expect(log).toEqual(['+a', '+r']);
  });

  test('a call that arrives during deactivation waits for it, and sees what it saved', async () => {
    const leaving = gate();
    const deactivate = (grain) => leaving.then(() => ((grain.state.count += 10), void grain.context.save()));
    const { Counter, log } = counter({}, { deactivate });
    const { silo } = await hostOn(new MemoryStore(), [Counter]);
    await silo.get(Counter, 'a').add('leave');
    const call = silo.get(Counter, 'a').add();
    await settle();
    expect(log).toEqual(['+a']);
    leaving.open();
    expect([await call, log]).toEqual([12, ['+a', '-a', '+a']]);
  });

  test('under churn no grain is active twice, and no answered call is lost', async () => {
    const random = seeded(5);
    const { Counter, log } = counter({}, { activate: settle, deactivate: settle });
    const { silo } = await hostOn(new MemoryStore(), [Counter], { maxActivations: 3 });
    const counts = Array(8).fill(0);
    const calls = [];
    for (let i = 0; i < 600; i++) {
      const key = random(8);
      const expected = ++counts[key];
      const call = silo.get(Counter, key).add(['leave', 'forget', undefined][random(3)]);
      calls.push(call.then((count) => expect(count).toBe(expected)));
      if (random(3) === 0) await settle();
    }
    await Promise.all(calls).then(() => silo.stop());
    for (const key of counts.keys())
      expect(log.filter((entry) => entry[1] === String(key)).join('')).toMatch(/^(\+\d-\d){2,}$/);
  });

  test.each([{ maxActivations: 10 }, { maxHeapBytes: 1 }])('pressure from %o evicts the oldest', async (limit) => {
    const { Counter, log } = counter();
    const { silo, clock } = await host([Counter], { ...limit, size: { count: 1, shards: 1 } });
    for (let key = 0; key < 11; key++) await clock.advance(1).then(() => silo.get(Counter, key).add());
    await clock.advance(1000);
    expect(log.filter((entry) => entry[0] === '-')).toEqual(['-0', '-1']);
    expect(await silo.get(Counter, 0).add()).toBe(2);
  });

  test("maxActivations counts all of a silo's grains, whichever shards they are on", async () => {
    const { Counter, log } = counter();
    const { silo, clock } = await host([Counter], { maxActivations: 20, size: { count: 1, shards: 4 } });
    const activeAfter = async (count) => {
      for (let key = 0; key < count; key++) await silo.get(Counter, key).read();
      await clock.advance(3000);
      return log.reduce((sum, entry) => sum + (entry[0] === '+' ? 1 : -1), 0);
    };
    expect(await activeAfter(20)).toBe(20);
    expect(await activeAfter(40)).toSatisfy((active) => active >= 10 && active <= 20);
  });

  test('a failed activation fails the waiting calls, and the next call tries again', async () => {
    let fails = true;
    const fail = () => fails && Promise.reject(new Error('not yet'));
    const { Counter, log } = counter({}, { activate: fail, deactivate: fail });
    const { silo, errors } = await host([Counter]);
    const grain = silo.get(Counter, 'a');
    expect(await Promise.all([codeOf(grain.add()), codeOf(grain.add())])).toEqual(['not yet', 'not yet']);
    fails = false;
    expect([await grain.add(), log]).toEqual([1, ['+a', '+a']]);
    fails = true;
    await silo.stop();
    expect(errors).toMatchObject([{ grain: 'Counter', key: 'a', method: 'onDeactivate' }]);
  });

  test('a factory supplies dependencies, and must make a new grain each time', async () => {
    class Greeter extends Grain {
      static id = 'Greeter';
      #greeting;
      constructor(word) {
        super();
        this.#greeting = `${word}, ${this.context.key}`;
      }
      async greet() {
        return this.#greeting;
      }
    }
    const { Counter } = counter();
    let only;
    const create = (type) => (type === Greeter ? (only ??= new Greeter('Hello')) : undefined);
    const { silo } = await host([Greeter, Counter], { create });
    expect([await silo.get(Greeter, 'you').greet(), await silo.get(Counter, 1).add()]).toEqual(['Hello, you', 1]);
    await expect(silo.get(Greeter, 'other').greet()).rejects.toThrow(/Give a new Greeter/);
  });
});

describe('saved state', () => {
  test('only save() saves: not a return, a throw or a deactivation', async () => {
    const [disk, { Counter }] = [new MemoryStore(), counter()];
    const { silo } = await hostOn(disk, [Counter]);
    await silo.get(Counter, 1).add();
    await codeOf(silo.get(Counter, 1).add('throw'));
    await silo.get(Counter, 1).add('skip');
    await silo.stop();
    expect(await (await hostOn(disk, [Counter])).silo.get(Counter, 1).read()).toMatchObject({ count: 1 });
  });

  test('the ETag changes with each save, lasts across activations, and goes with clear()', async () => {
    const [disk, { Counter }] = [new MemoryStore(), counter()];
    const grain = (await hostOn(disk, [Counter])).silo.get(Counter, 1);
    const etags = [];
    for (const then of ['skip', undefined, 'skip', 'leave'])
      etags.push((await grain.add(then).then(() => grain.read())).etag);
    expect(etags).toEqual([undefined, expect.any(String), etags[1], expect.any(String)]);
    expect(etags[3]).not.toBe(etags[1]);
    await grain.clear();
    expect([await grain.read(), await keysIn(disk)]).toEqual([{ count: 0, etag: undefined }, []]);
  });

  loneTest('It has two silos on one disk. In a cluster, the log fences the older owner.')(
    'a stale activation cannot overwrite newer state',
    async () => {
      const [disk, { Counter }] = [new MemoryStore(), counter()];
      const [old, fresh] = [await hostOn(disk, [Counter]), await hostOn(disk, [Counter])];
      await old.silo.get(Counter, 1).add();
      await fresh.silo.get(Counter, 1).add();
      expect(await codeOf(old.silo.get(Counter, 1).add())).toBe('STATE_CONFLICT');
      expect(await old.silo.get(Counter, 1).add()).toBe(3);
    },
  );

  faultTest.each([
    ['before', 2],
    ['after', 3],
  ])('after a write that failed %s it applied, the grain goes on from what is stored', async (when, next) => {
    const { Counter } = counter();
    const { silo, store } = await hostOn(new MemoryStore(), [Counter]);
    store.fault = (_, count) => count === 2 && when;
    const calls = [1, 2, 3].map(() => codeOf(silo.get(Counter, 1).add()));
    expect(await Promise.all(calls)).toEqual([1, 'OUTCOME_UNKNOWN', next]);
  });

  faultTest('a call is not answered before a save that it did not await', async () => {
    const { Counter } = counter();
    const { silo, store } = await hostOn(new MemoryStore(), [Counter]);
    store.fault = () => 'before';
    expect(await codeOf(silo.get(Counter, 1).add('forget'))).toBe('OUTCOME_UNKNOWN');
  });

  test("a reentrant grain's overlapping saves share commits, and the last wins", async () => {
    const [disk, { Counter }] = [new MemoryStore(), counter({ reentrant: true })];
    const { silo, store, crash } = await hostOn(disk, [Counter]);
    await Promise.all(Array.from({ length: 100 }, () => silo.get(Counter, 1).add()));
    if (!CLUSTER) expect(store.commits).toBeLessThan(4);
    await crash();
    expect(await (await hostOn(disk, [Counter])).silo.get(Counter, 1).add()).toBe(101);
  });

  test('an older version is upgraded by name, and a newer one is refused untouched', async () => {
    const [disk, { Counter }] = [new MemoryStore(), counter()];
    class Second extends Counter {
      static options = { version: 2, upgrade: (state, from) => void (state.note += ` from ${from}`) };
      state = { count: 0, note: 'new' };
    }
    await (await hostOn(disk, [Counter])).silo.get(Counter, 1).add();
    const second = (await hostOn(disk, [Second])).silo.get(Second, 1);
    await second.add('leave');
    expect(await second.read()).toMatchObject({ count: 2, note: 'new from 1' });
    const stored = () => entriesIn(disk);
    const before = await stored();
    expect(await codeOf((await hostOn(disk, [Counter])).silo.get(Counter, 1).add())).toBe('STORAGE_INCOMPATIBLE');
    expect([before.length, await stored()]).toEqual([1, before]);
  });
});
