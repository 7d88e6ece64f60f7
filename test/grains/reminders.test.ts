import { Grain } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { MemoryStore } from '../../src/storage/memory-store.js';
import { CLUSTER } from '../support/devices.js';
import { codeOf, faultTest, gate, host, hostOn, keysIn, settle } from './support.js';

function alarm() {
  const [ticks, script] = [[], { held: gate(), activations: 0 }];
  class Alarm extends Grain {
    static id = 'Alarm';
    state = { rung: 0 };
    async onActivate() {
      script.activations++;
    }
    async onReminder(name) {
      ticks.push(name);
      await script.tick?.(this);
    }
    async use(method, ...args) {
      return this.context[method](...args);
    }
    async holdThen(method, ...args) {
      await script.held;
      await this.context[method](...args);
    }
    async startTimer(schedule) {
      this.timer = this.context.setTimer(() => this.onReminder('timer'), schedule);
    }
    async holdThenStopTimer() {
      await script.held;
      this.timer[Symbol.dispose]();
    }
    async rung() {
      return this.state.rung;
    }
  }
  return { Alarm, ticks, script };
}

describe('timers', () => {
  test('tick on schedule, report errors, and end with an activation that they do not prolong', async () => {
    const { Alarm, ticks, script } = alarm();
    script.tick = () => ticks.length === 2 && Promise.reject(new Error('once'));
    const { silo, clock, errors } = await host([Alarm], { idleMs: 1000 });
    await silo.get(Alarm, 1).startTimer({ delayMs: 10, periodMs: 100 });
    await clock.advance(210);
    expect([ticks.length, errors]).toMatchObject([3, [{ method: 'timer', error: { message: 'once' } }]]);
    await clock.advance(5000);
    expect([ticks.length, script.activations]).toEqual([10, 1]);
    if (!CLUSTER) expect(clock.timers.size).toBe(0);
  });

  test('a tick waits its turn, and does not run once its timer is disposed of', async () => {
    const { Alarm, ticks, script } = alarm();
    const { silo, clock } = await host([Alarm]);
    await silo.get(Alarm, 1).startTimer({ periodMs: 10 });
    const call = silo.get(Alarm, 1).holdThenStopTimer();
    await clock.advance(100);
    script.held.open();
    await call.then(() => clock.advance(100));
    expect(ticks).toEqual([]);
  });

  test('a waiting tick does not wake a grain that has deactivated', async () => {
    const { Alarm, ticks, script } = alarm();
    const { silo, clock } = await host([Alarm]);
    await silo.get(Alarm, 1).startTimer({ delayMs: 10 });
    const call = silo.get(Alarm, 1).holdThen('deactivate');
    await clock.advance(100);
    script.held.open();
    await call.then(() => clock.advance(100));
    expect([ticks, script.activations]).toEqual([[], 1]);
  });
});

describe('reminders', () => {
  test('wake a grain, and a single one then leaves nothing behind', async () => {
    const [disk, { Alarm, ticks, script }] = [new MemoryStore(), alarm()];
    const { silo, clock } = await hostOn(disk, [Alarm], { idleMs: 100 });
    // A cluster would have to simulate every heartbeat of those 60 days.
    const delayMs = CLUSTER ? 10_000 : 60 * 86_400_000;
    await silo.get(Alarm, 1).use('setReminder', 'once', { delayMs });
    await clock.advance(delayMs - 1);
    expect(ticks).toEqual([]);
    await clock.advance(10_000);
    expect([ticks, script.activations, await keysIn(disk)]).toEqual([['once'], 2, []]);
  });

  test('survive a crash, and all the missed ticks are one, which keeps the rhythm', async () => {
    const [disk, { Alarm, ticks }] = [new MemoryStore(), alarm()];
    const first = await hostOn(disk, [Alarm]);
    const startMs = first.clock.now();
    await first.silo.get(Alarm, 1).use('setReminder', 'beat', { periodMs: 10_000 });
    await first.clock.advance(25_000);
    await first.crash();
    const { clock } = first;
    await clock.advance(startMs + 1_000_400 - clock.now());
    const { silo } = await hostOn(disk, [Alarm], { clock });
    await clock.advance(500);
    expect(ticks.length).toBe(3);
    expect(await silo.get(Alarm, 1).use('reminders')).toEqual([
      { name: 'beat', dueMs: startMs + 1_010_000, periodMs: 10_000 },
    ]);
  });

  test.each(['while its tick waits', 'by its own tick'])('one cancelled %s stays cancelled', async (when) => {
    const [disk, { Alarm, ticks, script }] = [new MemoryStore(), alarm()];
    const own = when === 'by its own tick';
    script.tick = (grain) => grain.context.cancelReminder('beat').then(() => grain.context.save());
    const { silo, clock } = await hostOn(disk, [Alarm]);
    await silo.get(Alarm, 1).use('setReminder', 'beat', { periodMs: 100 });
    const call = own || silo.get(Alarm, 1).holdThen('cancelReminder', 'beat');
    await clock.advance(150);
    script.held.open();
    await call;
    await clock.advance(1000);
    expect([ticks.length, await keysIn(disk, 'reminder')]).toEqual([own ? 1 : 0, []]);
  });

  test('one that its own tick sets again follows the new schedule', async () => {
    const { Alarm, ticks, script } = alarm();
    script.tick = (grain) => grain.context.setReminder('again', { delayMs: 1000 });
    const { silo, clock } = await hostOn(new MemoryStore(), [Alarm]);
    await silo.get(Alarm, 1).use('setReminder', 'again', { periodMs: 10 });
    await clock.advance(2500);
    expect(ticks.length).toBe(3);
  });

  test('a tick that throws is tried again, and one that overruns its deadline is not', async () => {
    const { Alarm, ticks, script } = alarm();
    script.tick = () => (ticks.length < 3 ? Promise.reject(new Error('not yet')) : script.held);
    const { silo, clock, errors } = await host([Alarm]);
    await silo.get(Alarm, 1).use('setReminder', 'once', { delayMs: 0 });
    await clock.advance(31_000);
    script.held.open();
    await clock.advance(5000);
    expect(ticks.length).toBe(3);
    expect(errors.map(({ error }) => error.code ?? error.message)).toEqual(['not yet', 'not yet', 'OUTCOME_UNKNOWN']);
  });

  faultTest.each([
    ['before', true],
    ['after', true],
    ['before', false],
    ['after', false],
  ])('a tick that saves counts once if the store fails %s its commit (crash: %s)', async (when, crashes) => {
    const [disk, { Alarm, script }] = [new MemoryStore(), alarm()];
    script.tick = (grain) => (grain.state.rung++, grain.context.save());
    let hosted = await hostOn(disk, [Alarm]);
    const { store, clock } = hosted;
    await hosted.silo.get(Alarm, 1).use('setReminder', 'once', { delayMs: 10 });
    store.fault = (_, count) => count === 2 && ((store.crashed = crashes), when);
    await clock.advance(10);
    if (crashes) hosted = await hosted.crash().then(() => hostOn(disk, [Alarm], { clock }));
    await clock.advance(1000);
    expect([await hosted.silo.get(Alarm, 1).rung(), await keysIn(disk, 'reminder')]).toEqual([1, []]);
  });

  faultTest('a change that the store refuses leaves the old reminder running', async () => {
    const { Alarm, ticks } = alarm();
    const { silo, clock, store } = await hostOn(new MemoryStore(), [Alarm]);
    await silo.get(Alarm, 1).use('setReminder', 'once', { delayMs: 100 });
    store.fault = (_, count) => count === 2 && 'before';
    expect(await codeOf(silo.get(Alarm, 1).use('cancelReminder', 'once'))).toBe('OUTCOME_UNKNOWN');
    await clock.advance(1000).then(settle);
    expect(ticks).toEqual(['once']);
  });

  test('bad names and schedules are refused', async () => {
    const { Alarm } = alarm();
    const grain = (await host([Alarm])).silo.get(Alarm, 1);
    for (const args of [['', { delayMs: 1 }], ['a'], ['a', {}], ['a', { periodMs: 0 }], ['a', { delayMs: NaN }]])
      expect(await codeOf(grain.use('setReminder', ...args))).toBe('INVALID_ARGUMENT');
  });
});
