import { expect, test, vi } from 'vitest';
import { systemClock } from '../../src/base/clock.js';
import { RequestTable } from '../../src/sharding/links/request-table.js';
import { MemoryStore } from '../../src/storage/memory-store.js';

const DAY_MS = 24 * 3600_000;

test('a shard waits for an earlier request that is unanswered, and not for one that it answered and has lost', async () => {
  const table = await RequestTable.open(undefined, systemClock);
  const envelope = { shard: 's', from: 'caller.1', low: 1, done: [], leftMs: 1000, request: { op: 'add' } };
  const receive = (seq, previous) => table.receive({ ...envelope, seq, previous }, true, async () => ({ value: seq }));
  expect(await Promise.all([receive(3, 1), receive(1, 0), receive(3, 1)])).toEqual([
    'again',
    { value: 1 },
    { value: 3 },
  ]);
});

test("an owner whose wall clock is days ahead does not run a caller's request again", async () => {
  const [store, run] = [new MemoryStore(), vi.fn()];
  const envelope = { shard: 's', from: 'caller.1', seq: 1, low: 1, done: [], leftMs: 1000, request: { op: 'add' } };
  async function deliverToNewOwner(clock) {
    const table = await RequestTable.open(store, clock);
    await store.commit(table.takeWrites());
    await table.receive(envelope, true, async (entry) => {
      if (!entry.notes.answer) table.note(entry, 'answer', { value: run() });
      return entry.notes.answer;
    });
    await store.commit(table.takeWrites());
  }
  await deliverToNewOwner(systemClock);
  await deliverToNewOwner({ ...systemClock, now: () => Date.now() + 3 * DAY_MS });
  expect(run).toHaveBeenCalledTimes(1);
});
