import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { openDevice, u32 } from 'gpu-actors';
import { expect, inject, onTestFinished, test } from 'vitest';
import { temporaryFolder } from '../support/folder.js';
import { codeOf, endless, eventually } from './support.js';

const TOKEN = 'a-token-for-the-only-tenant';
// In a run this short, V8's optimiser takes as much CPU time as the command itself.
const cli = ['--no-opt', inject('programs').cli];
const envWith = (token) => ({ ...process.env, GPU_ACTORS_TOKEN: token });
const run = (args, token) => spawnSync(process.execPath, [...cli, ...args], { env: envWith(token), encoding: 'utf8' });

async function serve(args, token) {
  const child = spawn(process.execPath, [...cli, 'serve', '--port', '0', '--device', 'cpu', ...args], {
    env: envWith(token),
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const server = { child, output: '', url: '' };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (server.output += text));
  server.url = await eventually(() => /Serving .* at (http:\S+)/.exec(server.output)[1]);
  return server;
}

test.each([
  [[], undefined, /needs a token/],
  [[], 'short', /16 to 1,024/],
  [['--host', '0.0.0.0'], TOKEN, /tokens would travel in the clear/],
  [['--tls-key', 'key.pem'], TOKEN, /both --tls-cert and --tls-key/],
  [['--device', 'cuda:99'], TOKEN, /cuda:99|GPU 99/],
  [['--tenants', 'missing.json'], undefined, /Cannot read missing.json/],
])('serve %j with the token %s is refused', (args, token, pattern) => {
  const { status, stderr } = run(['serve', '--port', '0', ...args], token);
  expect([status, stderr]).toEqual([1, expect.stringMatching(pattern)]);
});

test('it serves one tenant on loopback, and drains on SIGTERM', async () => {
  const server = await serve(['--metrics-port', '0'], TOKEN);
  expect((await fetch(/Metrics are at (\S+)/.exec(server.output)[1])).status).toBe(200);
  expect(server.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
  await using device = await openDevice(server.url, { token: TOKEN });
  const [xs, stopping] = [await device.allocate(u32, 2), new AbortController()];
  const running = codeOf(device.run(endless, 1, { xs }, { signal: stopping.signal }));
  const usage = async () =>
    (await fetch(`${server.url}/v1/usage`, { headers: { authorization: `Bearer ${TOKEN}` } })).json();
  await eventually(async () => expect((await usage()).usage.runningKernels).toBe(1));

  const exited = once(server.child, 'exit');
  server.child.kill('SIGTERM');
  await eventually(async () => expect((await fetch(`${server.url}/readyz`)).status).toBe(503));
  stopping.abort();
  expect([await running, await exited]).toEqual(['ABORTED', [0, null]]);
  expect(server.output).not.toContain(TOKEN);
});

test('doctor tests a service by its URL', async () => {
  const { url } = await serve([], TOKEN);
  const { status, stdout } = run(['doctor', '--device', url], TOKEN);
  expect([status, stdout]).toEqual([0, expect.stringMatching(/^ok +http:.*Node's answers/m)]);
});

test('a tenants file holds only hashes, and is read again when it changes', async () => {
  const file = join(temporaryFolder(), 'tenants.json');
  const tokenFor = (name) => run(['token', name, '--tenants', file]).stdout.trim();
  const first = tokenFor('research');
  // As some editors save it.
  writeFileSync(file, `\uFEFF${readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`);
  const server = await serve(['--tenants', file]);
  const statusWith = async (token) =>
    (await fetch(`${server.url}/v1/usage`, { headers: { authorization: `Bearer ${token}` } })).status;
  expect(await statusWith(first)).toBe(200);

  const tokens = [first, tokenFor('research'), tokenFor('pricing')];
  await eventually(async () => expect(await Promise.all(tokens.map(statusWith))).toEqual([401, 200, 200]));
  const saved = readFileSync(file, 'utf8');
  writeFileSync(file, tokens[1]);
  await eventually(() => expect(server.output).toContain('The tenants stay as they were'));
  expect(await statusWith(tokens[1])).toBe(200);
  for (const token of tokens) expect(saved + server.output).not.toContain(token);
});

test('tokens that are made at the same time are all kept', async () => {
  const [file, names] = [join(temporaryFolder(), 'tenants.json'), [...'abcdef']];
  await Promise.all(
    names.map((name) => promisify(execFile)(process.execPath, [...cli, 'token', name, '--tenants', file])),
  );
  const { tenants } = JSON.parse(readFileSync(file, 'utf8'));
  expect(tenants.map(({ name }) => name).sort()).toEqual(names);
});
