import { serialize } from 'node:v8';
import { expect, test } from 'vitest';
import { systemClock } from '../../../src/base/clock.js';
import { Branches } from '../../../src/sharding/grains/branches.js';
import { MemoryStore } from '../../../src/storage/memory-store.js';
import { FaultyStore, keysIn } from '../../grains/support.js';

const tag = { member: 'coordinator', number: 7, run: 2, age: 5, caller: undefined };

/** One shard's branches, on a network where every home answers `isCommitted`. */
function branchesOn(store, isCommitted = false) {
  const { signal } = new AbortController();
  const member = {
    member: 'silo',
    lastName: 0,
    clock: systemClock,
    closed: { signal },
    ownerIdOf: () => 'owner',
    watch: () => () => {},
    deliver: (_, onReply) => queueMicrotask(() => onReply({ value: isCommitted })),
  };
  return new Branches({ store, calls: { nextId: () => 1 }, access: { member }, closed: signal });
}

test.each([true, false])('a branch that format 1 prepared follows its home (committed: %s)', async (isCommitted) => {
  const store = new MemoryStore();
  const writes = [{ key: ['grain', 'Purse', 'a'], value: Buffer.from('state') }];
  const value = serialize({ tag, home: 'grain-0', writes });
  await store.commit([{ key: ['transaction', 'prepared', 'coordinator.t7.2'], value }]);
  await branchesOn(store, isCommitted).recover();
  expect(await keysIn(store)).toEqual(isCommitted ? [writes[0].key] : []);
});

test('a home whose commit fails, but has applied, does not vote no', async () => {
  const store = Object.assign(new FaultyStore(), { fault: () => 'after' });
  const branches = branchesOn(store);
  const { mark } = branches.branchFor(tag);
  await expect(branches.vote({ op: 'commit', tag, mark, prepared: ['grain-1'] }, () => [])).rejects.toThrow('disk');
  expect(await keysIn(store.disk)).toEqual([['transaction', 'decided', 'coordinator.t7.2']]);
});
