// One life of a silo on a folder: it recovers, reports what it holds, and makes transfers until it is killed.
import { writeSync } from 'node:fs';
import { startWith } from '../../src/silo/start-direct.js';
import { openLmdbStore } from '../../src/storage/lmdb/lmdb-store.js';
import { audit, BANK, perform, transferOf, type Audit } from './bank.js';

/** The steps of a commit at which it can kill itself. */
export type Step = 'before' | 'during' | 'after';

export interface Life {
  readonly folder: string;
  readonly seed: number;
  /** The transfers to report on, and the number of the next. */
  readonly first: number;
  readonly next: number;
  /** Those with an idempotency key whose outcome is unknown. */
  readonly retries: number[];
  readonly death: { step: Step; commit: number; microseconds: number } | 'from outside' | 'none';
}

export type Report = { audit: Audit } | { asked: number } | { answered: number };

const CALLERS = 24;

const { folder, seed, first, next, retries, death } = JSON.parse(process.argv[2]) as Life;

function report(what: Report): void {
  const line = Buffer.from(`${JSON.stringify(what)}\n`);
  for (let written = 0; written < line.length;) written += writeSync(3, line, written);
}

const store = await openLmdbStore(folder);
const commit = store.commit.bind(store);
let commits = 0;
store.commit = async (writes) => {
  if (typeof death !== 'object' || ++commits !== death.commit) return commit(writes);
  if (death.step !== 'before') {
    const committed = commit(writes);
    await (death.step === 'after' ? committed : new Promise(setImmediate));
    // The store writes on a thread of its own meanwhile.
    for (const untilMs = performance.now() + death.microseconds / 1000; performance.now() < untilMs;);
  }
  process.kill(process.pid, 'SIGKILL');
};

// Snapshots begin early and take many commits, so that kills land in them.
const durability = { minLogBytes: 16 << 10, minSweepBytes: 512 };
const silo = await startWith({ actors: BANK, device: 'cpu' }, { store, durability });
report({ audit: await audit(silo, seed, first, next) });

let id = next;
async function call(): Promise<void> {
  while (death !== 'none') {
    const transfer = transferOf(seed, retries.pop() ?? id++);
    report({ asked: transfer.id });
    await perform(silo, transfer);
    report({ answered: transfer.id });
  }
}
await Promise.all(Array.from({ length: CALLERS }, call));
await silo.stop();
await store.close();
