import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { nvrtc, PTX } from '../device/native/sources.js';
import { serve, written } from './support.js';

const [REQUEST, REPLY] = Array.from(
  readFileSync(new URL('../../docs/protocol.md', import.meta.url), 'utf8').matchAll(/```json\n([^`]*)```/g),
  ([, json]) => JSON.parse(json),
);

let served;
beforeAll(async () => {
  served = await serve({ trusted: { trusted: true }, other: { quota: { requestBytes: 4096 } } }, { device: 'cuda' });
});
afterAll(() => served.stop());

async function post(name, body, path = '/v1/run') {
  const headers = { authorization: `Bearer ${served.tokens[name]}` };
  const text = typeof body === 'string' ? body : JSON.stringify(body);
  const response = await fetch(served.url + path, { method: 'POST', headers, body: text });
  return [response.status, await response.json()];
}
const refusal = (status, code) => [status, { error: { code, message: expect.any(String) } }];
const args = { xs: { $: 'u32', values: [1] } };

test.skipIf(!nvrtc)("the manual's CUDA C gives the manual's reply", async () => {
  expect(await post('trusted', REQUEST)).toEqual([200, REPLY]);
});

test('PTX runs for a trusted tenant, and for no other', async () => {
  const kernel = { ...REQUEST.kernel, native: { ptx: PTX, entry: 'saxpy', readOnly: ['x'] } };
  expect(await post('trusted', { ...REQUEST, kernel })).toEqual([200, REPLY]);
  expect(await post('other', { ...REQUEST, kernel })).toEqual(refusal(403, 'FORBIDDEN'));
});

test('any tenant may send the kernel language', async () => {
  const [status, reply] = await post('other', { kernel: written('(i, { xs }) => (xs[i] += 41)'), count: 1, args });
  expect([status, reply.written.xs.values]).toEqual([200, [42]]);
});

test('bad requests get a status, a code and a cause', async () => {
  const kernel = written('(i, { xs }) => xs[i]++');
  expect(await post('other', '{')).toEqual(refusal(400, 'PROTOCOL_ERROR'));
  expect(await post('other', { kernel, count: 2, args })).toEqual(refusal(400, 'INDEX_OUT_OF_RANGE'));
  const negative = { xs: { $: 'u32', values: [-1] } };
  expect(await post('other', { kernel, count: 1, args: negative })).toEqual(refusal(400, 'PROTOCOL_ERROR'));
  expect(await post('other', ' '.repeat(4097))).toEqual(refusal(413, 'QUOTA_EXCEEDED'));
  expect(await post('other', {}, '/v2/run')).toEqual(refusal(404, 'PROTOCOL_ERROR'));
  const fromFile = { params: {}, native: { ptx: { file: 'kernel.ptx' }, entry: 'f' } };
  expect(await post('trusted', { kernel: fromFile, count: 1, args: {} })).toEqual(refusal(400, 'INVALID_SCHEMA'));
});

test('a request that offers HTTP/2 is answered as any other, and so is the next on its connection', async () => {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  const headers = {
    ...{ connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': '' },
    authorization: `Bearer ${served.tokens.other}`,
  };
  async function ask(path, body) {
    const sent = request(served.url + path, { agent, headers, method: body ? 'POST' : 'GET' });
    const [response] = await once(sent.end(body), 'response');
    return [response.statusCode, await json(response), sent.reusedSocket];
  }
  const run = { kernel: written('(i, { xs }) => { xs[i] += 1; }'), count: 1, args };
  const [status, reply] = await post('other', run);
  expect(status).toBe(200);
  expect(await ask('/healthz')).toEqual([200, { status: 'alive' }, false]);
  expect(await ask('/v1/run', JSON.stringify(run))).toEqual([200, reply, true]);
  expect(await ask('/readyz')).toEqual([200, { status: 'ready' }, true]);
});
