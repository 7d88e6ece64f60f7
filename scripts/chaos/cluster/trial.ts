import { setTimeout } from 'node:timers/promises';
import { connect, type Client, type ClusterOptions } from 'gpu-actors';
import { LocalNats } from '../../nats.js';
import { SiloProcess } from '../../silo-process.js';
import { seeded } from '../bank.js';
import { bundle } from '../bundle.js';
import type { Trial } from '../kills.js';
import { Cable } from './cable.js';
import { Load } from './load.js';

const [SILOS, CALLERS, SHARDS] = [3, 2, 6];
/** Short, so that a run has many faults in little time. */
const LEASE_MS = 1500;

interface Stage {
  readonly nats: LocalNats;
  readonly silos: SiloProcess[];
  /** The silos', and then the callers'. */
  readonly cables: readonly Cable[];
  draw(below: number): number;
  restart(silo: number): void;
}

/** Mostly past the lease, and sometimes short of it. */
const outage = ({ draw }: Stage): Promise<void> =>
  setTimeout(draw(4) === 0 ? draw(LEASE_MS) : LEASE_MS + 500 + draw(1500));

const FAULTS: Record<string, (stage: Stage) => Promise<void>> = {
  async 'a silo is killed'({ silos, draw, restart }) {
    const silo = draw(SILOS);
    await silos[silo].kill();
    restart(silo);
  },
  async 'a silo is frozen'(stage) {
    const silo = stage.silos[stage.draw(SILOS)];
    silo.signal('SIGSTOP');
    await setTimeout(LEASE_MS + 1000 + stage.draw(1000));
    silo.signal('SIGCONT');
  },
  async "a silo's link is cut"(stage) {
    const cable = stage.cables[stage.draw(SILOS)];
    cable.cut();
    await outage(stage);
    cable.mend();
  },
  async 'the NATS leader is killed'(stage) {
    const server = await stage.nats.leader();
    await stage.nats.kill(server);
    await outage(stage);
    stage.nats.revive(server);
    await stage.nats.ready();
  },
  async 'a silo stops'({ silos, draw, restart }) {
    const silo = draw(SILOS);
    await silos[silo].stop();
    restart(silo);
  },
  async "a caller's link is cut"(stage) {
    const cable = stage.cables[SILOS + stage.draw(CALLERS)];
    cable.cut();
    await outage(stage);
    cable.mend();
  },
  async 'two silos are killed, one while shards move'({ silos, draw, restart }) {
    const first = draw(SILOS);
    const second = (first + 1) % SILOS;
    await silos[first].kill();
    await setTimeout(LEASE_MS + draw(400));
    await silos[second].kill();
    [first, second].forEach(restart);
  },
  async 'the NATS leader is frozen'(stage) {
    const server = await stage.nats.leader();
    stage.nats.signal(server, 'SIGSTOP');
    await setTimeout(2000 + stage.draw(8000));
    stage.nats.signal(server, 'SIGCONT');
    await stage.nats.ready();
  },
  async 'every NATS server is killed'({ nats }) {
    const servers = [...nats.ports.keys()];
    await Promise.all(servers.map((server) => nats.kill(server)));
    for (const server of servers) nats.revive(server);
    await nats.ready();
  },
};

/** Breaks a cluster under load, in each way in turn, and throws unless what its callers were told holds up. Gives a summary. */
export async function breakCluster({ seed, faults, log }: Trial): Promise<string> {
  using program = await bundle('scripts/chaos/cluster/silo.ts');
  await using nats = await LocalNats.start();
  const cables = await Promise.all(Array.from({ length: SILOS + CALLERS }, () => Cable.to(nats.ports)));
  const clusterVia = ({ servers }: Cable): ClusterOptions => ({
    servers,
    leaseMs: LEASE_MS,
    nats: { ignoreClusterUpdates: true },
  });
  const [silos, clients]: [SiloProcess[], Client[]] = [[], []];
  const restart = (silo: number): void =>
    void (silos[silo] = new SiloProcess(program.path, {
      device: 'cpu',
      shards: SHARDS,
      cluster: clusterVia(cables[silo]),
    }));
  const stage = { nats, silos, cables, restart, draw: seeded(seed) };
  const load = new Load(clients, seeded(seed + 1));
  try {
    for (let silo = 0; silo < SILOS; silo++) restart(silo);
    await Promise.all(silos.map(({ ready }) => ready));
    for (const cable of cables.slice(SILOS)) clients.push(await connect({ cluster: clusterVia(cable) }));
    await load.prepare();
    load.start();
    await load.progress();
    const kinds = Object.entries(FAULTS);
    for (let fault = 0; fault < faults; fault++) {
      const [name, cause] = kinds[fault % kinds.length];
      await setTimeout(stage.draw(300));
      await cause(stage);
      await load.progress();
      for (const { crash } of silos) if (crash) throw new Error(`A silo has ended by itself, with ${crash}.`);
      log(
        `Fault ${fault + 1}, ${name}: ${JSON.stringify(load.outcomes)}, and the longest wait ${Math.round(load.longestMs)} ms.`,
      );
    }
    await load.stop();
    await load.check();
  } finally {
    void load.stop();
    await Promise.all([...clients.map((client) => client.stop({ timeoutMs: 0 })), ...silos.map((silo) => silo.kill())]);
    for (const cable of cables) cable.close();
  }
  const { answered, unknown, timedOut } = load.outcomes;
  return (
    `${faults} faults, ${answered} calls answered, ${unknown} of unknown outcome and ${timedOut} timed out, the slowest in ` +
    `${(load.longestMs / 1000).toFixed(1)} s: none lost, doubled or hung, every counter linearizable, and every total constant.`
  );
}
