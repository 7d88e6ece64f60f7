// What a silo demands of its NATS servers, and what it does when they let it down.

import { cpSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { actor, array, startSilo, u32, u8 } from 'gpu-actors';
import { expect, onTestFinished, test, vi } from 'vitest';
import { freePorts, LocalNats } from '../../scripts/nats.js';
import { Nats } from '../../src/cluster/nats/connection.js';
import { natsEnvironment } from '../../src/cluster/nats/environment.js';
import { SILENT } from '../../src/telemetry/logger.js';
import { DurableLog } from '../../src/sharding/store/durable-log.js';
import { LogStore } from '../../src/sharding/store/log-store.js';
import { isRecentEnough } from '../../src/cluster/nats/server-version.js';
import { requireSafeServers, SERVER_LIMITS } from '../../src/cluster/nats/servers.js';
import { expectRejection, upTo } from '../actors/fixtures.js';
import { sharedServers } from './servers.js';
import { soon } from './support.js';

const Box = actor('Box', {
  key: u32,
  state: { count: u32, bytes: array(u8, 1024) },
  messages: { add: { returns: u32 }, tell: { args: { boxes: u32 } }, fill: {} },
});
const boxes = Box.implement({
  add: ({ state }) => ++state.count,
  tell({ send }, { boxes }) {
    for (let key = 0; key < boxes; key++) send(Box, key).add();
  },
  fill({ state, key }) {
    for (let i = 0; i < 1024; i++) state.bytes[i] = (key + i + 1) & 255;
  },
});
const keysUpTo = (count) => Uint32Array.from(upTo(count));

async function ownServers(options, onEnd = onTestFinished) {
  const nats = await LocalNats.start({ count: 1, ...options });
  onEnd(() => nats.stop());
  const error = vi.fn();
  const logger = { debug() {}, info() {}, warn() {}, error };
  async function start(cluster = {}, shards = 1) {
    const { servers } = nats;
    const silo = await startSilo({ actors: [boxes], device: 'cpu', shards, logger, cluster: { servers, ...cluster } });
    onEnd(() => silo.stop({ timeoutMs: 0 }));
    return silo;
  }
  return { nats, start, errors: () => error.mock.calls.map(([, message]) => message).join('\n') };
}

async function connectionTo(servers, onEnd = onTestFinished) {
  const connection = await Nats.open({ servers });
  onEnd(() => connection.close());
  return connection;
}

const streamsOf = (nats) => nats.manage(({ streams }) => streams.list().next());

test('versions are compared by their numbers', () => {
  const versions = ['2.9.25', '2.10.3', '2.10.22', '2.10.23-RC.1', '2.10.23', '2.10.100', '2.11.0-beta', '3.0.0'];
  expect(versions.filter(isRecentEnough)).toEqual(versions.slice(4));
});

test.each(['confirmed', 'assumed', 'off'])('with sync %s, an old server is refused, near or far', async (sync) => {
  const nats = await connectionTo(sharedServers().servers);
  const { connection } = nats;
  const requestMany = connection.requestMany.bind(connection);
  connection.requestMany = async function* (...args) {
    for await (const reply of await requestMany(...args)) {
      const report = reply.json();
      if (report.server.id !== connection.info.server_id) report.server.ver = '2.10.22';
      yield { json: () => report };
    }
  };
  await expectRejection(requireSafeServers(nats, sync), 'UNSUPPORTED', /version 2\.10\.22.* 2\.10\.23 or later/);
  connection.info.version = '2.9.10';
  await expectRejection(requireSafeServers(nats, sync), 'UNSUPPORTED', /version 2\.9\.10/);
});

test('servers that cannot be asked are refused, with a configuration that works, unless sync is assumed', async () => {
  const { start } = await ownServers({ hasAccounts: false });
  const { message } = await expectRejection(start(), 'UNSUPPORTED', /may not ask[^]*'assumed'/);
  expect(await (await start({ sync: 'assumed' })).get(Box, 1).add()).toBe(1);

  vi.stubEnv('APP_PASSWORD', 'secret');
  onTestFinished(() => void vi.unstubAllEnvs());
  const [config, client] = [message.split('\n\n')[1], { user: 'app', pass: 'secret' }];
  const mended = await ownServers({ hasAccounts: false, client, config: config.replace(/^jetstream .*/, '') });
  expect(await (await mended.start({ nats: client })).get(Box, 1).add()).toBe(1);
});

test('a running silo says so if a server comes back unsafe', async () => {
  const { recheckMs } = SERVER_LIMITS;
  onTestFinished(() => void (SERVER_LIMITS.recheckMs = recheckMs));
  SERVER_LIMITS.recheckMs = 50;
  const { nats, start, errors } = await ownServers();
  await start();
  await nats.kill(0);
  writeFileSync(nats.configOf(0), readFileSync(nats.configOf(0), 'utf8').replace(', sync_interval: always', ''));
  expect(errors()).toBe('');
  nats.revive(0);
  await vi.waitFor(() => expect(errors()).toMatch(/before they are on a disk, on 0/), soon);
});

test('a user who may not publish the query is refused likewise', async () => {
  const client = { user: 'silo', pass: 'secret' };
  const user = '{ user: silo, password: secret, permissions: { publish: { deny: "$SYS.>" } } }';
  const { start } = await ownServers({ user, client });
  await expectRejection(start({ nats: client }), 'UNSUPPORTED', /may not ask/);
});

test('a server that is silent holds a silo up, unless it has confirmed before', async () => {
  const { timeoutMs } = SERVER_LIMITS;
  onTestFinished(() => void (SERVER_LIMITS.timeoutMs = timeoutMs));
  const cluster = { servers: sharedServers().servers, replicas: 1 };
  const start = (name) => startSilo({ actors: [boxes], device: 'cpu', shards: 1, cluster: { ...cluster, name } });
  await (await start('known')).stop();

  const open = Nats.open.bind(Nats);
  const spy = vi.spyOn(Nats, 'open').mockImplementation(async (options) => {
    const nats = await open(options);
    const requestMany = nats.connection.requestMany.bind(nats.connection);
    nats.connection.requestMany = (subject, body) =>
      requestMany(subject, body, { strategy: 'count', maxMessages: 2, maxWait: 30_000 });
    return nats;
  });
  onTestFinished(() => spy.mockRestore());
  await (await start('known')).stop();
  SERVER_LIMITS.timeoutMs = 0;
  await expectRejection(start('unknown'), 'STORAGE_ERROR', /Of 3 NATS servers, only \d and \d confirmed/);
});

test('a lone leaf node keeps one replica, though it has the name of a cluster', async () => {
  const [port] = await freePorts(1);
  await ownServers({ config: `leafnodes { listen: "127.0.0.1:${port}" }`, unsynced: [0] });
  const config = `leafnodes { remotes: [{ url: "nats://127.0.0.1:${port}", account: APP }] }`;
  const { nats, start } = await ownServers({ config });
  expect((await connectionTo(nats.servers)).connection.info.cluster).toBeTruthy();
  await expectRejection(start({ replicas: 3 }), 'INVALID_ARGUMENT', /keeps one replica/);
  expect(await (await start()).get(Box, 1).add()).toBe(1);
});

// These mostly wait, for elections and for requests to time out, so they run side by side.
test.concurrent(
  'one server of three that does not sync is named before anything is stored, unless sync is off',
  async ({ onTestFinished }) => {
    const { nats, start } = await ownServers({ count: 3, unsynced: [2] }, onTestFinished);
    for (const sync of [undefined, 'assumed'])
      await expectRejection(
        start({ servers: [nats.servers[0]], sync }),
        'UNSUPPORTED',
        /on 2\.[^]*sync_interval: always/,
      );
    expect(await streamsOf(nats)).toEqual([]);
    expect(await (await start({ sync: 'off', replicas: 1 })).get(Box, 1).add()).toBe(1);
  },
);

test.concurrent(
  'in an account that requires max_bytes, streams grow, and calls wait while there is no room',
  async ({ onTestFinished }) => {
    const { nats, start, errors } = await ownServers(
      { limits: '{ max_file: 64MB, max_bytes_required: true }' },
      onTestFinished,
    );
    const silo = await start();
    await nats.manage(({ streams }) => streams.add({ name: 'other', max_bytes: 57 << 20 }));
    const filling = silo.many(Box, keysUpTo(6000), { timeoutMs: 100_000 }).fill();
    await vi.waitFor(() => expect(errors()).toMatch(/calls wait: its max_bytes cannot be raised/), soon);
    await nats.manage(({ streams }) => streams.delete('other'));
    expect((await filling).errors).toEqual([]);
    await silo.stop();
    const isFilled = ({ state, key }) => state.bytes[1023] === (key & 255) && state.bytes[0] === ((key + 1) & 255);
    expect(await (await start()).count(Box, isFilled)).toBe(6000);
  },
);

/** Copies some of a lone server's streams. What it gives restarts the server with those as they were, as a power cut may. */
function markTail(nats, isChosen = () => true) {
  const streams = join(nats.storeOf(0), 'jetstream/APP/streams');
  const copies = readdirSync(streams)
    .filter(isChosen)
    .map((name) => [join(streams, name), join(nats.storeOf(0), name)]);
  for (const [stream, copy] of copies) cpSync(stream, copy, { recursive: true });
  return async () => {
    await nats.kill(0);
    for (const [stream, copy] of copies) {
      rmSync(stream, { recursive: true });
      renameSync(copy, stream);
    }
    nats.revive(0);
  };
}

test.concurrent(
  'a shard whose log loses its tail says so and goes on, and all its later calls and sends count',
  async ({ onTestFinished }) => {
    const { nats, start, errors } = await ownServers({}, onTestFinished);
    const silo = await start({}, 2);
    const tellAll = () => silo.many(Box, keysUpTo(8)).tell({ boxes: 8 });
    const counts = async (member) => [...(await member.scan(Box)).state.count];
    await tellAll();
    // Queries follow the commits that end the sends.
    await counts(silo);
    const loseTail = markTail(nats, (name) => /actors-.*-0$/.test(name));
    for (let i = 0; i < 5; i++) await tellAll();
    await loseTail();

    const left = await counts(silo);
    expect(new Set(left)).toEqual(new Set([8, 48]));
    expect(errors()).toMatch(/NATS has lost the end of the stream .* some answered calls are undone/);
    await Promise.all([tellAll(), silo.get(Box, 0).tell({ boxes: 8 })]);
    await tellAll();
    await silo.stop();
    expect(await counts(await start({}, 2))).toEqual(left.map((count) => count + 17));
  },
);

test.concurrent(
  'a writer does not go on from a lost tail that another has filled to the same length',
  async ({ onTestFinished }) => {
    const { nats } = await ownServers({}, onTestFinished);
    const signal = AbortSignal.timeout(60_000);
    const newLog = async () =>
      new DurableLog(natsEnvironment(await connectionTo(nats.servers, onTestFinished), SILENT), 'log', signal);
    const put = (store, key) => store.commit([{ key: [key], value: Uint8Array.of(1) }]);
    const log = await newLog();
    await log.create();
    const old = await LogStore.open(log, () => {});
    await put(old, 'kept');
    const loseTail = markTail(nats);
    for (const key of ['lost', 'lost too']) await put(old, key);
    await loseTail();
    await nats.ready();
    await put(await LogStore.open(await newLog(), () => {}), 'new');
    await expectRejection(put(old, 'late'), 'STORAGE_DAMAGED', /lost the end/);
    const entries = await (await LogStore.open(await newLog(), () => {})).range([]);
    expect(entries.map(({ key }) => key[0])).toEqual(['kept', 'new']);
  },
);
