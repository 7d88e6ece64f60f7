import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { Nats } from '../../src/cluster/nats/connection.js';
import { natsEnvironment } from '../../src/cluster/nats/environment.js';
import { SILENT } from '../../src/telemetry/logger.js';
import { DurableLog } from '../../src/sharding/store/durable-log.js';
import { LogStore } from '../../src/sharding/store/log-store.js';
import { seeded } from '../grains/support.js';
import { describeStore } from '../storage/conformance.js';
import { sharedServers } from './servers.js';

let connections;
/** Streams are made several tests ahead, since each waits for an election. */
const made = [];
beforeAll(async () => {
  connections = await Promise.all(sharedServers().servers.map((server) => Nats.open({ servers: [server] })));
});
afterAll(async () => {
  for (const name of await Promise.all(made)) await connections[0].streams.delete(connections[0].streamName(name));
  await Promise.all(connections.map((nats) => nats.close()));
});

async function makeStream() {
  const name = randomUUID();
  expect(
    await new DurableLog(natsEnvironment(connections[0], SILENT), name, AbortSignal.timeout(60_000)).create(),
  ).toBe(3);
  return name;
}

let used = 0;
/** A new stream on three servers. Each writer reaches it through another. */
async function newLog() {
  while (made.length < used + 6) made.push(makeStream());
  const name = await made[used++];
  const ending = new AbortController();
  onTestFinished(() => ending.abort());
  const logVia = (server) => new DurableLog(natsEnvironment(connections[server], SILENT), name, ending.signal);
  return {
    stream: connections[0].streamName(name),
    logVia,
    open: (server = 0) => LogStore.open(logVia(server), () => {}),
  };
}

const put = (store, key, value) => store.commit([{ key: [key], value }]);
const contentsOf = async (store) =>
  (await store.range([])).map(({ key, value }) => [key[0], Buffer.from(value).toString('base64')]);

/** Stands between a connection and its appends, which it counts from 1. */
function intercept(server, replacement) {
  const { jetstream } = connections[server];
  const publish = jetstream.publish.bind(jetstream);
  const spy = vi
    .spyOn(jetstream, 'publish')
    .mockImplementation((...args) => replacement(() => publish(...args), spy.mock.calls.length));
  onTestFinished(() => spy.mockRestore());
}

describeStore('JetStream', async () => (await newLog()).open());

test('of writers that race for each place, from the first on, one wins', async () => {
  const { logVia } = await newLog();
  const logs = [0, 1, 2].map(logVia);
  for (let race = 0; race < 40; race++) {
    const seq = race + 1;
    const wins = await Promise.all(logs.map((log, writer) => log.append(seq, [Uint8Array.of(writer)])));
    expect(wins.filter(Boolean)).toHaveLength(1);
    expect([...(await logs[0].read(seq))]).toEqual([wins.indexOf(true)]);
  }
});

test('an owner that has been replaced commits nothing more, not even nothing', async () => {
  const { open } = await newLog();
  const old = await open(0);
  await put(old, 'kept', Uint8Array.of(1));
  const next = await open(1);
  await expect(old.commit([])).rejects.toMatchObject({ code: 'STATE_CONFLICT' });
  await expect(put(old, 'late', Uint8Array.of(2))).rejects.toMatchObject({ code: 'STATE_CONFLICT' });
  await put(next, 'new', Uint8Array.of(3));
  expect((await contentsOf(await open(2))).map(([key]) => key)).toEqual(['kept', 'new']);
});

test.each(['lost', 'stored but not acknowledged'])('an append that was %s is stored once', async (fate) => {
  const { open, logVia } = await newLog();
  const store = await open();
  intercept(0, async (publish, count) => {
    if (count > 1) return publish();
    if (fate !== 'lost') await publish();
    throw new Error('timeout');
  });
  await put(store, 'a', Uint8Array.of(1));
  expect((await logVia(1).state()).lastSeq).toBe(store.epoch + 1);
  expect(await contentsOf(await open(1))).toEqual([['a', 'AQ==']]);
});

/** Has the next append land at the log's end, whatever place it was written for, as stored logs have some. */
async function addFenced(log, seq) {
  const { jetstream } = connections[1];
  const publish = jetstream.publish.bind(jetstream);
  const spy = vi.spyOn(jetstream, 'publish').mockImplementation((subject, message) => publish(subject, message));
  await log.append(seq, [Uint8Array.of(9)]).finally(() => spy.mockRestore());
}

test('a message that is not where it was written for does not count', async () => {
  const { open, logVia } = await newLog();
  await put(await open(), 'a', Uint8Array.of(1));
  await addFenced(logVia(1), 1);
  await put(await open(), 'b', Uint8Array.of(2));
  expect(await logVia(0).read(3)).toBe('fenced');
  expect((await contentsOf(await open(2))).map(([key]) => key)).toEqual(['a', 'b']);
});

test('a log that lacks a commit between two others is refused', async () => {
  const { open, logVia } = await newLog();
  const old = await open();
  for (const key of ['a', 'b', 'c']) await put(old, key, Uint8Array.of(1));
  const log = logVia(1);
  const read = log.read.bind(log);
  log.read = async (seq) => (seq === old.epoch + 2 ? 'fenced' : read(seq));
  await expect(LogStore.open(log, () => {})).rejects.toMatchObject({ code: 'STORAGE_DAMAGED' });
});

test('an append past the end of a log is refused, and leaves nothing there', async () => {
  const { logVia } = await newLog();
  await expect(logVia(0).append(2, [Uint8Array.of(1)])).rejects.toThrow(/NATS has lost the end/);
  expect((await logVia(1).state()).lastSeq).toBe(0);
});

test('a commit of many parts counts whole or not at all', async () => {
  const { open } = await newLog();
  const large = (seed) => new Uint8Array(1_500_000).map((_, i) => i * seed);
  const old = await open();
  await put(old, 'a', large(3));
  let next;
  intercept(0, async (publish, count) => (count === 3 && (next = await open(1)), publish()));
  await expect(put(old, 'a', large(5))).rejects.toMatchObject({ code: 'STATE_CONFLICT' });
  for (const store of [next, await open(2)]) {
    store.endRecovery();
    expect(Buffer.compare(await store.get(['a']), large(3))).toBe(0);
  }
});

test('a log stays in proportion to what is live, and keeps all of that', async () => {
  const { open, stream } = await newLog();
  const [draw, model] = [seeded(5), new Map()];
  let store = await open();
  for (let commit = 0; commit < 300; commit++) {
    // The first values are never written again, and so have to be moved.
    const key = commit < 4 ? `still ${commit}` : `busy ${draw(6)}`;
    const value = draw(10) > 0 || commit < 4 ? new Uint8Array(commit % 2 ? 100 : 150_000).fill(commit) : undefined;
    await put(store, key, value);
    if (value) model.set(key, Buffer.from(value).toString('base64'));
    else model.delete(key);
    if (commit % 100 === 99) (store = await open(draw(3))).endRecovery();
  }
  expect(await contentsOf(store)).toEqual([...model].sort(([a], [b]) => (a < b ? -1 : 1)));
  // Some 20 MB have been written.
  await vi.waitFor(
    async () => expect((await connections[0].streams.info(stream)).state.bytes).toBeLessThan(6e6),
    30_000,
  );
});

test.each([
  ['purged', (streams, stream) => streams.purge(stream, { seq: 3 }), /start of a shard's log is missing/],
  ['emptied', (streams, stream) => streams.purge(stream), /start of a shard's log is missing/],
  ['cut into', (streams, stream) => streams.deleteMessage(stream, 3, false), /message 3 .* has been deleted/],
  [
    'written to',
    (_, stream) =>
      connections[0].jetstream.publish(
        connections[0].subject(`log.${stream.split('__')[2]}`),
        'some other text, of some length',
      ),
    /checksum/,
  ],
])('a log that someone has %s is refused, rather than taken for what is left', async (_, harm, message) => {
  const { open, stream } = await newLog();
  const store = await open();
  for (const key of ['a', 'b', 'c']) await put(store, key, Uint8Array.of(1));
  await harm(connections[0].streams, stream);
  await expect(open()).rejects.toMatchObject({ code: 'STORAGE_DAMAGED', message: expect.stringMatching(message) });
});

test('a purge that lands while a new owner reads brings no deleted key back', async () => {
  const { open, logVia, stream } = await newLog();
  const old = await open();
  await put(old, 'deleted', Uint8Array.of(1));
  for (let i = 0; i < 20; i++) await put(old, 'busy', Uint8Array.of(i));
  await put(old, 'deleted', undefined);
  for (let i = 0; i < 2; i++) await put(old, 'busy', Uint8Array.of(i));
  const log = logVia(1);
  const [read, floor] = [log.read.bind(log), (await log.state()).lastSeq - 1];
  log.read = async (seq) => (seq > 18 && (await connections[0].streams.purge(stream, { seq: floor })), read(seq));
  await expect(LogStore.open(log, () => {})).rejects.toMatchObject({ code: 'STATE_CONFLICT' });
  expect((await contentsOf(await open())).map(([key]) => key)).toEqual(['busy']);
});
