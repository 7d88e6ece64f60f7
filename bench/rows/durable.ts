import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { dense, startSilo, u32 } from 'gpu-actors';
import { open } from 'lmdb';
import { startWith } from '../../src/silo/start-direct.js';
import { openLmdbStore } from '../../src/storage/lmdb/lmdb-store.js';
import { millionsPerSecond, requireReplies } from '../measure.js';
import type { Baseline, Row, Setting, Trial } from '../row.js';
import { sensorsKeyedBy, startSensors } from '../sensors.js';
import { checkerOf, random32BitKeys, typedArrayLoop, uniformWorkload } from '../workload.js';
import { IN_FLIGHT, inWaves } from './calls.js';

const CALLS_PER_ROUND = 4;
const VALUE_BYTES = 1 << 20;

/** Beside the programs, since the system's temporary folder may be in memory. */
function newFolder({ programs, defer }: Setting): string {
  const folder = mkdtempSync(join(programs, 'storage-'));
  defer(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** The size of each commit in the silo's last round. */
let commits: number[] = [];

/** A round is the keyed workload's rows as four bulk calls, made at once. */
async function inBulk(setting: Setting, start?: typeof startSilo): Promise<Required<Trial>> {
  const workload = uniformWorkload(setting.sizes.actors, setting.sizes.bulkRows.cpu);
  const { actors, keys, values } = workload;
  const { silo, Sensor } = await startSensors(dense(actors), setting, start);
  const replies = new Float32Array(keys.length);
  const rows = keys.length / CALLS_PER_ROUND;
  const call = (_: unknown, i: number): Promise<unknown> => {
    const [part, value, into] = [keys, values, replies].map((column) => column.subarray(i * rows, (i + 1) * rows));
    return silo
      .many(Sensor, part as Uint32Array)
      .observe({ value: value as Float32Array }, { into: into as Float32Array });
  };
  return {
    run: () => millionsPerSecond(keys.length, () => Promise.all(Array.from({ length: CALLS_PER_ROUND }, call))),
    check: checkerOf('The silo', workload, () => replies),
  };
}

const durableBulk: Row['subject'] = async (setting) => {
  const store = await openLmdbStore(newFolder(setting));
  setting.defer(() => store.close());
  const commit = store.commit.bind(store);
  store.commit = (writes) => {
    commits.push(writes.reduce((sum, { value }) => sum + (value?.length ?? 0), 0));
    return commit(writes);
  };
  const { run, check } = await inBulk(setting, (options) => startWith(options, { store }));
  return {
    run() {
      commits = [];
      return run();
    },
    check,
  };
};

const inMemory: Baseline = {
  name: 'the same, in memory',
  description: 'The same calls on a silo with no storage.',
  start: inBulk,
};

function openLmdb(setting: Setting) {
  const database = open<Uint8Array, number>({ path: newFolder(setting), encoding: 'binary', overlappingSync: false });
  setting.defer(() => database.close());
  return database;
}

const sameBytes: Baseline = {
  name: 'LMDB, the same bytes',
  description:
    "Bare LMDB syncs commits of the sizes that the silo's last round made, as values of 1 MiB. It runs no handler.",
  async start(setting) {
    const [database, value] = [openLmdb(setting), new Uint8Array(VALUE_BYTES).fill(1)];
    async function commitAll(): Promise<void> {
      let key = 0;
      for (const bytes of commits) {
        await database.batch(() => {
          for (let left = bytes; left > 0; left -= VALUE_BYTES) void database.put(key++, value.subarray(0, left));
        });
      }
    }
    return { run: () => millionsPerSecond(setting.sizes.bulkRows.cpu, commitAll) };
  },
};

const writePerCall: Baseline = {
  name: 'one LMDB write per call',
  description:
    'Each call puts 16 bytes under its key and awaits the sync, which LMDB shares among them. It runs no handler.',
  async start(setting) {
    const [database, state] = [openLmdb(setting), new Uint8Array(16)];
    const { keys } = uniformWorkload(setting.sizes.actors, setting.sizes.durableWaves * IN_FLIGHT);
    async function putAll(): Promise<void> {
      for (let first = 0; first < keys.length; first += IN_FLIGHT)
        await Promise.all(Array.from({ length: IN_FLIGHT }, (_, i) => database.put(keys[first + i], state)));
    }
    return { run: () => millionsPerSecond(keys.length, putAll) };
  },
};

const durableCalls: Row['subject'] = (setting) =>
  inWaves(setting, setting.sizes.durableWaves, (options) => startSilo({ ...options, storage: newFolder(setting) }));

/** Every actor has had two messages, so the log is twice the size of a snapshot. */
const recovery: Row['subject'] = async (setting) => {
  const { actors } = setting.sizes;
  const sensors = sensorsKeyedBy(u32);
  const options = { actors: [sensors], device: setting.device, storage: newFolder(setting) };
  const workload = { ...uniformWorkload(actors, actors), keys: new Uint32Array(actors).map((_, i) => i) };
  const [keys, expected] = [random32BitKeys(workload.keys), typedArrayLoop(workload)];
  {
    await using silo = await startSilo(options);
    for (let i = 0; i < 2; i++) await silo.many(sensors.type, keys).observe({ value: workload.values });
  }
  expected();
  const scores = expected();
  let found: { count: number; peak: number };
  return {
    async run() {
      const startMs = performance.now();
      await using silo = await startSilo(options);
      const elapsedMs = performance.now() - startMs;
      const count = await silo.count(sensors.type, ({ state }) => state.count === 2);
      found = { count, peak: await silo.sum(sensors.type, ({ state }) => state.peak) };
      return elapsedMs;
    },
    check() {
      const peak = workload.values.reduce((sum, value) => sum + value, 0);
      requireReplies('The silo', [found.count, found.peak], [scores.length, peak]);
    },
  };
};

const row = { device: 'cpu', unit: 'M/s' } as const;

export const DURABLE_ROWS: Row[] = [
  {
    ...row,
    measure: 'durable bulk, against memory',
    subject: durableBulk,
    baseline: inMemory,
    goal: ['at least', 0.5],
  },
  { ...row, measure: 'durable bulk', subject: durableBulk, baseline: sameBytes, goal: ['at least', 0.5] },
  {
    ...row,
    measure: 'durable calls, 1,024 in flight',
    subject: durableCalls,
    baseline: writePerCall,
    goal: ['at least', 1],
  },
  { ...row, measure: 'durable recovery of a million actors', unit: 'ms', subject: recovery, goal: ['under', 2000] },
];
