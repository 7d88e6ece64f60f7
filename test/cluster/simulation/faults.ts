// The faults that a simulation draws from. Each settles once it is over, and they overlap.

import type { Mishap } from './logs.js';
import type { Disturbance } from './network.js';
import { LEASE_MS, type Stage } from './stage.js';

type Fault = (stage: Stage) => Promise<unknown>;

const DAY_MS = 24 * 3600_000;

/** As often short of the lease as past it. */
const outageMs = ({ cluster }: Stage): number => cluster.draw(2 * LEASE_MS);

async function disturb(stage: Stage, disturbance: Disturbance): Promise<void> {
  const { disturbances } = stage.cluster.network;
  disturbances.add(disturbance);
  await stage.sleep(outageMs(stage));
  disturbances.delete(disturbance);
}

/** Disturbs all that one process sends and receives. */
function disturbOne(stage: Stage, effects: Omit<Disturbance, 'affects'>): Promise<void> {
  const victim = stage.anyMachine();
  return disturb(stage, { ...effects, affects: (from, to) => from === victim || to === victim });
}

/** Has a mishap befall one of the next appends. */
const atSomeAppend =
  (mishap: Mishap): Fault =>
  (stage) =>
    stage.atAppend(1 + stage.cluster.draw(20), mishap);

export const FAULTS: Record<string, Fault> = {
  'messages are delayed': (stage) => disturbOne(stage, { delayMs: 1 + stage.cluster.draw(400) }),
  'messages are lost': (stage) => disturbOne(stage, { lossPercent: 1 + stage.cluster.draw(30) }),
  'messages are reordered': (stage) => disturbOne(stage, { delayMs: 20, reorders: true }),
  'a process is cut off': (stage) => disturbOne(stage, { lossPercent: 100 }),
  'a process is cut off one way'(stage) {
    const [victim, isDeaf] = [stage.anyMachine(), stage.cluster.draw(2)];
    return disturb(stage, { lossPercent: 100, affects: (from, to) => (isDeaf ? to : from) === victim });
  },
  'a silo reaches the logs, but no other process'(stage) {
    const victim = stage.anySilo();
    const affects: Disturbance['affects'] = (from, to) =>
      from !== 'logs' && to !== 'logs' && (from === victim) !== (to === victim);
    return disturb(stage, { lossPercent: 100, affects });
  },
  'a silo is cut off from the other silos alone'(stage) {
    const victim = stage.anySilo();
    const affects: Disturbance['affects'] = (from, to) =>
      stage.isSilo(from) && stage.isSilo(to) && (from === victim) !== (to === victim);
    return disturb(stage, { lossPercent: 100, affects });
  },
  'one process cannot reach another'(stage) {
    const [one, other] = [stage.anyMachine(), stage.anyMachine()];
    return disturb(stage, { lossPercent: 100, affects: (from, to) => from === one && to === other });
  },
  'the logs are down': (stage) => disturb(stage, { lossPercent: 100, affects: (...ends) => ends.includes('logs') }),
  'a silo freezes'(stage) {
    const durationMs = outageMs(stage);
    stage.anySilo().freeze(durationMs);
    return stage.sleep(durationMs);
  },
  'a silo crashes': async (stage) => stage.anySilo().crash(),
  'a silo crashes just before a commit': atSomeAppend('crash before'),
  'a silo crashes just after a commit': atSomeAppend('crash after'),
  async 'a silo loses the logs, and crashes with a caller'(stage) {
    const victim = stage.anySilo();
    await disturb(stage, { lossPercent: 100, affects: (from, to) => from === victim && to === 'logs' });
    victim.crash();
    await stage.crashCaller();
  },
  'a silo stops': (stage) => stage.stopSilo(),
  'a caller crashes': (stage) => stage.crashCaller(),
  async 'a wall clock steps'(stage) {
    const mostMs = [1000, 3600_000, 3 * DAY_MS][stage.cluster.draw(3)];
    stage.anyMachine().skewMs += stage.cluster.draw(2 * mostMs) - mostMs;
  },
  'an append is lost': atSomeAppend('lost'),
  'an append succeeds, and times out': atSomeAppend('unacknowledged'),
  'an append times out, and then succeeds': atSomeAppend('late'),
};
