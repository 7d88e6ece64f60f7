// NATS servers on loopback, for the tests, the chaos run, the benchmark and the example.

import { spawn, type ChildProcess } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { jetstreamManager, type JetStreamManager } from '@nats-io/jetstream';
import { connect, type NodeConnectionOptions } from '@nats-io/transport-node';
import { install } from './install.js';
import { findTool, TOOLS } from './tools.js';

const TIMEOUT_MS = 60_000;
const FIRST_START_MS = 20_000;

export async function freePorts(count: number): Promise<number[]> {
  const ports = new Set<number>();
  while (ports.size < count) {
    // Systems give higher ports to outgoing connections, which could take one before its server has started.
    const port = randomInt(10_000, 32_768);
    const listener = createServer().listen(port, '127.0.0.1');
    if (!(await once(listener, 'listening').catch(() => undefined))) continue;
    await once(listener.close(), 'close');
    ports.add(port);
  }
  return [...ports];
}

export interface LocalNatsOptions {
  count?: number;
  /** More of each server's configuration file, and what a client then needs. */
  config?: string;
  client?: NodeConnectionOptions;
  /** The one user of the silos' account, and that account's JetStream limits. With no user, anyone may connect. */
  user?: string;
  limits?: string;
  /** Without accounts, a silo cannot ask the servers whether they sync. */
  hasAccounts?: boolean;
  /** The positions of the servers that answer before they have synced. */
  unsynced?: readonly number[];
}

/** An account for the silos, which may ask every server for its JetStream settings. */
function accountsOf({ user, limits = 'enabled' }: LocalNatsOptions): string {
  const query = '"$SYS.REQ.SERVER.PING.JSZ"';
  return `accounts {
    APP { jetstream: ${limits}, users: [${user ?? '{ user: app }'}], imports: [{ service: { account: SYS, subject: ${query} } }] }
    SYS { exports: [{ service: ${query}, response_type: stream }] }
  }
  system_account: SYS
  ${user ? '' : 'no_auth_user: app'}`;
}

export class LocalNats {
  readonly ports: readonly number[];
  readonly servers: string[];
  readonly #program: string;
  readonly #client: NodeConnectionOptions | undefined;
  readonly #folder = mkdtempSync(join(tmpdir(), 'nats-'));
  readonly #processes: ChildProcess[] = [];

  /** By default there are three, since one alone hides faults, and they sync before they answer. */
  static start(options: LocalNatsOptions = {}): Promise<LocalNats> {
    // Another process may take a port between its choice and its use, which leaves a server missing.
    return LocalNats.#start(options, FIRST_START_MS).catch(() => LocalNats.#start(options, TIMEOUT_MS));
  }

  static async #start(options: LocalNatsOptions, timeoutMs: number): Promise<LocalNats> {
    const { count = 3, config = '', client, hasAccounts = true, unsynced = [] } = options;
    const program = findTool(TOOLS.nats) ?? install(TOOLS.nats);
    if (!program)
      throw new Error(`There is no nats-server. ${TOOLS.nats.remedy}, or set ${TOOLS.nats.variable} to its path.`);
    const ports = await freePorts(2 * count);
    const nats = new LocalNats(program, ports.slice(0, count), client);
    const routes = ports.slice(count).map((port) => `nats://127.0.0.1:${port}`);
    for (let i = 0; i < count; i++) {
      const peers =
        count > 1
          ? `cluster { name: local, listen: "127.0.0.1:${ports[count + i]}", routes: ${JSON.stringify(routes)} }`
          : '';
      const lines = [
        `server_name: "${i}"`,
        `listen: "127.0.0.1:${ports[i]}"`,
        `jetstream { store_dir: ${JSON.stringify(nats.storeOf(i))}${unsynced.includes(i) ? '' : ', sync_interval: always'} }`,
        peers,
        hasAccounts ? accountsOf(options) : '',
        config,
      ];
      writeFileSync(nats.configOf(i), `${lines.join('\n')}\n`);
      nats.revive(i);
    }
    await nats.ready(timeoutMs).catch((error: unknown) => nats.stop().then(() => Promise.reject(error)));
    return nats;
  }

  private constructor(program: string, ports: number[], client: NodeConnectionOptions | undefined) {
    this.#program = program;
    this.#client = client;
    this.ports = ports;
    this.servers = ports.map((port) => `nats://127.0.0.1:${port}`);
    process.on('exit', this.#killAll);
  }

  get pids(): number[] {
    return this.#processes.map(({ pid }) => pid!);
  }

  configOf(server: number): string {
    return join(this.#folder, `${server}.conf`);
  }

  /** The folder that has a server's streams. */
  storeOf(server: number): string {
    return join(this.#folder, `store-${server}`);
  }

  /** Runs `use` on a new connection, again and again until it succeeds. */
  async manage<T>(use: (manager: JetStreamManager) => Promise<T>, timeoutMs = TIMEOUT_MS): Promise<T> {
    for (const endMs = performance.now() + timeoutMs; ; await setTimeout(50)) {
      try {
        const connection = await connect({ ...this.#client, servers: this.servers, reconnect: false, timeout: 1000 });
        return await jetstreamManager(connection, { checkAPI: false, timeout: 1000 })
          .then(use)
          .finally(() => connection.close());
      } catch (error) {
        if (performance.now() > endMs) throw error;
      }
    }
  }

  /** Settles once a stream can be made on every server. */
  ready(timeoutMs?: number): Promise<unknown> {
    const config = { name: 'ready', num_replicas: Math.min(3, this.ports.length), max_bytes: 1 << 20 };
    return this.manage(({ streams }) => streams.add(config).then(() => streams.delete(config.name)), timeoutMs);
  }

  /** The position of the server that leads the most streams. */
  leader(): Promise<number> {
    return this.manage(async ({ streams }) => {
      const led = this.ports.map(() => 0);
      for await (const { cluster } of streams.list()) led[Number(cluster?.leader ?? 0)]++;
      return led.indexOf(Math.max(...led));
    });
  }

  signal(server: number, signal: 'SIGSTOP' | 'SIGCONT'): void {
    this.#processes[server].kill(signal);
  }

  async kill(server: number): Promise<void> {
    const running = this.#processes[server];
    if (running.exitCode === null && running.signalCode === null)
      await (running.kill('SIGKILL'), once(running, 'exit'));
  }

  revive(server: number): void {
    this.#processes[server] = spawn(
      this.#program,
      ['-c', this.configOf(server), '-l', join(this.#folder, `${server}.log`)],
      { stdio: 'ignore' },
    );
  }

  async stop(): Promise<void> {
    await Promise.all(this.#processes.map((_, server) => this.kill(server)));
    process.off('exit', this.#killAll);
    this.#killAll();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  readonly #killAll = (): void => {
    for (const running of this.#processes) running.kill('SIGKILL');
    rmSync(this.#folder, { recursive: true, force: true, maxRetries: 5 });
  };
}
