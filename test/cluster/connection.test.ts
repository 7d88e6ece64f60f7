import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, Grain, startSilo } from 'gpu-actors';
import { generate } from 'selfsigned';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LocalNats } from '../../scripts/nats.js';
import { Counter, counters, expectRejection, upTo } from '../actors/fixtures.js';
import { temporaryFolder } from '../support/folder.js';
import { cluster, soon } from './support.js';

const start = (options) => startSilo({ actors: [counters], device: 'cpu', shards: 1, ...options });

test('names keep clusters apart, whatever text they are', async () => {
  const { silo } = await cluster([counters], { shards: 1 });
  const silos = await Promise.all(
    ['a.b', 'a.*', 'a >', 'A.b', 'a_2e_b', '😀\n'].map((name) => silo({ cluster: { name } })),
  );
  for (const each of silos) expect(await each.get(Counter, 1).add({ amount: 1 })).toBe(1);
});

test("NATS's TLS and credentials pass through", async () => {
  const folder = temporaryFolder();
  const extensions = [
    {
      name: 'subjectAltName',
      altNames: [
        { type: 7, ip: '127.0.0.1' },
        { type: 2, value: 'localhost' },
      ],
    },
  ];
  const { cert, private: key } = await generate([{ name: 'commonName', value: 'localhost' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions,
  });
  writeFileSync(join(folder, 'cert'), cert);
  writeFileSync(join(folder, 'key'), key);
  const nats = { user: 'silo', pass: 'a long secret', tls: { ca: cert } };
  const config = `tls { cert_file: "${join(folder, 'cert')}", key_file: "${join(folder, 'key')}" }`;
  const user = `{ user: silo, password: "${nats.pass}" }`;
  await using server = await LocalNats.start({ count: 1, config, user, client: nats });
  const { servers } = server;

  await using silo = await start({ cluster: { servers, nats } });
  await using client = await connect({ cluster: { servers, nats } });
  await silo.get(Counter, 1).add({ amount: 2 });
  expect(await client.get(Counter, 1).read()).toBe(2);
  const refusal = await expectRejection(
    connect({ cluster: { servers, nats: { ...nats, pass: 'another secret' } } }),
    'UNAUTHORIZED',
    /credentials/,
  );
  expect(refusal.message).not.toContain('secret');
  await expectRejection(start({ cluster: { servers, nats: { ...nats, tls: {} } } }), 'CONNECTION_LOST', /tls/);
});

test('a silo must agree with what the first one fixed', async () => {
  const { silo } = await cluster([counters], { shards: 2, seed: 7 });
  await silo();
  await expectRejection(silo({ shards: 4 }), 'INVALID_ARGUMENT', /started with shards: 2/);
  await expectRejection(silo({ seed: 8 }), 'INVALID_ARGUMENT', /started with seed: 7/);
  await expectRejection(silo({ cluster: { replicas: 3 } }), 'INVALID_ARGUMENT', /started with replicas: 1/);
  expect(await (await silo({ shards: undefined, seed: undefined })).get(Counter, 1).read()).toBe(0);
});

test('a server with small messages carries large heartbeats, and one that is full is reported', async () => {
  const nats = await LocalNats.start({ count: 1, config: 'max_payload: 5000' });
  onTestFinished(() => nats.stop());
  const names = upTo(300, (i) => `method${'s'.repeat(20)}${i}`);
  class Talkative extends Grain {
    static id = 'Talkative';
  }
  for (const name of names) Talkative.prototype[name] = async () => name;
  const error = vi.fn();
  const logger = { debug() {}, info() {}, warn() {}, error };
  const silo = await start({ actors: [counters, Talkative], cluster: { servers: nats.servers }, logger });
  const client = await connect({ cluster: { servers: nats.servers } });
  onTestFinished(() => Promise.all([client, silo].map((member) => member.stop({ timeoutMs: 0 }))));
  expect(await client.get(Talkative, 1)[names[7]]()).toBe(names[7]);

  await nats.manage(async ({ streams }) => {
    for await (const { config } of streams.list()) await streams.update(config.name, { max_msg_size: 1 });
  });
  client
    .get(Counter, 1)
    .read()
    .catch(() => {});
  await vi.waitFor(() => expect(error.mock.calls[0][1]).toMatch(/JetStream does not take the changes.*size/), soon);
});

// No server is reached: each is refused before that.
const servers = ['nats://unused.invalid'];

test.each([
  [{ cluster: {} }, /no servers/],
  [{ cluster: { servers: servers[0] } }, /servers is .* Pass addresses/],
  [{ cluster: { servers, name: '' } }, /name is/],
  [{ cluster: { servers, leaseMs: 5 } }, /leaseMs is 5/],
  [{ cluster: { servers, sync: false } }, /sync is false.*'assumed' or 'off'/],
  [{ cluster: { servers, nmae: 'a' } }, /no option 'nmae'/],
  [{ cluster: { servers }, storage: 'folder' }, /both `cluster` and `storage`/],
  [{ shards: 0 }, /shards is 0/],
  [{ devices: ['cpu'] }, /both `device` and `devices`/],
  [{ device: undefined, devices: [] }, /1 to 64 names/],
  [{ device: 'https://unused.invalid' }, /GPU service/],
])('startSilo refuses %j', (options, message) => expectRejection(start(options), 'INVALID_ARGUMENT', message));

test('connect refuses what only a silo takes', async () => {
  await expectRejection(connect({ cluster: { servers }, actors: [] }), 'INVALID_ARGUMENT', /no option 'actors'/);
  await expectRejection(connect({}), 'INVALID_ARGUMENT', /cluster/);
});
