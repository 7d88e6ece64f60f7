import { actor, list, map, startSilo, struct, text, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { decodeHead } from '../../src/service/protocol/decode.js';
import { MAX_PARTS } from '../../src/service/protocol/definitions.js';
import { upTo } from '../actors/fixtures.js';
import { serveOnce } from './support.js';

const Log = actor('Log', { key: u32, state: { xs: list(u32) }, messages: { grow: { args: { by: u32 } } } });
const logs = Log.implement({
  grow({ state }, { by }) {
    for (let i = 0; i < by; i++) state.xs.push(i);
  },
});

test("collections count toward a tenant's memory, and one that fills it harms no other", async () => {
  const memoryBytes = 8 << 20;
  const { service, url, tokens } = await serveOnce({ small: { quota: { memoryBytes } }, large: {} });
  const siloOf = (name) => startSilo({ actors: [logs], device: url, token: tokens[name] });
  const silos = await Promise.all([siloOf('small'), siloOf('large')]);
  await using small = silos[0];
  await using large = silos[1];

  await small.get(Log, 1).grow({ by: 100_000 });
  await expect.poll(() => service.usage().small.memoryBytes, { timeout: 60_000 }).toBeGreaterThan(400_000);
  const isFull = { code: 'OUT_OF_MEMORY', message: expect.stringMatching(/^(?!.*limits\.).*quota's memoryBytes/s) };
  await expect(small.get(Log, 1).grow({ by: memoryBytes / 4 })).rejects.toMatchObject(isFull);
  expect((await small.many(Log, [1]).grow({ by: memoryBytes / 4 })).errors).toMatchObject([{ error: isFull }]);
  const letter = small.deadLetters().next();
  small.send(Log, 1).grow({ by: memoryBytes / 4 });
  expect((await letter).value.error).toMatchObject(isFull);
  const crowd = new Uint32Array(memoryBytes / 16).map((_, i) => i + 2);
  const tooMuch = { keys: [1], state: { xs: new Uint32Array(memoryBytes / 4) } };
  await expect(small.load(Log, tooMuch)).rejects.toMatchObject(isFull);
  await small.get(Log, 1).grow({ by: 1 });
  expect((await small.peek(Log, 1)).xs).toHaveLength(100_001);
  await expect(small.load(Log, { keys: crowd, state: {} })).rejects.toMatchObject(isFull);

  await large.load(Log, tooMuch);
  expect((await large.peek(Log, 1)).xs).toHaveLength(memoryBytes / 4);

  // A column may have more lists than a frame has parts.
  const keys = Uint32Array.from(upTo(MAX_PARTS + 1));
  await large.load(Log, { keys, state: { xs: Array.from(keys, (key) => [key]) } });
  const { xs } = (await large.scan(Log)).state;
  expect([xs.length, xs.at(-1)]).toEqual([keys.length, Uint32Array.of(MAX_PARTS)]);
});

test('requestBytes bounds what is built, and counts neither padding nor collections that a load leaves out', async () => {
  const { url, tokens } = await serveOnce({ one: { quota: { requestBytes: 20_000 } } });
  const Shelf = actor('Shelf', {
    key: struct({ aisle: u32, row: u32 }),
    state: { name: text(200), xs: list(u32), counts: map(u32, u32), more: list(u32) },
    messages: { add: { args: { n: u32 }, returns: list(u32, 100) } },
  });
  const shelves = Shelf.implement({ add: ({ state }, { n }) => (state.xs.push(n), state.xs) });
  const options = { actors: [shelves], device: url, token: tokens.one, limits: { deviceBytes: 16 << 20 } };
  await using silo = await startSilo(options);
  const keys = { aisle: Uint32Array.from(upTo(1200)), row: new Uint32Array(1200) };
  const isRefused = { code: 'QUOTA_EXCEEDED' };

  await silo.load(Shelf, { keys, state: { name: 'a', counts: new Map([[1, 2]]) } });
  await expect(silo.load(Shelf, { keys, state: { xs: upTo(100) } })).rejects.toMatchObject(isRefused);
  await expect(silo.many(Shelf, keys).add({ n: 1 })).rejects.toMatchObject(isRefused);
  expect(await silo.sum(Shelf, ({ state }) => state.xs.length)).toBe(0);
  expect((await silo.scan(Shelf, undefined, { fields: ['name'] })).state.name).toEqual(upTo(1200, () => 'a'));
  await expect(silo.scan(Shelf)).rejects.toMatchObject(isRefused);
  const { state } = await silo.top(Shelf, 1, ({ key }) => key.aisle, { fields: ['counts'] });
  expect(state).toEqual({ counts: [new Map([[1, 2]])] });
});

const decoded = (value, ...parts) => decodeHead({ head: { value }, parts: parts.map((part) => Uint8Array.from(part)) });
const packed = { $: 'packed', type: { kind: 'set', key: 'u16', max: 2 }, part: 0 };

test('a client may write collections out, or pack them', () => {
  const id = { $: 'bigint', value: '7' };
  expect(decoded({ $: 'map', entries: [[id, 'a']] }).value).toEqual(new Map([[7n, 'a']]));
  expect(decoded({ $: 'set', values: [id] }).value).toEqual(new Set([7n]));
  expect(decoded(packed, [1, 0, 2, 0]).value).toEqual(new Set([1, 2]));
  expect(decoded({ ...packed, lengths: 1 }, [1, 0], [0, 0, 0, 0, 1, 0, 0, 0]).value).toEqual([new Set(), new Set([1])]);
});

test.each([
  ['entries that are not pairs', 'PROTOCOL_ERROR', { $: 'map', entries: [[1]] }],
  ['no values', 'PROTOCOL_ERROR', { $: 'set' }],
  ['half an entry', 'PROTOCOL_ERROR', packed, [1, 0, 2]],
  ['more than its max', 'PROTOCOL_ERROR', packed, [1, 0, 2, 0, 3, 0]],
  ['lengths past its entries', 'PROTOCOL_ERROR', { ...packed, lengths: 1 }, [1, 0], [2, 0, 0, 0]],
  ['a part that is used twice', 'PROTOCOL_ERROR', [packed, packed], [1, 0]],
  ['the type of a number', 'PROTOCOL_ERROR', { ...packed, type: 'u8' }, []],
  ['a float for a key', 'INVALID_SCHEMA', { ...packed, type: { kind: 'set', key: 'f32' } }, []],
  ['a list in a list', 'INVALID_SCHEMA', { ...packed, type: { kind: 'list', of: packed.type } }, []],
  ['a max of 0', 'INVALID_SCHEMA', { ...packed, type: { ...packed.type, max: 0 } }, []],
])('a collection with %s is refused', (_, code, ...frame) =>
  expect(() => decoded(...frame)).toThrow(expect.objectContaining({ code })),
);
