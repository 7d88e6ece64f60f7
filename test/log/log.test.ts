import { describe, expect, test } from 'vitest';
import { decodeValue, encodeValue } from '../../src/base/codec.js';
import { Iteration, iteratorOnceOpen } from '../../src/log/iteration.js';
import { Log } from '../../src/log/log.js';
import { CHUNK_OVERHEAD_BYTES } from '../../src/log/position.js';
import { MemoryStore } from '../../src/storage/memory-store.js';

/** A log of chunks of 1,000 bytes, whose consumers may be three behind. */
class TestLog extends Log {
  constructor(store, onLag = 'drop') {
    const headWrites = (head, named) => {
      const consumers = [...named].map(([name, { position, hasMissed }]) => [name, hasMissed ? undefined : position]);
      return [{ key: ['head'], value: encodeValue({ head, consumers }) }];
    };
    const codec = store && { store, chunkPrefix: ['chunk'], encode: encodeValue, decode: decodeValue, headWrites };
    super('the log', { onLag, maxNamed: 2 }, codec);
    this.store = store;
  }

  lagLimitOf = () => 3000;
  onChange() {}

  async add(...lists) {
    this.append(lists.map((items) => ({ items, bytes: 1000 - CHUNK_OVERHEAD_BYTES })));
    const { writes, onDurable } = this.seal();
    await this.store?.commit(writes);
    onDurable();
  }

  read(name) {
    return new Iteration(this, this.join(name), { batchBytes: 1, stepsOf: (items) => items });
  }

  async reopened() {
    const { head, consumers } = decodeValue(await this.store.get(['head']));
    const log = new TestLog(this.store);
    log.restore(head);
    for (const [name, position] of consumers) log.restoreConsumer(name, position);
    return log;
  }
}

const next = async (reader) => (await reader.next()).value;
const chunksIn = async (store) => (await store.range(['chunk'])).map(({ key }) => key[1]);
const MISSED = expect.objectContaining({ code: 'EVENTS_MISSED' });

describe.each([
  ['in memory', () => undefined],
  ['in a store', () => new MemoryStore()],
])('a log %s', (_, newStore) => {
  test('gives a name to its latest reader, from the item that was in hand', async () => {
    const log = new TestLog(newStore());
    await log.add([0]);
    const [first, unnamed] = [log.read('a'), log.read()];
    await log.add([1, 2, 3]);
    expect([await next(first), await next(first)]).toEqual([1, 2]);
    const second = log.read('a');
    expect([(await first.next()).done, await next(second), await next(unnamed)]).toEqual([true, 2, 1]);
  });

  test('drops the items of a consumer that is too far behind, tells it once, and keeps those of others', async () => {
    const log = new TestLog(newStore());
    const slow = log.read('slow');
    await log.add([1]);
    const quick = log.read('quick');
    await log.add([2], [3], [4]);
    await expect(slow.next()).rejects.toEqual(MISSED);
    expect([await next(quick), await next(quick)]).toEqual([2, 3]);
    await log.add([5]);
    expect(await next(log.read('slow'))).toBe(5);
  });

  test('under the other policy drops nothing, and says how much room is left', async () => {
    const log = new TestLog(newStore(), 'wait');
    const reader = log.read('a');
    await log.add([1], [2], [3], [4]);
    expect([log.roomOf(reader.cursor), await next(reader), await next(reader)]).toEqual([-1000, 1, 2]);
    expect(log.roomOf(reader.cursor)).toBe(0);
  });

  test('limits its names, and gives away that of a consumer that has missed items', async () => {
    const log = new TestLog(newStore());
    for (const name of ['a', 'b']) log.join(name);
    expect(() => log.join('c')).toThrow(expect.objectContaining({ code: 'LIMIT_EXCEEDED' }));
    await log.add([1], [2], [3], [4]);
    log.join('c');
    expect([...log.named.keys()]).toEqual(['b', 'c']);
  });

  test('never moves a consumer back', async () => {
    const log = new TestLog(newStore());
    const cursor = log.join('a');
    const start = cursor.position;
    await log.add([1]);
    for (const position of [log.end, start]) log.advance(cursor, position);
    expect(cursor.position).toEqual(log.end);
  });
});

test('stores chunks from its slowest named consumer on, and remembers who has missed some', async () => {
  const store = new MemoryStore();
  let log = new TestLog(store);
  log.join('slow');
  await log.add([1]);
  log.join('quick');
  await log.add([2], [3]);
  expect(await chunksIn(store)).toEqual([0, 1, 2]);
  await log.add([4]);
  expect(await chunksIn(store)).toEqual([1, 2, 3]);
  log = await log.reopened();
  expect(() => log.join('slow')).toThrow(MISSED);
  expect(await next(log.read('quick'))).toBe(2);
  log.forget('quick');
  await log.add();
  expect(await chunksIn(store)).toEqual([]);
});

test('shows readers nothing of a commit that failed, and stores its consumers with the next', async () => {
  const log = new TestLog(new MemoryStore());
  const step = next(log.read('a'));
  log.append([{ items: ['lost'], bytes: 1 }]);
  log.seal();
  log.rollBack();
  expect(log.isDirty).toBe(true);
  await log.add(['kept']);
  expect([await step, await next((await log.reopened()).read('a'))]).toEqual(['kept', 'kept']);
});

test('tells a chunk that is lost from one that was dropped while it was being read', async () => {
  const store = new MemoryStore();
  const log = new TestLog(store);
  const [damaged, overtaken] = [log.read('a'), log.read('b')];
  await log.add([1]);
  await store.commit([{ key: ['chunk', 0] }]);
  await expect(damaged.next()).rejects.toMatchObject({ code: 'STORAGE_DAMAGED' });
  await Promise.all([expect(overtaken.next()).rejects.toEqual(MISSED), log.add([2], [3], [4])]);
});

test('a reader that could not join rejects its first step, and has then ended', async () => {
  const steps = iteratorOnceOpen(Promise.reject(new Error('refused')));
  await expect(steps.next()).rejects.toThrow('refused');
  expect([(await steps.next()).done, (await steps.return()).done]).toEqual([true, true]);
});
