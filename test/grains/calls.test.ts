import { Grain } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { CLUSTER } from '../support/devices.js';
import { puppet } from './puppet.js';
import { codeOf, CYCLE_MS, gate, host, ifWaiting, loneTest, settle, startRealSilo } from './support.js';

describe('turns', () => {
  test('calls run one at a time, in the order made, on one activation', async () => {
    const log = [];
    class Slow extends Grain {
      static id = 'Slow';
      async onActivate() {
        log.push('activate');
        await settle();
      }
      async work(n) {
        log.push(`start ${n}`);
        await settle();
        log.push(`end ${n}`);
        return this.context.key;
      }
    }
    await using silo = await startRealSilo([Slow]);
    const calls = [silo.get(Slow, 7).work(1), silo.get(Slow, '7').work(2), silo.get(Slow, 7).work(3)];
    expect(log).toEqual([]);
    expect(await Promise.all(calls)).toEqual(['7', '7', '7']);
    expect(log).toEqual(['activate', 'start 1', 'end 1', 'start 2', 'end 2', 'start 3', 'end 3']);
  });

  test('readonly methods interleave with each other only, and do not overtake a writer', async () => {
    const [Puppet, scripts] = puppet('P', { readonly: ['look'] });
    const [log, held] = [[], gate()];
    scripts.note = async (_, name) => (log.push(name), await held);
    scripts.save = (context) => context.save();
    const { silo } = await host([Puppet]);
    const grain = silo.get(Puppet, 1);
    const calls = [grain.look('note', 'a'), grain.look('note', 'b'), grain.run('note', 'w'), grain.look('note', 'c')];
    await settle();
    expect(log).toEqual(['a', 'b']);
    held.open();
    await Promise.all(calls);
    expect(log).toEqual(['a', 'b', 'w', 'c']);
    await expect(grain.look('save')).rejects.toThrow(/readonly/);
  });

  test('each overlapping call of a reentrant grain keeps its own context', async () => {
    const [Puppet, scripts] = puppet('P', { reentrant: true });
    const gates = [gate(), gate(), gate()];
    scripts.user = (context) => context.request.user;
    scripts.wait = async (context, n) => {
      await gates[n];
      return [context.request.user, await context.silo.get(Puppet, 1).run('user'), context.request.user];
    };
    const { silo } = await host([Puppet]);
    const calls = gates.map((_, n) => silo.get(Puppet, 1, { request: { user: n } }).run('wait', n));
    for (const n of [1, 0, 2]) await settle().then(gates[n].open);
    expect(await Promise.all(calls)).toEqual([0, 1, 2].map((n) => [n, n, n]));
  });

  test('a stateless worker grows a pool to its limit, and a free worker takes the next call', async () => {
    const gates = [gate(), gate(), gate(), gate()];
    const started = [];
    let made = 0;
    class Worker extends Grain {
      static id = 'Worker';
      static options = { statelessWorker: 3 };
      number = made++;
      async work(n) {
        started.push([n, this.number]);
        await gates[n];
      }
      async keep() {
        await this.context.save();
      }
    }
    const { silo } = await host([Worker]);
    const calls = gates.map((_, n) => silo.get(Worker, 0).work(n));
    await settle().then(gates[1].open).then(settle);
    expect(started.map(([n]) => n)).toEqual([0, 1, 2, 3]);
    expect([made, started[3][1]]).toEqual([3, started[1][1]]);
    gates.forEach((each) => each.open());
    await Promise.all(calls);
    await expect(silo.get(Worker, 0).keep()).rejects.toThrow(/stateless/);
  });

  loneTest("A cluster's calls always travel.")(
    'a call to an idle grain starts at once, unless a method is making it or others wait',
    async () => {
      const [Puppet, scripts] = puppet('P');
      const { silo } = await host([Puppet]);
      const ran = [];
      scripts.note = (context) => void ran.push(context.key);
      scripts.relay = (context, key) => {
        const call = silo.get(Puppet, key).run('note');
        ran.push(context.key);
        return call;
      };
      const call = (key, options = undefined) => silo.get(Puppet, key, options).run('note');
      await Promise.all([call('a'), call('b')]).then(() => (ran.length = 0));

      const first = silo.get(Puppet, 'a').run('relay', 'b');
      expect(ran).toEqual(['a']);
      await first;
      await Promise.all([call('a', { timeoutMs: 1000 }), call('b')]);
      expect(ran).toEqual(['a', 'b', 'a', 'b']);
    },
  );

  test('a loop of awaited calls lets timers run', async () => {
    const [Puppet, scripts] = puppet('P');
    scripts.nothing = () => {};
    await using silo = await startRealSilo([Puppet]);
    let fired = false;
    setTimeout(() => (fired = true), 1);
    for (let calls = 0; !fired && calls < 1e6; calls++) await silo.get(Puppet, 1).run('nothing');
    expect(fired).toBe(true);
  });

  test('a full mailbox refuses calls, and takes them again once it has room', async () => {
    const [Puppet, scripts] = puppet('P', { mailbox: 2 });
    scripts.one = () => 1;
    const { silo } = await host([Puppet]);
    const calls = [1, 2, 3].map(() => codeOf(silo.get(Puppet, 1).run('one')));
    expect(await Promise.all(calls)).toEqual([1, 1, 'OVERLOADED']);
    expect(await silo.get(Puppet, 1).run('one')).toBe(1);
  });
});

describe('deadlines', () => {
  async function busy() {
    const [Puppet, scripts] = puppet('P', { mailbox: 2 });
    const [held, ran] = [gate(), []];
    scripts.hold = async (context) => (await held, ran.push(context.signal.reason?.code));
    scripts.note = () => ran.push('note');
    scripts.deadline = (context) => context.deadlineMs;
    return { ...(await host([Puppet])), Puppet, held, ran };
  }

  test('a waiting call times out, never runs and leaves its mailbox', async () => {
    const { silo, clock, Puppet, held, ran } = await busy();
    const first = silo.get(Puppet, 1).run('hold');
    for (let round = 0; round < 3; round++) {
      await settle();
      const calls = [1, 2].map(() => codeOf(silo.get(Puppet, 1, { timeoutMs: 10 }).run('note')));
      await clock.advance(10);
      expect(await Promise.all(calls)).toEqual(['TIMEOUT', 'TIMEOUT'].map(ifWaiting));
    }
    held.open();
    await first.then(settle);
    expect(ran).toEqual([undefined]);
  });

  test('a running call ends as unknown at the default deadline, and keeps its turn until it returns', async () => {
    const { silo, clock, Puppet, held, ran } = await busy();
    const first = codeOf(silo.get(Puppet, 1).run('hold'));
    const second = silo.get(Puppet, 1, { timeoutMs: Infinity }).run('note');
    await clock.advance(30_000);
    expect([await first, ran]).toEqual(['OUTCOME_UNKNOWN', []]);
    held.open();
    await second;
    expect(ran).toEqual(['OUTCOME_UNKNOWN', 'note']);
  });

  test('each call of a large burst has the whole default deadline, however long the host was blocked before it', async () => {
    const { silo, clock, Puppet, held } = await busy();
    const keys = Array.from({ length: 100 }, (_, key) => key);
    await Promise.all(keys.map((key) => silo.get(Puppet, key).run('note')));
    if (!CLUSTER) clock.nowMs += 60_000;
    const codes = [];
    for (const key of keys) void codeOf(silo.get(Puppet, key).run('hold')).then((code) => codes.push(code));
    const deadlines = await Promise.all(keys.map((key) => silo.get(Puppet, -1 - key).run('deadline')));
    expect(new Set(deadlines)).toEqual(new Set([clock.now() + 30_000]));
    await clock.advance(29_900);
    expect(codes).toEqual([]);
    await clock.advance(300);
    expect(codes).toEqual(keys.map(() => 'OUTCOME_UNKNOWN'));
    held.open();
  });

  test.each([3600_000, -3600_000])('a step of the wall clock by %i ms moves no deadline', async (stepMs) => {
    const { silo, clock, Puppet, held } = await busy();
    let code;
    void codeOf(silo.get(Puppet, 1).run('hold')).then((each) => (code = each));
    clock.stepMs = stepMs;
    await clock.advance(29_000);
    expect(code).toBeUndefined();
    expect(await silo.get(Puppet, 2, { timeoutMs: 5 }).run('deadline')).toBe(clock.now() + 5);
    await clock.advance(1100);
    expect(code).toBe('OUTCOME_UNKNOWN');
    held.open();
  });

  test('a signal gives up calls that are waiting, running or not yet made', async () => {
    const { silo, clock, Puppet } = await busy();
    const controller = new AbortController();
    const grain = silo.get(Puppet, 1, { signal: controller.signal });
    expect(await silo.get(Puppet, 1, { timeoutMs: 5 }).run('deadline')).toBe(clock.now() + 5);
    const calls = [grain.run('hold').catch((error) => error), codeOf(grain.run('note'))];
    await settle();
    controller.abort('enough');
    calls.push(codeOf(grain.run('note')));
    expect(await Promise.all(calls)).toMatchObject([
      { code: 'OUTCOME_UNKNOWN', cause: 'enough' },
      ifWaiting('ABORTED'),
      'ABORTED',
    ]);
  });
});

describe('cycles', () => {
  async function ring(options) {
    const [Puppet, scripts] = puppet('P', options);
    scripts.pass = async (context, keys, method = 'run') => {
      await settle();
      return keys.length === 0 ? 'end' : context.silo.get(Puppet, keys[0])[method]('pass', keys.slice(1), method);
    };
    const hosted = await host([Puppet]);
    const outcomes = async (...calls) => {
      const all = Promise.all(calls.map((call) => call.catch((error) => error)));
      for (let i = 0; i < 5 + CYCLE_MS / 100; i++) await settle().then(() => hosted.clock.advance(100));
      return all;
    };
    return { ...hosted, Puppet, scripts, outcomes, at: (key) => hosted.silo.get(Puppet, key) };
  }

  test('A → B → A is reported with its path, and both grains go on', async () => {
    const { at, outcomes } = await ring();
    const [error] = await outcomes(at('a').run('pass', ['b', 'a']));
    expect(error.code).toBe('CALL_CYCLE');
    expect(error.message).toContain("P('a').run() → P('b').run() → P('a').run()");
    expect(await at('a').run('pass', ['b'])).toBe('end');
  });

  test('of two callers that wait for each other, one fails and the other finishes', async () => {
    const { at, outcomes } = await ring();
    const both = await outcomes(at('a').run('pass', ['b']), at('b').run('pass', ['a']));
    expect(both.map((outcome) => outcome.code ?? outcome).sort()).toEqual(['CALL_CYCLE', 'end']);
  });

  test('a reentrant grain may be in one', async () => {
    const { at, outcomes } = await ring({ reentrant: true });
    expect(await outcomes(at('a').run('pass', ['b', 'a', 'a']))).toEqual(['end']);
  });

  test('a read that a waiting writer would deadlock goes first', async () => {
    const { at, outcomes } = await ring({ readonly: ['look'] });
    expect(await outcomes(at('a').look('pass', ['b', 'a'], 'look'), at('a').run('pass', []))).toEqual(['end', 'end']);
  });

  test('a long wait, a detached call and a pool with a worker to spare are not cycles', async () => {
    const { at, scripts, Puppet, outcomes } = await ring({ statelessWorker: 2 });
    const held = gate();
    let detached;
    scripts.hold = () => held;
    scripts.kick = async (context) => {
      detached ??= context.silo.get(Puppet, 'c', { detached: true }).run('pass', ['b']);
      return held;
    };
    const calls = [at('a').run('hold'), at('a').run('pass', ['a']), at('b').run('kick'), at('b').run('kick')];
    await outcomes();
    held.open('held');
    expect(await outcomes(...calls, detached)).toEqual(['held', 'end', 'held', 'held', 'end']);
  });

  test('one through onActivate is reported', async () => {
    class Eager extends Grain {
      static id = 'Eager';
      async onActivate() {
        await this.context.silo.get(Eager, 1 - Number(this.context.key)).ping();
      }
      async ping() {}
    }
    const { silo, clock } = await host([Eager]);
    const call = codeOf(silo.get(Eager, 0).ping());
    await clock.advance(CYCLE_MS);
    expect(await call).toBe('CALL_CYCLE');
  });
});

describe('filters and the request context', () => {
  test.each([undefined, { user: 'first' }])(
    "work left by a call with the request %j never sees another's",
    async (request) => {
      const [Puppet, scripts] = puppet('P');
      const { silo } = await host([Puppet]);
      const [begun, looked] = [gate(), gate()];
      let seen;
      scripts.leave = (context) => void begun.then(() => ((seen = context.request), looked.open()));
      scripts.stay = async (context) => (begun.open(), await looked, context.request);
      await silo.get(Puppet, 1, { request }).run('leave');
      expect([await silo.get(Puppet, 1, { request: { user: 'second' } }).run('stay'), seen]).toEqual([
        { user: 'second' },
        {},
      ]);
    },
  );

  test('filters nest in order, can change a call or refuse it, and the context flows on', async () => {
    const [Puppet, scripts] = puppet('P');
    const log = [];
    scripts.show = (context, ...args) => [context.request, ...args];
    scripts.relay = (context) => context.silo.get(Puppet, 2, { request: { hop: 2 } }).run('show', 'x');
    const filters = [
      async (call, next) => {
        log.push(`${call.grain} ${call.key} ${call.method}`);
        if (!call.request.user) throw Object.assign(new Error('who?'), { code: 'DENIED' });
        call.request = { ...call.request, checked: true };
        return next();
      },
      async (call, next) => ((call.args = [...call.args, 'added']), next()),
    ];
    await using silo = await startRealSilo([Puppet], { filters });
    const reply = await silo.get(Puppet, 1, { request: { user: 'u', hop: 1 } }).run('relay');
    expect(reply).toEqual([{ user: 'u', hop: 2, checked: true }, 'x', 'added']);
    expect(await codeOf(silo.get(Puppet, 1).run('show'))).toBe('DENIED');
    expect(log).toEqual(['P 1 run', 'P 2 run', 'P 1 run']);
  });
});
