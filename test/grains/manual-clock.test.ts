import { startSilo } from 'gpu-actors';
import { describe, expect, onTestFinished, test } from 'vitest';
import { decode } from '../../src/grains/encoding.js';
import { TickQueue } from '../../src/grains/tick-queue.js';
import { startWith } from '../../src/silo/start-direct.js';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { SimulatedCluster } from '../cluster/simulation/cluster.js';
import { temporaryFolder } from '../support/folder.js';
import { metronome } from './metronome.js';
import { codeOf, FaultyStore, gate, ManualClock, seeded, settle } from './support.js';

/** `wall` is the real clock, which moves only when it is told to. */
async function lone({ Metronome }, { store = undefined, ...options } = {}) {
  const [wall, errors] = [new ManualClock(), []];
  const grains = { onError: (error) => errors.push(error) };
  const all = { actors: [Metronome], device: 'cpu', clock: 'manual', grains, ...options };
  const silo = await startWith(all, { store, clock: wall });
  onTestFinished(() => silo.stop({ timeoutMs: 0 }));
  return { silo, wall, errors, grain: (key) => silo.get(Metronome, key) };
}

const timesOf = (ticks) => ticks.map((tick) => Number(tick.split(' ')[2]));

test('the queue gives what sorting gives, whatever is removed', () => {
  const [queue, draw] = [new TickQueue(), seeded(1)];
  let entries = [];
  for (let nowMs = 0; nowMs < 200; nowMs += 10) {
    for (let i = 0; i < 40; i++) {
      const entry = { atMs: nowMs + draw(80), name: 'abc'[draw(3)] };
      entries.push(Object.assign(entry, { remove: queue.add(entry.atMs, entry.name, entry) }));
      if (draw(3) === 0) entries.splice(draw(entries.length), 1)[0].remove();
    }
    const due = entries.filter(({ atMs }) => atMs <= nowMs);
    expect(queue.takeUntil(nowMs)).toEqual(due.sort((a, b) => a.atMs - b.atMs || a.name.localeCompare(b.name)));
    for (const { remove } of due) remove();
    entries = entries.filter(({ atMs }) => atMs > nowMs);
  }
});

test('ticks run in order of time, one for each period, however the time is stepped', async () => {
  async function ticksWith(stepMs) {
    const made = metronome();
    const { silo, grain, errors } = await lone(made, { store: new FaultyStore() });
    made.script.tick = (context, name) => {
      if (name === 'flaky' && context.now < 200) throw new Error('not yet');
      // These are not awaited, and the time still waits for them.
      if (name === 'slow') void context.setReminder('soon', { delayMs: 3 });
      if (name === 'soon') void context.setReminder('at-once', { delayMs: 0 });
    };
    await grain('a').remind('slow', { periodMs: 70 });
    await grain('a').remind('quick', { periodMs: 17.5 });
    await grain('b').time({ delayMs: 1, periodMs: 50 });
    await grain('c').remind('flaky', { delayMs: 2 });
    for (let nowMs = stepMs; nowMs <= 350; nowMs += stepMs) await silo.advance(nowMs);
    expect(errors).toHaveLength(2);
    return made.ticks;
  }
  const ticks = await ticksWith(350);
  const named = (name) => timesOf(ticks.filter((tick) => tick.includes(name)));
  expect(timesOf(ticks)).toEqual(timesOf(ticks).sort((a, b) => a - b));
  expect(named('quick')).toEqual(Array.from({ length: 20 }, (_, i) => Math.ceil(17.5 * (i + 1))));
  expect(named('timer')).toEqual([1, 51, 101, 151, 201, 251, 301]);
  expect(named('flaky')).toEqual([2, 102, 302]);
  expect(ticks.filter((tick) => / 7\d$/.test(tick))).toEqual(['a quick 70', 'a slow 70', 'a soon 73', 'a at-once 73']);
  for (const stepMs of [1, 35]) expect(await ticksWith(stepMs)).toEqual(ticks);
});

test('real time fires no tick, but still ends calls and idle grains, and a tick that is due now needs no advance', async () => {
  const made = metronome();
  const { silo, grain, wall } = await lone(made, { grains: { idleMs: 5000 } });
  await grain('a').time({ delayMs: 10 });
  await grain('b').remind('late', { delayMs: 10 });
  await grain('b').remind('now', { delayMs: 0 });
  await wall.advance(10_000);
  expect(made.ticks).toEqual(['b now 0']);

  const held = gate();
  made.script.tick = () => held;
  await grain('b').remind('later', { delayMs: 20 });
  const outcome = codeOf(silo.advance(1e9, { timeoutMs: 100 }));
  await wall.advance(100);
  expect(await outcome).toBe('OUTCOME_UNKNOWN');
  held.open();
  await settle();
  expect([made.ticks, (await grain('b').read()).now]).toEqual([['b now 0', 'b late 10'], 10]);
  await silo.advance(1e9);
  expect(made.ticks.slice(2)).toEqual(['b later 20']);
});

test('a stop finishes an advance, and bad input moves nothing', async () => {
  const made = metronome();
  const { silo, grain } = await lone(made);
  await grain('a').remind('beat', { periodMs: 1 });
  for (const args of [[NaN], [5, { timeoutMs: -1 }]])
    expect(await codeOf(silo.advance(...args))).toBe('INVALID_ARGUMENT');
  expect([await codeOf(silo.advance(5, { signal: AbortSignal.abort() })), made.ticks]).toEqual(['ABORTED', []]);
  await Promise.all([silo.advance(100), silo.stop()]);
  expect([made.ticks.length, await codeOf(silo.advance(200))]).toEqual([100, 'STOPPED']);
});

test('a crash at any commit of an advance loses no tick, repeats none, and leaves no tick ahead of the time', async () => {
  for (let commits = 1; commits <= 9; commits++) {
    const [made, store] = [metronome(), new FaultyStore()];
    const first = await lone(made, { store });
    await first.grain('a').remind('beat', { periodMs: 10 });
    const last = store.commits + commits;
    store.fault = (_, count) => count === last && ((store.crashed = true), 'after');
    await expect(first.silo.advance(45)).rejects.toThrow();
    await first.silo.stop({ timeoutMs: 0 });

    const { silo, grain } = await lone(made, { store: new FaultyStore(store.disk) });
    const { now, count } = await settle().then(() => grain('a').read());
    expect(count).toBe(Math.floor(now / 10));
    await silo.advance(45);
    expect(await grain('a').read()).toEqual({ now: 45, count: 4 });
  }
});

test('a manual reminder is not misread: the real clock has to be asked for, and format 1 refuses it', async () => {
  const [made, store] = [metronome(), new MemoryStore()];
  const first = await lone(made, { store });
  await first.grain('a').remind('beat', { periodMs: 10 });
  await first.silo.stop();
  const [{ value }] = await store.range(['reminder']);
  expect(() => decode(value, 'It')).toThrow(/stored by a newer/);
  expect(await codeOf(lone(made, { store, clock: undefined }))).toBe('STORAGE_INCOMPATIBLE');

  const real = await lone(made, { store, clock: 'real' });
  await real.wall.advance(0);
  await real.silo.stop();
  expect(made.ticks).toEqual(['a beat 1000000']);
  expect((await (await lone(made, { store, clock: undefined })).grain('a').read()).count).toBe(1);
});

test.each([{ device: 'cpu' }, { devices: ['cpu', 'cpu'] }])(
  'on %j, grains that are new to a folder start at its time, and keep theirs',
  async (place) => {
    const [{ Metronome, ticks }, storage] = [metronome(), temporaryFolder()];
    async function run(actors, work) {
      await using silo = await startSilo({ actors, ...place, storage, clock: 'manual' });
      await work(silo);
    }
    await run([], (silo) => silo.advance(1000));
    await run([Metronome], (silo) =>
      silo
        .get(Metronome, 'a')
        .remind('beat', { periodMs: 10 })
        .then(() => silo.advance(1015)),
    );
    await run([Metronome], async (silo) => {
      expect(await silo.get(Metronome, 'a').read()).toEqual({ now: 1015, count: 1 });
      await silo.advance(1030);
    });
    expect(timesOf(ticks)).toEqual([1010, 1020, 1030]);
  },
);

function simulated({ Metronome }) {
  const cluster = new SimulatedCluster({ latencyMs: 2 });
  onTestFinished(() => cluster[Symbol.dispose]());
  const options = { actors: [Metronome], shards: 3, clock: 'manual' };
  const start = (own = {}, machine = undefined) => cluster.run(cluster.startSilo({ ...options, ...own }, machine));
  return { cluster, start, run: (work) => cluster.run(work) };
}

describe.each(['a lone silo', 'a cluster'])('an advance that a grain of %s makes', (kind) => {
  test.each(['a tick', 'a tick, through the silo itself', "a tick's call", 'a call'])(
    'in %s does not wait for ticks, which then run in their turn',
    async (place) => {
      const made = metronome();
      const { start, run } = kind === 'a cluster' ? simulated(made) : { run: (work) => work };
      const silo = await (start?.() ?? lone(made).then(({ silo }) => silo));
      const grain = silo.get(made.Metronome, 'a');
      const advance = {
        'a tick': (context) => context.silo.advance(30),
        'a tick, through the silo itself': () => silo.advance(30),
        "a tick's call": (context) => context.silo.get(made.Metronome, 'b').advance(30),
      }[place];
      made.script.tick = async (context) => {
        if (context.now === 10) await advance?.(context);
        made.ticks.push(`a ended ${context.now}`);
      };
      await run(grain.remind('beat', { periodMs: 10 }));
      await run(advance ? silo.advance(10) : grain.advance(30));
      await run(silo.advance(0));
      expect(timesOf(made.ticks)).toEqual([10, 10, 20, 20, 30, 30]);
    },
  );
});

describe('in a cluster', () => {
  const KEYS = ['a', 'b', 'c', 'd', 'e', 'f'];

  test("a client's advance outlasts a crash and a handover, and each tick counts once", async () => {
    const made = metronome();
    const { cluster, start, run } = simulated(made);
    const machine = cluster.newMachine('first');
    await start({}, machine);
    const client = await run(cluster.connect());
    const each = (call) => run(Promise.all(KEYS.map((key) => call(client.get(made.Metronome, key)))));
    await each((grain) => grain.remind('beat', { periodMs: 10 }));
    const reached = (atMs) => new Promise((resolve) => (made.script.tick = ({ now }) => now >= atMs && resolve()));

    const advancing = client.advance(305, { timeoutMs: Infinity });
    await run(reached(50));
    machine.crash();
    const second = await start();
    await run(reached(150));
    await Promise.all([run(second.stop()), start()]);
    await run(advancing);
    expect(await each((grain) => grain.read())).toEqual(KEYS.map(() => ({ now: 305, count: 30 })));
  });

  test('a shard is asked again until it is there, and keeps its manual time from the real clock', async () => {
    const made = metronome();
    const { cluster, start, run } = simulated(made);
    const silo = await start({ shards: 1 });
    await run(silo.get(made.Metronome, 'a').time({ periodMs: 1 }));
    await run(silo.get(made.Metronome, 'a').remind('late', { delayMs: 1000 }));
    await run(silo.advance(300));
    await run(silo.stop());
    expect(made.ticks).toHaveLength(300);

    const real = start({ shards: 1, clock: undefined });
    const read = real.then((silo) => cluster.run(silo.get(made.Metronome, 'a').read()));
    await expect(read).rejects.toMatchObject({ code: 'STORAGE_INCOMPATIBLE' });
    expect(made.ticks).toHaveLength(300);
  });
});
