import { actor, f64, Grain, startSilo, u32 } from 'gpu-actors';
import { beforeAll, describe, expect, test } from 'vitest';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { puppet } from './puppet.js';
import { CLUSTER } from '../support/devices.js';
import { codeOf, gate, host, hostOn, ifWaiting, loneTest, settle, startRealSilo } from './support.js';

describe('stopping', () => {
  const Total = actor('Total', {
    key: u32,
    state: { sum: f64 },
    messages: { add: { args: { n: f64 }, returns: f64 } },
  });
  const totals = Total.implement({ add: ({ state }, { n }) => (state.sum += n) });

  test('calls finish and grains deactivate, and both may still use grains, actors and the device', async () => {
    const log = [];
    class Leaver extends Grain {
      static id = 'Leaver';
      async add(n) {
        await settle();
        return this.context.silo.get(Total, 1).add({ n });
      }
      async onDeactivate() {
        const { silo, key } = this.context;
        using array = await silo.device.upload(Float32Array.of(1));
        if (key === 'a') log.push(await silo.get(Leaver, 'b').add(array.length));
        log.push(key);
      }
    }
    const { silo } = await host([totals, Leaver]);
    const calls = [silo.get(Leaver, 'a').add(10), silo.get(Leaver, 'a').add(100)];
    const stopped = silo.stop();
    expect(await codeOf(silo.get(Leaver, 'a').add(1))).toBe('STOPPED');
    await stopped;
    expect([await Promise.all(calls), log]).toEqual([
      [10, 110],
      [111, 'a', 'b'],
    ]);
    expect(await codeOf(silo.get(Total, 1).add({ n: 1 }))).toBe('STOPPED');
  });

  test('a timeout cuts off a stuck grain, which can then save nothing', async () => {
    const [Puppet, scripts] = puppet('P');
    const [held, late] = [gate(), gate()];
    scripts.hold = (context) => held.then(() => late.open(codeOf(context.save())));
    const { silo } = await host([Puppet]);
    const calls = [1, 2].map(() => codeOf(silo.get(Puppet, 1).run('hold')));
    await settle().then(() => silo.stop({ timeoutMs: 0 }));
    held.open();
    expect(await Promise.all([...calls, late])).toEqual(['OUTCOME_UNKNOWN', ifWaiting('STOPPED'), 'STATE_CONFLICT']);
  });

  loneTest('Its grains call each other without end, so simulated time would never pass.')(
    'neither a method past its deadline nor grains that keep waking each other hold it up',
    async () => {
      class Restless extends Grain {
        static id = 'Restless';
        async hang() {
          await gate();
        }
        async chatter() {
          this.context.silo.get(Restless, 'chat', { detached: true }).chatter().catch(String);
        }
        async ping() {}
        async onDeactivate() {
          await this.context.silo.get(Restless, `${this.context.key}+`).ping();
        }
      }
      const { silo, clock } = await host([Restless]);
      const hung = codeOf(silo.get(Restless, 'a', { timeoutMs: 5 }).hang());
      await silo.get(Restless, 'chat').chatter();
      const stopped = silo.stop();
      await clock.advance(1200);
      await stopped;
      expect([await hung, clock.timers.size]).toEqual(['OUTCOME_UNKNOWN', 0]);
    },
  );

  test('a grain whose call ends late in a stop still deactivates, although another call hangs', async () => {
    const [late, deactivated] = [gate(), []];
    class Slow extends Grain {
      static id = 'Slow';
      async wait(hangs) {
        await (hangs ? new Promise(() => {}) : late);
      }
      async onDeactivate() {
        deactivated.push(this.context.key);
      }
    }
    const { silo, clock } = await host([Slow]);
    const calls = [silo.get(Slow, 'hung').wait(true), silo.get(Slow, 'late').wait(false)].map(codeOf);
    await settle();
    const stopped = silo.stop();
    await clock.advance(2500);
    late.open();
    await calls[1];
    await clock.advance(2500);
    expect(deactivated).toEqual(['late']);
    await silo.stop({ timeoutMs: 0 });
    await stopped;
  });

  test("a grain that another's onDeactivate wakes has time to save in its own", async () => {
    const [disk, slow] = [new MemoryStore(), gate()];
    class Heir extends Grain {
      static id = 'Heir';
      state = { gifts: 0 };
      async give(count) {
        return (this.state.gifts += count);
      }
      async onDeactivate() {
        if (this.context.key === 'first') return void (await this.context.silo.get(Heir, 'second').give(1));
        await slow;
        await this.context.save();
      }
    }
    const { silo, clock } = await hostOn(disk, [Heir], { size: { count: 1, shards: 1 } });
    await silo.get(Heir, 'first').give(0);
    const stopped = silo.stop({ timeoutMs: Infinity });
    // Longer than a shard's handover waits for methods, and within the hook's own deadline.
    await clock.advance(20_000);
    slow.open();
    await stopped;
    const next = await hostOn(disk, [Heir], { size: { count: 1, shards: 1 } });
    expect(await next.silo.get(Heir, 'second').give(0)).toBe(1);
  });
});

describe('bad input', () => {
  class Base extends Grain {
    static id = 'Plain';
    async inherited() {
      return 1;
    }
  }
  class Plain extends Base {
    helper() {
      throw new Error('it ran');
    }
    get secret() {
      return 1;
    }
    async onActivate() {}
  }

  let silo;
  beforeAll(async () => ((silo = await startRealSilo([Plain])), () => silo.stop({ timeoutMs: 0 })));

  test("a reference has the class's async methods and nothing else", async () => {
    const grain = silo.get(Plain, '');
    expect([await grain.inherited(), await silo.get(Base, 1).inherited()]).toEqual([1, 1]);
    await expect(grain.helper()).rejects.toThrow(/not async/);
    expect(grain.then).toBeUndefined();
    // A newer silo may host a class with more methods, so in a cluster only the call can be refused.
    for (const name of ['onActivate', 'secret', 'state', 'context'])
      expect(CLUSTER ? await codeOf(grain[name]()) : grain[name]).toBe(CLUSTER && 'UNKNOWN_ACTOR');
  });

  test.each([
    [{}, undefined, 'INVALID_ARGUMENT'],
    [NaN, undefined, 'INVALID_ARGUMENT'],
    ['\ud800', undefined, 'INVALID_ARGUMENT'],
    ['é'.repeat(401), undefined, 'LIMIT_EXCEEDED'],
    [1, { timeoutMs: -1 }, 'INVALID_ARGUMENT'],
    [1, { timeout: 1 }, 'INVALID_ARGUMENT'],
    [1, { request: { f() {} } }, 'INVALID_ARGUMENT'],
    [1, null, 'INVALID_ARGUMENT'],
  ])('a bad key or option rejects the call (%#)', async (key, options, code) => {
    expect(await codeOf(silo.get(Plain, key, options).inherited())).toBe(code);
  });

  test('a class that is not hosted rejects its calls, with or without other grains', async () => {
    for (const actors of [[], [puppet('P')[0]]]) {
      await using silo = await startRealSilo(actors);
      expect(await codeOf((await silo.get(Plain, 1)).inherited())).toBe('UNKNOWN_ACTOR');
      expect(() => silo.get(Date, 1)).toThrow(/not a grain class/);
    }
  });

  const Thenable = class extends Base {
    async then() {}
  };
  test.each([
    [{ actors: [class extends Grain {}] }, 'INVALID_SCHEMA', /no id/],
    [{ actors: [Base, Plain] }, 'INVALID_ARGUMENT', /Two of/],
    [{ actors: [Thenable] }, 'INVALID_SCHEMA', /then/],
    [{ actors: [puppet('P', { reentrent: true })[0]] }, 'INVALID_SCHEMA', /reentrent/],
    [{ actors: [puppet('P', { readonly: ['peek'] })[0]] }, 'INVALID_SCHEMA', /peek/],
    [{ actors: [puppet('P', { device: { kind: 'gpu' } })[0]] }, 'DEVICE_NOT_FOUND', /needs the device/],
    [{ actors: [puppet('P', { device: { memoryBytes: 2 ** 50 } })[0]] }, 'DEVICE_NOT_FOUND', /needs the device/],
    [{ actors: [], grains: { idleMs: 0 } }, 'INVALID_ARGUMENT', /idleMs/],
  ])('a bad class or setting is refused at the start (%#)', async (options, code, message) => {
    const expected = { code, message: expect.stringMatching(message) };
    // A cluster waits for a silo whose device suits the class.
    const device = code === 'DEVICE_NOT_FOUND' ? 'cpu' : (CLUSTER ?? 'cpu');
    await expect(startSilo({ ...options, device })).rejects.toMatchObject(expected);
  });

  test('a class whose device needs are met is hosted', async () => {
    const [Puppet, scripts] = puppet('P', { device: { kind: 'cpu', backend: 'cpu', memoryBytes: 1024 } });
    scripts.backend = (context) => context.silo.device.info.backend;
    expect(await (await host([Puppet])).silo.get(Puppet, 1).run('backend')).toBe('cpu');
  });
});
