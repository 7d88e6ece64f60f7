import type { Client, Silo } from 'gpu-actors';
import { HOSTED } from '../../../scripts/chaos/cluster/program.js';
import { sleep } from '../../../src/base/clock.js';
import type { SimulatedCluster } from './cluster.js';
import type { Mishap } from './logs.js';
import type { Machine } from './machine.js';

const [SILOS, CALLERS, SHARDS] = [3, 2, 2];
export const LEASE_MS = 1000;

/** The processes of a simulated trial. A silo that ends is started again, as a supervisor would. */
export class Stage {
  readonly cluster: SimulatedCluster;
  readonly clients: Client[] = [];
  readonly #callers: Machine[] = [];
  readonly #silos: { machine: Machine; silo: Promise<Silo> }[] = [];

  constructor(cluster: SimulatedCluster) {
    this.cluster = cluster;
  }

  async start(): Promise<void> {
    for (let position = 0; position < SILOS; position++) void this.#supervise(position);
    await this.silosUp();
    for (let position = 0; position < CALLERS; position++) await this.#connect(position);
  }

  sleep(ms: number): Promise<void> {
    return sleep(this.cluster.clock, ms);
  }

  async silosUp(): Promise<void> {
    while (this.#silos.some(({ machine }) => machine.isCrashed)) await this.sleep(50);
    await Promise.all(this.#silos.map(({ silo }) => silo));
  }

  isSilo(endpoint: unknown): boolean {
    return this.#silos.some(({ machine }) => machine === endpoint);
  }

  /** One that is running, if any is. */
  anySilo(): Machine {
    return this.#pick(this.#silos.map(({ machine }) => machine));
  }

  anyMachine(): Machine {
    return this.#pick([...this.#silos.map(({ machine }) => machine), ...this.#callers]);
  }

  /** Has a mishap befall the `count`th append from now, and settles then. Once `signal` fires, it does not. */
  atAppend(count: number, mishap: Mishap, signal?: AbortSignal): Promise<void> {
    const { traps } = this.cluster.logs;
    return new Promise((resolve) => {
      const trap = (): Mishap | undefined => (--count > 0 ? undefined : (traps.delete(trap), resolve(), mishap));
      traps.add(trap);
      signal?.addEventListener('abort', () => traps.delete(trap));
    });
  }

  async stopSilo(): Promise<void> {
    const machine = this.anySilo();
    const { silo } = this.#silos.find((each) => each.machine === machine)!;
    await Promise.race([silo.then((started) => started.stop()), machine.crashed]);
    machine.crash();
  }

  /** Replaces the last caller. The first stays, since it reads the events. */
  async crashCaller(): Promise<void> {
    const [machine, client] = await this.#connect(CALLERS - 1);
    const { disturbances } = this.cluster.network;
    const silence = { lossPercent: 100, affects: (...ends: unknown[]) => ends.includes(machine) };
    disturbances.add(silence);
    // Nothing more leaves it. Its stop only tells the workload that its calls are over.
    await client.stop({ timeoutMs: 0 });
    await this.sleep(LEASE_MS);
    machine.crash();
    disturbances.delete(silence);
  }

  /** Gives the caller that was there before. */
  async #connect(position: number): Promise<[Machine, Client]> {
    const machine = this.cluster.newMachine('caller');
    const client = await this.cluster.connect(machine);
    const before: [Machine, Client] = [this.#callers[position], this.clients[position]];
    [this.#callers[position], this.clients[position]] = [machine, client];
    return before;
  }

  async #supervise(position: number): Promise<void> {
    for (; ; await this.sleep(this.cluster.draw(LEASE_MS))) {
      const machine = this.cluster.newMachine('silo');
      const silo = this.cluster.startSilo({ actors: HOSTED, shards: SHARDS }, machine);
      silo.catch(this.cluster.fail);
      this.#silos[position] = { machine, silo };
      await machine.crashed;
      this.cluster.trace(`${machine.name} has ended`);
    }
  }

  #pick(machines: readonly Machine[]): Machine {
    const running = machines.filter(({ isCrashed }) => !isCrashed);
    return running[this.cluster.draw(running.length)] ?? machines[0];
  }
}
