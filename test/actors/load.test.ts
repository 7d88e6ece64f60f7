import { actor, array, dense, f64, u32, u64, u8 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../support/folder.js';
import { start, TINY } from '../support/silo.js';
import { expectRejection, upTo } from './fixtures.js';

const inert = (name, key, state) => actor(name, { key, state, messages: {} }).implement({});

test('actors that are in host memory are loaded, peeked at and paged through', async () => {
  const cells = inert('Cell', u64, { n: f64 });
  const silo = await start({ actors: [cells], device: 'cpu', limits: { deviceBytes: 8192 } }, TINY);
  const [Cell, keys] = [cells.type, BigUint64Array.from(upTo(2000, (i) => BigInt(i) << 31n))];
  await silo.load(Cell, { keys, state: { n: 1 } });
  await silo.load(Cell, { keys, state: { n: upTo(2000) } });
  for (const i of [0, 1, 1000, 1999]) expect(await silo.peek(Cell, keys[i])).toEqual({ n: i });
  expect(await silo.peek(Cell, 1n)).toBeUndefined();
  expect(await silo.scan(Cell, undefined, { after: keys[700], limit: 2 })).toEqual({
    keys: keys.slice(701, 703),
    state: { n: Float64Array.of(701, 702) },
  });
  expect(await silo.count(Cell)).toBe(2000);
});

test('a state may have more fields than a message', async () => {
  const fields = (make) => Object.fromEntries(upTo(170, (i) => [`f${i}`, make(i)]));
  const wide = inert(
    'Wide',
    dense(4),
    fields((i) => (i === 0 ? u32 : u8)),
  );
  const silo = await start({ actors: [wide], device: 'cpu' });
  await expectRejection(
    silo.load(wide.type, { keys: Uint32Array.of(0, 4), state: {} }),
    'INVALID_ARGUMENT',
    /keys\[1\] is 4/,
  );
  await silo.load(wide.type, { keys: [3, 1], state: fields((i) => [i, i + 1]) });
  expect(await silo.peek(wide.type, 1)).toEqual(fields((i) => i + 1));
  expect(await silo.peek(wide.type, 0)).toBeUndefined();
  expect((await silo.scan(wide.type, undefined, { after: 1, fields: [] })).keys).toEqual(Uint32Array.of(3));
});

test('a load is stored, in a state that is logged by the changed KiB too', async () => {
  const frames = inert('Frame', u32, { pixels: array(u32, 1000) });
  const [options, pixels] = [
    { actors: [frames], device: 'cpu', storage: temporaryFolder() },
    Uint32Array.from(upTo(2000)),
  ];
  const first = await start(options);
  await first.load(frames.type, { keys: [1, 2], state: { pixels } });
  await first.load(frames.type, { keys: [1], state: {} });
  await first.stop();
  expect((await (await start(options)).scan(frames.type)).state).toEqual({ pixels: pixels.fill(0, 0, 1000) });
});
