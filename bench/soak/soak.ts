// Checked single calls through the ring, while modules load, memory is freed, the key table grows and bulk calls run.
import type { DeviceName, Silo, SiloOptions } from 'gpu-actors';
import { startWith } from '../../src/silo/start-direct.js';
import { Counters } from '../../src/telemetry/counters.js';
import { SILENT } from '../../src/telemetry/logger.js';
import { requireReplies } from '../measure.js';
import { callInBulk, fallIdle, freeMemory, loadModule } from './disturbances.js';
import { Ledger, ledgers, PlainLedgers } from './ledgers.js';

/** How many calls are made at once, by turns: alone, within a burst, and several laps of the ring. */
const WAVES = [1, 1, 2, 7, 1, 33, 255, 1024, 257, 1024, 3000, 1024];
const CALLS_PER_LAP = 1_000_000;
const MAX_LEDGERS = 2 ** 22;
const MAX_BULK_ROWS = 2 ** 16;

export interface SoakOptions {
  readonly device: DeviceName;
  readonly calls: number;
  /** Each lap has one disturbance of each kind. The default is one for each million calls. */
  readonly laps?: number;
  readonly limits?: SiloOptions['limits'];
  onLap?(calls: number): void;
}

export interface Soaked {
  readonly calls: number;
  readonly laps: number;
  readonly ledgers: number;
  /** How often the key table had grown at the end of a lap. */
  readonly growths: number;
  /** How often the ring's kernel ended while idle. Zero means that the silo fell back to a launch for each batch. */
  readonly parks: number;
}

/** Makes the calls, and rejects at the first wrong reply. A call that hangs ends at the silo's own deadline. */
export async function soak(options: SoakOptions): Promise<Soaked> {
  const { device, limits } = options;
  const counters = new Counters();
  const silo = await startWith({ actors: [ledgers], device, limits }, { telemetry: { logger: SILENT, counters } });
  // The probe at the start parks too, even where it finds that a ring cannot work.
  counters.parks = 0;
  const tableBytes = () => counters.stateMemory()[0].deviceBytes;
  const tableSizes = new Set([tableBytes()]);
  function onLap(calls: number): void {
    tableSizes.add(tableBytes());
    options.onLap?.(calls);
  }
  const done = await runLaps(silo, { ...options, onLap }).finally(() => silo.stop());
  return { ...done, growths: tableSizes.size - 1, parks: counters.parks };
}

async function runLaps(silo: Silo, { device, calls, laps = Math.ceil(calls / CALLS_PER_LAP), onLap }: SoakOptions) {
  const mostLedgers = Math.min(MAX_LEDGERS, Math.ceil(calls / 2));
  const plain = new PlainLedgers(mostLedgers);
  let [made, waves] = [0, 0];
  // New keys come all through the run, so the table grows under the ring.
  const nextEntries = (length: number) => plain.next(length, Math.max(1, Math.ceil((mostLedgers * made) / calls)));

  async function callUntil(last: number): Promise<void> {
    while (made < last) {
      const length = Math.min(WAVES[waves++ % WAVES.length], last - made);
      const who = `The wave that began with call ${made}`;
      made += length;
      const { keys, first, second, expected } = nextEntries(length);
      const wave: Promise<number>[] = [];
      for (let i = 0; i < length; i++)
        wave.push(silo.get(Ledger, keys[i]).enter({ first: first[i], second: second[i] }));
      requireReplies(who, await Promise.all(wave), expected);
    }
  }

  const bulkRows = Math.min(MAX_BULK_ROWS, Math.ceil(calls / laps / 16));
  for (let lap = 0; lap < laps; lap++) {
    const disturbances = [
      () => loadModule(device, lap),
      () => freeMemory(silo, bulkRows + lap),
      () => callInBulk(silo, nextEntries(bulkRows)),
    ];
    for (const [position, disturb] of disturbances.entries()) {
      const share = (lap + (position + 1) / disturbances.length) / laps;
      await Promise.all([callUntil(Math.round(calls * share)), disturb()]);
    }
    await fallIdle();
    onLap?.(made);
  }

  // An actor that was damaged after its last call would not have shown it yet.
  for (let first = 0; first < plain.live; first += MAX_BULK_ROWS) {
    const length = Math.min(MAX_BULK_ROWS, plain.live - first);
    const entries = plain.to(length, (row) => first + row);
    await callInBulk(silo, entries);
  }
  requireReplies('The count of actors', [await silo.count(Ledger)], [plain.live]);
  return { calls: made, laps, ledgers: plain.live };
}
