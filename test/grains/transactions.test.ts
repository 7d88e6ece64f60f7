import { Grain } from 'gpu-actors';
import { beforeAll, describe, expect, test } from 'vitest';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { REFUSED_CALLS } from './refused-calls.js';
import { CLUSTER } from '../support/devices.js';
import { codeOf, CYCLE_MS, faultTest, gate, host, hostOn, seeded, settle, startRealSilo } from './support.js';

let held;

class Account extends Grain {
  static id = 'Account';
  static options = { readonly: ['balance', 'history'] };
  state = { balance: 100, history: [] };
  async add(amount) {
    this.state.balance += amount;
    if (this.state.balance < 0) throw new Error('overdrawn');
    await this.context.save();
  }
  async pay(to, amount) {
    await this.add(-amount);
    await this.context.silo.get(Account, to).add(amount);
  }
  async holdThenAsk(other) {
    await held;
    this.state.balance += 1000;
    return other && this.context.silo.get(Account, other).balance();
  }
  async append(id, pauses) {
    const before = [...this.state.history];
    for (let i = 0; i < pauses; i++) await new Promise(setImmediate);
    this.state.history = [...before, id];
    await this.context.save();
    return before;
  }
  async transact(keys) {
    await this.context.silo.transaction((tx) => Promise.all(keys.map((key) => tx.get(Account, key).add(1))));
  }
  async use(method, ...args) {
    return this.context[method](...args);
  }
  async balance() {
    return this.state.balance;
  }
  async history() {
    return this.state.history;
  }
}

const balances = (silo, ...keys) => Promise.all(keys.map((key) => silo.get(Account, key).balance()));
const transfer = (silo, from, to, amount, options?) =>
  silo.transaction(async (tx) => {
    await tx.get(Account, to).add(amount);
    await tx.get(Account, from).add(-amount);
    return amount;
  }, options);

describe('one transaction', () => {
  /** For the tests that change nothing. */
  let shared;
  beforeAll(async () => ((shared = await startRealSilo([Account])), () => shared.stop({ timeoutMs: 0 })));

  test('saves all its grains in one commit, nested and unawaited calls too', async () => {
    const disk = new MemoryStore();
    const { silo, store, crash } = await hostOn(disk, [Account]);
    await silo.transaction(async (tx) => void tx.get(Account, 'a').pay('b', 30));
    await silo.transaction((tx) => tx.get(Account, 'a').balance());
    if (!CLUSTER) expect(store.commits).toBe(1);
    await crash();
    expect(await balances((await hostOn(disk, [Account])).silo, 'a', 'b')).toEqual([70, 130]);
  });

  test('is rolled back by a throw, and by a failed call even if that is caught', async () => {
    const { silo, store } = await hostOn(new MemoryStore(), [Account]);
    expect(await codeOf(transfer(silo, 'a', 'b', 101))).toBe('overdrawn');
    const caught = silo.transaction((tx) => tx.get(Account, 'a').pay('b', 101).catch(String));
    await expect(caught).rejects.toMatchObject({ code: 'TRANSACTION_ABORTED', cause: { message: 'overdrawn' } });
    expect(await balances(silo, 'a', 'b')).toEqual([100, 100]);
    if (!CLUSTER) expect(store.commits).toBe(0);
  });

  test.each(REFUSED_CALLS)('is rolled back by a call with %s, even if that is caught', async (_, call) => {
    const silo = shared;
    const work = (tx) =>
      tx
        .get(Account, 'a')
        .add(-1)
        .then(() => call(tx, Account).catch(String));
    expect([await codeOf(silo.transaction(work)), await balances(silo, 'a')]).toEqual(['TRANSACTION_ABORTED', [100]]);
  });

  test('hides its changes until it ends, and keeps its grains active', async () => {
    const { silo, clock } = await host([Account], { idleMs: 10, maxActivations: 1 });
    const pause = gate();
    const done = silo.transaction((tx) =>
      tx
        .get(Account, 'a')
        .pay('b', 1)
        .then(() => pause),
    );
    await clock.advance(100);
    let seen;
    const read = balances(silo, 'a', 'b').then((values) => (seen = values));
    await settle();
    expect(seen).toBeUndefined();
    pause.open();
    expect(await done.then(() => read)).toEqual([99, 101]);
  });

  test('that times out is rolled back, once the method that is running has ended', async () => {
    const { silo, clock } = await host([Account]);
    held = gate();
    const work = (tx) =>
      tx
        .get(Account, 'a')
        .add(5)
        .then(() => tx.get(Account, 'b').holdThenAsk());
    const done = codeOf(silo.transaction(work, { timeoutMs: 50 }));
    await clock.advance(50);
    expect([await done, await balances(silo, 'a')]).toEqual(['TIMEOUT', [100]]);
    held.open();
    expect(await balances(silo, 'b')).toEqual([100]);
  });

  faultTest('that is given up during its commit is of unknown outcome, and stop() waits for that commit', async () => {
    const disk = new MemoryStore();
    const { silo, store } = await hostOn(disk, [Account]);
    const [sync, controller] = [gate(), new AbortController()];
    store.fault = () => (controller.abort(), sync);
    expect(await codeOf(transfer(silo, 'a', 'b', 1, { signal: controller.signal }))).toBe('OUTCOME_UNKNOWN');
    await Promise.all([silo.stop(), settle().then(sync.open)]);
    expect(await balances((await hostOn(disk, [Account])).silo, 'a', 'b')).toEqual([99, 101]);
  });

  test('refuses nesting, late calls and what cannot be rolled back', async () => {
    const silo = shared;
    for (const [method, ...args] of [
      ['transact', []],
      ['use', 'clear'],
      ['use', 'cancelReminder', 'r'],
    ])
      expect(await codeOf(silo.transaction((tx) => tx.get(Account, 'a')[method](...args)))).toBe('INVALID_ARGUMENT');
    const { late } = await silo.transaction(async (tx) => ({ late: tx.get(Account, 'a') }));
    expect(await codeOf(late.add(1))).toBe('TRANSACTION_ABORTED');
    expect(await codeOf(silo.transaction(1))).toBe('INVALID_ARGUMENT');
  });
});

describe('waiting', () => {
  test('transfers in opposite directions finish with no clock to break a deadlock', async () => {
    const { silo } = await hostOn(new MemoryStore(), [Account]);
    await Promise.all(Array.from({ length: 51 }, (_, i) => transfer(silo, 'ab'[i % 2], 'ba'[i % 2], 1)));
    expect(await balances(silo, 'a', 'b')).toEqual([99, 101]);
  });

  test('a transaction gives way to a plain call that it is deadlocked with', async () => {
    const { silo, clock } = await host([Account]);
    held = gate();
    const plain = silo.get(Account, 'a').holdThenAsk('b');
    const done = transfer(silo, 'a', 'b', 1);
    await settle().then(held.open);
    await clock.advance(CYCLE_MS);
    expect([await plain, await done, await balances(silo, 'a', 'b')]).toEqual([100, 1, [1099, 101]]);
  });

  test('a grain can run a transaction on others, and one that includes itself is a cycle', async () => {
    const { silo, clock } = await host([Account]);
    await silo.get(Account, 'a').transact(['b', 'c']);
    const cyclic = codeOf(silo.get(Account, 'a').transact(['b', 'a']));
    await clock.advance(CYCLE_MS);
    expect([await cyclic, await balances(silo, 'a', 'b', 'c')]).toEqual(['CALL_CYCLE', [100, 101, 101]]);
  });
});

describe('histories', () => {
  class Reentrant extends Account {
    static options = { ...Account.options, reentrant: true };
  }

  /** Each transaction appends its ID to some lists and reads others, so the lists show the order that it took effect in. */
  test.each([1, 2, 3, 4, 5, 6])('concurrent transactions are strictly serializable (seed %i)', async (seed) => {
    const random = seeded(seed);
    const Type = seed % 2 ? Account : Reentrant;
    const { silo } = await hostOn(new MemoryStore(), [Type], { maxActivations: 3 });
    const committed = [];
    let [ids, time, runs] = [0, 0, 0];
    async function client() {
      for (let i = 0; i < 25; i++) {
        const [id, began, fails, together] = [++ids, ++time, random(8) === 0, random(2) === 0];
        const keys = [...new Set([random(5), random(5), random(5)])];
        const steps = keys.map((key) => ({ key, writes: random(3) > 0, pauses: random(3) }));
        const act = async (source, { key, writes, pauses }) => {
          const grain = source.get(Type, key);
          return { key, writes, saw: await (writes ? grain.append(id, pauses) : grain.history()) };
        };
        const work = async (tx) => {
          runs++;
          const seen = together ? await Promise.all(steps.map((step) => act(tx, step))) : [];
          if (!together) for (const step of steps) seen.push(await act(tx, step));
          if (fails) throw new Error('changed its mind');
          return seen;
        };
        const isPlain = Type === Account && random(6) === 0;
        const seen = await codeOf(isPlain ? act(silo, steps[0]).then((one) => [one]) : silo.transaction(work));
        if (typeof seen === 'string') expect(seen).toBe('changed its mind');
        else committed.push({ id, began, ended: ++time, seen });
      }
    }
    await Promise.all(Array.from({ length: 8 }, client));
    expect(runs).toBeGreaterThan(ids);

    // Builds a serial order that explains every read, and in which nothing precedes what ended before it began.
    const lists = [[], [], [], [], []];
    const isCurrent = ({ key, saw }) => saw.join() === lists[key].join();
    const left = new Set(committed);
    const canGo = (tx) =>
      tx.seen.every(isCurrent) &&
      [...left].every((other) => {
        const overwrites = (step) => isCurrent(step) && tx.seen.some(({ key, writes }) => writes && key === step.key);
        return other === tx || (other.ended > tx.began && !other.seen.some(overwrites));
      });
    for (let tx; (tx = [...left].find(canGo)); left.delete(tx))
      for (const { key, writes } of tx.seen) if (writes) lists[key].push(tx.id);
    expect([...left]).toEqual([]);
    expect(await Promise.all(lists.map((_, key) => silo.get(Type, key).history()))).toEqual(lists);
  });

  const TRANSFERS = 8;
  faultTest.each([
    ['before', true],
    ['after', true],
    ['before', false],
    ['after', false],
  ])('whichever commit fails %s it applies, each transfer is whole or absent (crash: %s)', async (when, crashes) => {
    for (let failing = 1; failing <= TRANSFERS; failing++) {
      const [disk, random] = [new MemoryStore(), seeded(failing)];
      const first = await hostOn(disk, [Account]);
      first.store.fault = (_, count) => count === failing && ((first.store.crashed = crashes), when);
      const outcomes = await Promise.all(
        Array.from({ length: TRANSFERS }, (_, id) => {
          const from = random(4);
          const keys = [from, (from + 1 + random(3)) % 4];
          const work = async (tx) => {
            await tx.get(Account, keys[0]).pay(keys[1], id);
            for (const key of keys) await tx.get(Account, key).append(id, 0);
          };
          return codeOf(first.silo.transaction(work));
        }),
      );
      const { silo } = crashes ? await first.crash().then(() => hostOn(disk, [Account])) : first;
      const marks = (await Promise.all([0, 1, 2, 3].map((key) => silo.get(Account, key).history()))).flat();
      const counts = outcomes.map((_, id) => marks.filter((mark) => mark === id).length);
      outcomes.forEach((outcome, id) => expect(outcome === undefined ? [2] : [0, 2]).toContain(counts[id]));
      const answered = outcomes.filter((outcome) => outcome === undefined).length;
      expect(marks.length / 2).toBe(answered + (when === 'after' ? 1 : 0));
      expect((await balances(silo, 0, 1, 2, 3)).reduce((a, b) => a + b)).toBe(400);
      await silo.stop();
    }
  });
});
