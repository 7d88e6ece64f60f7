// The chaos run's workload and checks, on a simulated cluster.

import { Load } from '../../../scripts/chaos/cluster/load.js';
import type { Trial } from '../../../scripts/chaos/kills.js';
import { SimulatedCluster } from './cluster.js';
import { FAULTS } from './faults.js';
import type { Mishap } from './logs.js';
import { makeReplayable } from './replayable.js';
import { LEASE_MS, Stage } from './stage.js';

/** A long run is many short ones, so that a failure is quick to replay. */
const FAULTS_PER_SEED = 100;
/** So many faults may overlap, and then the cluster has to heal. */
const FAULTS_PER_BURST = 10;
const MAX_GAP_MS = 300;
/** Well under a call's deadline, so that one which is answered only by timing out is a failure. */
const MAX_HEALING_MS = 15_000;

export interface Outcome {
  readonly traceHash: string;
  readonly simulatedMs: number;
  readonly calls: Load['outcomes'];
}

type Script = (stage: Stage, load: Load) => Promise<void>;

/** Runs a script on a new cluster, and throws unless that then answers, and what its callers were told holds up. */
export async function simulate(seed: number, script: Script, onTrace?: (line: string) => void): Promise<Outcome> {
  // With small messages, commits and heartbeats go in several parts.
  const maxMessageBytes = seed % 4 === 0 ? 1024 : undefined;
  // Most seeds make few calls, to leave time for many faults, and some make enough to contend.
  const maxPauseMs = seed % 5 === 0 ? 300 : 1500;
  using cluster = new SimulatedCluster({ seed, latencyMs: 3, leaseMs: LEASE_MS, maxMessageBytes, onTrace });
  const restore = makeReplayable(cluster.random, cluster.fail);
  const stage = new Stage(cluster);
  const load = new Load(stage.clients, cluster.draw, cluster.clock, maxPauseMs);
  async function play(): Promise<void> {
    await stage.start();
    await load.prepare();
    await script(stage, load);
    await stage.silosUp();
    await load.stop();
    await load.check();
  }
  process.on('unhandledRejection', cluster.fail);
  try {
    await cluster.run(play(), 3600_000);
    cluster.trace(JSON.stringify(load.outcomes));
    return { traceHash: cluster.traceHash, simulatedMs: cluster.nowMs, calls: load.outcomes };
  } finally {
    load.close();
    process.off('unhandledRejection', cluster.fail);
    restore();
  }
}

/** Draws faults from the seed. A failure says how to replay it. */
export async function simulateFaults(seed: number, faults: number, onTrace?: (line: string) => void): Promise<Outcome> {
  const kinds = Object.entries(FAULTS);
  const script: Script = async (stage, load) => {
    const { draw, trace, fail } = stage.cluster;
    load.start();
    for (let left = faults; left > 0;) {
      const burst: Promise<unknown>[] = [];
      for (; left > 0 && burst.length < FAULTS_PER_BURST; left--) {
        await stage.sleep(draw(MAX_GAP_MS));
        const [name, cause] = kinds[draw(kinds.length)];
        trace(`Fault: ${name}`);
        burst.push(cause(stage).catch(fail));
      }
      await Promise.race([Promise.all(burst), load.failed]);
      trace('The faults are over.');
      await load.progress(MAX_HEALING_MS);
    }
  };
  return simulate(seed, script, onTrace).catch((cause: Error) => {
    const command = `npm run chaos -- --simulated --seed ${seed} --faults ${faults}`;
    throw new Error(`Seed ${seed} failed: ${cause.message}\nTo replay it: ${command}`, { cause });
  });
}

/**
 * Makes one step of the workload again and again, and crashes the writer of its first commit, then of its second, and so
 * on, until the step has no more. Gives how many there were.
 */
export async function crashAtEachCommit(stage: Stage, step: () => Promise<unknown>, mishap: Mishap): Promise<number> {
  for (let commit = 1; ; commit++) {
    const disarm = new AbortController();
    let hasCrashed = false;
    void stage.atAppend(commit, mishap, disarm.signal).then(() => (hasCrashed = true));
    await step();
    // Some commits follow the answer.
    await stage.sleep(100);
    disarm.abort();
    if (!hasCrashed) return commit - 1;
    await stage.silosUp();
    await stage.sleep(LEASE_MS + 500);
  }
}

/** For `npm run chaos -- --simulated`. Gives a summary. */
export async function breakSimulatedCluster({ seed, faults, log }: Trial, showsTrace: boolean): Promise<string> {
  const outcomes: Outcome[] = [];
  const onTrace = showsTrace ? (line: string) => void process.stdout.write(line) : undefined;
  for (let left = faults; left > 0; left -= FAULTS_PER_SEED, seed++) {
    const outcome = await simulateFaults(seed, Math.min(left, FAULTS_PER_SEED), onTrace);
    outcomes.push(outcome);
    log(`Seed ${seed}, trace ${outcome.traceHash}: ${JSON.stringify(outcome.calls)}.`);
  }
  const sum = (of: (outcome: Outcome) => number): number => outcomes.reduce((total, each) => total + of(each), 0);
  const { user, system } = process.cpuUsage();
  return (
    `${faults} faults from ${outcomes.length} seeds, in ${Math.round(sum((each) => each.simulatedMs) / 1000)} s of ` +
    `simulated time and ${Math.round((user + system) / 1e6)} s of CPU time. ${sum(({ calls }) => calls.answered)} calls ` +
    `answered, ${sum(({ calls }) => calls.unknown)} of unknown outcome and ${sum(({ calls }) => calls.timedOut)} not run: ` +
    'none lost, doubled or hung, every counter linearizable, each timer fired once, and every total constant.'
  );
}
