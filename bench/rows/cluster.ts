import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { jetstream } from '@nats-io/jetstream';
import { connect as connectToNats, type NatsConnection } from '@nats-io/transport-node';
import { connect, u32 } from 'gpu-actors';
import { LocalNats } from '../../scripts/nats.js';
import { SiloProcess } from '../../scripts/silo-process.js';
import { cpuClockOf } from '../cpu-time.js';
import { millionsPerSecond } from '../measure.js';
import type { Baseline, Row, Setting, Trial } from '../row.js';
import { sensorsKeyedBy } from '../sensors.js';
import { checkerOf, uniformWorkload } from '../workload.js';
import { IN_FLIGHT } from './calls.js';

const Sensor = sensorsKeyedBy(u32).type;
const CALLS_PER_ROUND = 4;
const PIECE_BYTES = 512 << 10;
const MESSAGE_BYTES = { in: 8, out: 4 };

/** The servers of the row that is being measured, and what its silos appended to their logs in the last round. */
let nats: LocalNats;
let loggedBytes = 0;

async function startCluster(setting: Setting, count: number, mostShards = Infinity) {
  const { servers, leaseMs } = setting.sizes.cluster;
  const shards = Math.min(mostShards, setting.sizes.cluster.shards);
  const own = (nats = await LocalNats.start({ count: servers }));
  setting.defer(() => own.stop());
  const cluster = { servers: own.servers, leaseMs };
  const silos: SiloProcess[] = [];
  const startSilo = async (position: number): Promise<void> => {
    silos[position] = new SiloProcess(join(setting.programs, 'silo.mjs'), { cluster, shards, device: 'cpu' });
    await silos[position].ready;
  };
  setting.defer(() => Promise.all(silos.map((silo) => silo.kill())));
  for (let position = 0; position < Math.min(count, setting.sizes.cluster.mostSilos); position++)
    await startSilo(position);
  const client = await connect({ cluster });
  setting.defer(() => client.stop({ timeoutMs: 0 }));
  return { client, silos, startSilo };
}

async function bareConnection({ defer }: Setting): Promise<NatsConnection> {
  const connection = await connectToNats({ servers: nats.servers[0], noAsyncTraces: true });
  defer(() => connection.close());
  return connection;
}

/** A connection, and a process on another server that answers its requests. */
async function withResponder(setting: Setting): Promise<NatsConnection> {
  const responder = fork(join(setting.programs, 'responder.mjs'), [nats.servers.at(-1)!], { execArgv: [] });
  setting.defer(() => responder.kill());
  await once(responder, 'message');
  const connection = await bareConnection(setting);
  // Its subscription takes a moment to reach this server.
  while (!(await connection.request('answer.0').catch(() => undefined)));
  return connection;
}

async function bulkOn(setting: Setting, count: number): Promise<Required<Trial> & { silos: SiloProcess[] }> {
  const { client, silos } = await startCluster(setting, count);
  const workload = uniformWorkload(setting.sizes.actors, setting.sizes.bulkRows.cpu);
  const { keys, values } = workload;
  const rows = keys.length / CALLS_PER_ROUND;
  const call = (_: unknown, i: number) =>
    client
      .many(Sensor, keys.subarray(i * rows, (i + 1) * rows))
      .observe({ value: values.subarray(i * rows, (i + 1) * rows) });
  const callAll = () => Promise.all(Array.from({ length: CALLS_PER_ROUND }, call));
  let replies: Awaited<ReturnType<typeof callAll>>;
  const joined = new Float32Array(keys.length);
  const checkRound = checkerOf('The silo', workload, () => {
    replies.forEach(({ values }, i) => joined.set(values, i * rows));
    return joined;
  });
  // Rounds of their own find how much is logged, since watching that takes time.
  const watcher = await bareConnection(setting);
  for (let round = -1; round < setting.sizes.warmUpRounds; round++) {
    if (round === 0)
      watcher.subscribe('gpu-actors.*.log.*', {
        callback: (_, { data }) => void (loggedBytes += data.length / setting.sizes.warmUpRounds),
      });
    await watcher.flush();
    [replies, loggedBytes] = [await callAll(), round < 0 ? 0 : loggedBytes];
    checkRound();
  }
  await watcher.drain();
  return {
    run: () => millionsPerSecond(keys.length, async () => (replies = await callAll())),
    check: checkRound,
    silos,
  };
}

const cpuTimeOf =
  (pidsOf: (silos: SiloProcess[]) => number[]): Row['subject'] =>
  async (setting) => {
    const { run, check, silos } = await bulkOn(setting, 3);
    const cpuNs = cpuClockOf(pidsOf(silos));
    return {
      async run() {
        const startNs = cpuNs();
        await run();
        return (cpuNs() - startNs) / setting.sizes.bulkRows.cpu;
      },
      check,
    };
  };

const sameBytes: Baseline = {
  name: 'NATS, the same bytes',
  description:
    'Bare NATS carries the rows to another process and the replies back, and appends as many bytes as the silos do to as many streams of as many replicas, all at once and in messages of 512 KiB. It runs no handler.',
  async start(setting) {
    const {
      cluster: { shards, servers },
      bulkRows: { cpu: rows },
    } = setting.sizes;
    const connection = await withResponder(setting);
    const names = Array.from({ length: shards }, () => randomUUID());
    const config = { num_replicas: servers, max_bytes: 64 << 20 };
    await Promise.all(
      names.map((name) => nats.manage(({ streams }) => streams.add({ ...config, name, subjects: [name] }))),
    );
    const [logs, piece] = [jetstream(connection, { timeout: 60_000 }), new Uint8Array(PIECE_BYTES).fill(1)];
    async function inPieces(bytes: number, send: (piece: Uint8Array) => Promise<unknown>): Promise<void> {
      for (let left = Math.ceil(bytes / shards); left > 0; left -= PIECE_BYTES) await send(piece.subarray(0, left));
    }
    const carry = (bytes: Uint8Array) =>
      connection.request(`answer.${Math.ceil((bytes.length * MESSAGE_BYTES.out) / MESSAGE_BYTES.in)}`, bytes, {
        timeout: 60_000,
      });
    const moveAll = () =>
      Promise.all(
        names.flatMap((name) => [
          inPieces(rows * MESSAGE_BYTES.in, carry),
          inPieces(loggedBytes, (bytes) => logs.publish(name, bytes)),
        ]),
      );
    return { run: () => millionsPerSecond(rows, moveAll) };
  },
};

/** Keeps 1,024 calls in flight: each caller makes its next when its last has been answered. */
const keepInFlight = (count: number, call: (row: number) => Promise<unknown>): Promise<unknown> =>
  Promise.all(
    Array.from({ length: IN_FLIGHT }, async (_, caller) => {
      for (let row = caller; row < count; row += IN_FLIGHT) await call(row);
    }),
  );

async function calls(setting: Setting, mostShards?: number): Promise<Required<Trial>> {
  const { client } = await startCluster(setting, 3, mostShards);
  const count = setting.sizes.durableWaves * IN_FLIGHT;
  const uniform = uniformWorkload(setting.sizes.actors, count);
  // Each caller has actors of its own, so that the replies do not depend on how the callers interleave.
  const actors = Math.max(IN_FLIGHT, uniform.actors);
  const workload = {
    ...uniform,
    actors,
    keys: uniform.keys.map((key, row) => key - (key % IN_FLIGHT) + (row % IN_FLIGHT)),
  };
  const { keys, values } = workload;
  const replies = new Float32Array(count);
  const call = async (row: number): Promise<unknown> =>
    (replies[row] = await client.get(Sensor, keys[row]).observe({ value: values[row] }));
  return {
    run: () => millionsPerSecond(count, () => keepInFlight(count, call)),
    check: checkerOf('The silo', workload, () => replies),
  };
}

const requestPerCall: Baseline = {
  name: 'one NATS request per call',
  description:
    'Each call is a core NATS request of 8 bytes, which another process answers with 4. It runs no handler and stores nothing.',
  async start(setting) {
    const [connection, count] = [await withResponder(setting), setting.sizes.durableWaves * IN_FLIGHT];
    const request = () =>
      connection.request(`answer.${MESSAGE_BYTES.out}`, new Uint8Array(MESSAGE_BYTES.in), { timeout: 60_000 });
    return { run: () => millionsPerSecond(count, () => keepInFlight(count, request)) };
  },
};

/** From when one of three silos is ended until a call that reaches every shard has been answered. */
const resumption =
  (end: 'kill' | 'stop'): Row['subject'] =>
  async (setting) => {
    const { client, silos, startSilo } = await startCluster(setting, 3);
    const { actors } = setting.sizes;
    await client
      .many(
        Sensor,
        new Uint32Array(actors).map((_, i) => actors + i),
      )
      .observe({ value: 1 });
    const workload = uniformWorkload(actors, IN_FLIGHT);
    let replies: Float32Array;
    let round = 0;
    return {
      async run() {
        if (round > 0) await startSilo((round - 1) % silos.length);
        const startMs = performance.now();
        await silos[round++ % silos.length][end]();
        replies = (await client.many(Sensor, workload.keys).observe({ value: workload.values })).values;
        return (performance.now() - startMs) / 1000;
      },
      check: checkerOf('The silo', workload, () => replies),
    };
  };

const row = { device: 'cpu', unit: 'M/s' } as const;
const cpuTime = { device: 'cpu', unit: 'ns a message' } as const;

export const CLUSTER_ROWS: Row[] = [
  { ...row, measure: 'cluster bulk, one silo', subject: (setting) => bulkOn(setting, 1) },
  { ...row, measure: 'cluster bulk, two silos', subject: (setting) => bulkOn(setting, 2) },
  {
    ...row,
    measure: 'cluster bulk, three silos',
    subject: (setting) => bulkOn(setting, 3),
    baseline: sameBytes,
    goal: ['at least', 0.7],
  },
  {
    ...cpuTime,
    measure: 'cluster bulk, CPU time of the silos',
    subject: cpuTimeOf((silos) => silos.map(({ pid }) => pid)),
  },
  { ...cpuTime, measure: 'cluster bulk, CPU time of NATS', subject: cpuTimeOf(() => nats.pids) },
  { ...cpuTime, measure: 'cluster bulk, CPU time of the caller', subject: cpuTimeOf(() => [process.pid]) },
  {
    ...row,
    measure: 'cluster calls, 1,024 in flight',
    subject: (setting) => calls(setting),
    baseline: requestPerCall,
    goal: ['at least', 5],
  },
  {
    ...row,
    measure: 'cluster calls, 1,024 in flight, on three shards',
    subject: (setting) => calls(setting, 3),
    baseline: requestPerCall,
    goal: ['at least', 5],
  },
  {
    ...row,
    measure: "cluster resumes after a silo's death",
    unit: 's',
    subject: resumption('kill'),
    goal: ['under', 15],
  },
  { ...row, measure: 'cluster resumes after a clean stop', unit: 's', subject: resumption('stop'), goal: ['under', 2] },
];
