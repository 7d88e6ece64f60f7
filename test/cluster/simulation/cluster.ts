// A whole cluster in this process, on simulated time. See docs/testing.md.

import { createHash } from 'node:crypto';
import type { Client, ClusterOptions, Silo, SiloOptions } from 'gpu-actors';
import { seeded } from '../../../scripts/chaos/bank.js';
import { loadCpuExecutor, loadDurability } from '../../../src/actors/direct/core.js';
import type { Random } from '../../../src/base/random.js';
import type { Environment } from '../../../src/cluster/environment.js';
import { registerBackend } from '../../../src/device/registry.js';
import { connectToCluster, startInCluster } from '../../../src/silo/start-cluster.js';
import type { Logger } from '../../../src/telemetry/logger.js';
import { sharedProgram } from '../shared-program.js';
import { DEVICE, inlineProvider } from './device.js';
import { Logs } from './logs.js';
import { Machine } from './machine.js';
import { Network } from './network.js';
import { Scheduler } from './scheduler.js';

await Promise.all([loadDurability(), loadCpuExecutor()]);

export interface SimulationOptions {
  readonly seed?: number;
  /** The most that a message takes. With the default of 0, calls are answered without any time passing. */
  readonly latencyMs?: number;
  readonly maxMessageBytes?: number;
  readonly leaseMs?: number;
  onTrace?(line: string): void;
}

export type SimulatedSiloOptions = Omit<SiloOptions, 'cluster'> & { cluster?: Partial<ClusterOptions> };

let device: { users: number; registration: Disposable } | undefined;

/** The real code of silos and clients, on a simulated network, logs, clocks and random numbers. */
export class SimulatedCluster extends Scheduler {
  readonly draw: (below: number) => number;
  readonly random: Random = {
    bytes: (count) => {
      const bytes = Buffer.allocUnsafe(count);
      for (let i = 0; i < count; i++) bytes[i] = this.draw(256);
      return bytes;
    },
  };
  readonly network: Network;
  readonly logs: Logs;
  /** A clock that never fails, for the test's own use. */
  readonly clock = new Machine(this, 'test');
  readonly machines = new Set<Machine>();
  readonly #options: SimulationOptions;
  readonly #hash = createHash('sha256');
  #machineCount = 0;

  constructor(options: SimulationOptions = {}) {
    super();
    this.#options = options;
    this.draw = seeded(options.seed ?? 1);
    const parts = { scheduler: this, latencyMs: options.latencyMs ?? 0, draw: this.draw, trace: this.trace };
    this.network = new Network(parts);
    this.logs = new Logs(this.network, parts);
    (device ??= { users: 0, registration: registerBackend(inlineProvider) }).users++;
  }

  /** Adds a line to the trace, which has every message, append, log entry and fault. */
  readonly trace = (text: string): void => {
    const line = `${this.nowMs} ${text}\n`;
    this.#hash.update(line);
    this.#options.onTrace?.(line);
  };

  get traceHash(): string {
    return this.#hash.copy().digest('hex').slice(0, 16);
  }

  newMachine(kind: string): Machine {
    const machine = new Machine(this, `${kind}-${++this.#machineCount}`);
    this.machines.add(machine);
    void machine.crashed.then(() => this.machines.delete(machine));
    return machine;
  }

  /** A start takes time, so pass this to `run`. */
  startSilo(given: SimulatedSiloOptions, machine = this.newMachine('silo')): Promise<Silo> {
    const options = { ...given, device: DEVICE, cluster: this.#clusterOptions(given.cluster) };
    const telemetry = { logger: given.logger ?? this.#loggerOf(machine) };
    const parts = { openEnvironment: async () => this.#environmentOf(machine), program: sharedProgram(options) };
    return startInCluster(options, { telemetry }, parts);
  }

  connect(machine = this.newMachine('client')): Promise<Client> {
    const options = { cluster: this.#clusterOptions(), logger: this.#loggerOf(machine) };
    return connectToCluster(options, async () => this.#environmentOf(machine));
  }

  /** Crashes every machine. */
  [Symbol.dispose](): void {
    for (const machine of [...this.machines, this.clock]) machine.crash();
    // A feed that was never ended keeps its client, and so this, from being collected.
    for (const part of [this, this.network, this.logs]) part.clear();
    if (--device!.users > 0) return;
    device!.registration[Symbol.dispose]();
    device = undefined;
  }

  #clusterOptions(given?: Partial<ClusterOptions>): ClusterOptions {
    return { servers: ['simulated'], leaseMs: this.#options.leaseMs, ...given };
  }

  #loggerOf({ name }: Machine): Logger {
    const log = (_: object, message: string): void => this.trace(`${name} logs: ${message}`);
    return { debug: log, info: log, warn: log, error: log };
  }

  #environmentOf(machine: Machine): Environment {
    return {
      clock: machine,
      random: this.random,
      host: machine.name,
      maxMessageBytes: this.#options.maxMessageBytes ?? 512 << 10,
      publish: (topic, bytes) => this.network.publish(machine, topic, bytes),
      subscribe: (topic, onMessage) => this.network.subscribe(machine, topic, onMessage),
      log: (name) => this.logs.open(machine, name),
      measureLoad: () => this.draw(100) / 10_000,
      checkServers: async () => undefined,
      close: async () => {},
    };
  }
}

/**
 * Starts some silos whose calls are answered with no time passing, so that a test moves time only by `cluster.advance`.
 * Their `stop` lets time pass by itself. Dispose of `cluster` afterwards.
 */
export async function startSimulatedSilos(options: SimulatedSiloOptions, count = 3) {
  const cluster = new SimulatedCluster();
  const silos: Silo[] = [];
  while (silos.length < count) {
    const silo = await cluster.run(cluster.startSilo(options));
    const stop = silo.stop.bind(silo);
    silos.push(Object.assign(silo, { stop: (limit?: { timeoutMs?: number }) => cluster.run(stop(limit)) }));
  }
  return { cluster, silos };
}
