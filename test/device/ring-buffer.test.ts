import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import fc from 'fast-check';
import {
  array,
  bool,
  createRingBuffer,
  dense,
  f32,
  i64,
  openDevice,
  openRingBuffer,
  struct,
  text,
  toColumn,
  toRows,
  u32,
} from 'gpu-actors';
import { expect, test } from 'vitest';
import { bundle } from '../../scripts/chaos/bundle.js';
import { ALL_DEVICES } from '../support/devices.js';
import { failure } from '../extras/kernels.js';

const Row = struct({ id: i64, on: bool, name: text(5), pair: array(f32, 2) });
const rowOf = (n) => ({ id: BigInt(-n), on: n % 2 === 0, name: `é${n % 100}`, pair: Float32Array.of(n, n / 2) });

test('it behaves as a bounded list, and counts its misses', () => {
  const step = fc.tuple(
    fc.constantFrom('write', 'writeBatch', 'read', 'readBatch', 'borrow'),
    fc.integer({ min: 1, max: 9 }),
  );
  const property = fc.asyncProperty(
    fc.integer({ min: 1, max: 7 }),
    fc.array(step, { size: 'large' }),
    async (capacity, steps) => {
      const ring = await createRingBuffer(Row, capacity);
      const list = [];
      let [next, overruns, underruns] = [0, 0, 0];
      for (const [kind, size] of steps) {
        if (kind.startsWith('write')) {
          const rows = Array.from({ length: kind === 'write' ? 1 : size }, () => rowOf(next++));
          const fitting = rows.slice(0, capacity - list.length);
          expect(kind === 'write' ? Number(ring.tryWrite(rows[0])) : ring.tryWriteBatch(toColumn(Row, rows))).toBe(
            fitting.length,
          );
          overruns += rows.length - fitting.length;
          list.push(...fitting);
        } else if (list.length === 0) {
          expect([ring.tryRead(), ring.tryReadBatch(size), ring.tryBorrow(size)]).toEqual([
            undefined,
            undefined,
            undefined,
          ]);
          underruns += 3;
        } else if (kind === 'read') expect(ring.tryRead()).toEqual(list.shift());
        else if (kind === 'readBatch') expect(toRows(Row, ring.tryReadBatch(size))).toEqual(list.splice(0, size));
        else {
          using loan = ring.tryBorrow(size);
          expect(toRows(Row, loan.column)).toEqual(list.splice(0, Math.min(size, loan.length)));
        }
      }
      expect([ring.length, ring.overruns, ring.underruns]).toEqual([list.length, overruns, underruns]);
    },
  );
  return fc.assert(property, { seed: 1, numRuns: 100 });
});

test.each(ALL_DEVICES)('pinned on %s, it lends values that nothing else reads or overwrites', async (name) => {
  await using device = await openDevice(name);
  using target = await device.allocate(f32, 2);
  const ring = await createRingBuffer(f32, 3, { pinnedOn: device });
  expect(await device.pool.allocations()).toMatchObject([{}, { kind: 'pinned' }]);
  const other = openRingBuffer(f32, structuredClone(ring.share()));
  other.tryWriteBatch(Float32Array.of(1, 2, 3));
  {
    using loan = ring.tryBorrow(2);
    expect([other.tryRead(), other.tryWrite(4)]).toEqual([undefined, false]);
    await target.write(loan.column);
  }
  expect([await target.read(), other.tryRead()]).toEqual([Float32Array.of(1, 2), 3]);
  ring[Symbol.dispose]();
  expect(await device.pool.allocations()).toHaveLength(1);
  expect(() => ring.tryRead()).toThrow(expect.objectContaining(failure('USE_AFTER_RELEASE')));
});

test("two threads' values each arrive once, whole and in order", async () => {
  const [ring, count] = [await createRingBuffer(struct({ writer: u32, n: u32 }), 509), 100_000];
  using program = await bundle('test/device/ring-worker.ts');
  const workers = [0, 1].map(
    (writer) => new Worker(program.path, { workerData: { shared: ring.share(), writer, count } }),
  );
  let isOver = false;
  const exits = Promise.all(workers.map((worker) => once(worker, 'exit'))).finally(() => (isOver = true));
  const next = [0, 0];
  let wrong = 0;
  while (!isOver || ring.length > 0) {
    const batch = ring.tryReadBatch(100);
    if (!batch) await new Promise(setImmediate);
    batch?.writer.forEach((writer, i) => (wrong += Number(batch.n[i] !== next[writer]++)));
  }
  expect([await exits, next, wrong]).toEqual([[[0], [0]], [count, count], 0]);
});

test('what is wrong is refused, and leaves the ring as it was', async () => {
  const ring = await createRingBuffer(dense(4), 2);
  expect(() => ring.tryWrite(4)).toThrow(/not dense\(4\)/);
  expect(() => ring.tryWriteBatch(Uint32Array.of(1, 4))).toThrow(/not dense\(4\)/);
  expect(() => ring.tryWriteBatch([1])).toThrow(/Uint32Array/);
  expect(() => ring.tryReadBatch(0)).toThrow(/maxCount is 0/);
  expect(() => openRingBuffer(f32, ring.share())).toThrow(/holds dense\(4\), not f32/);
  expect(() => openRingBuffer(f32, ring)).toThrow(/share\(\)/);
  expect([ring.length, ring.tryWrite(3), ring.tryRead()]).toEqual([0, true, 3]);
  await expect(createRingBuffer(f32, 0)).rejects.toMatchObject(failure('INVALID_ARGUMENT', /capacity is 0/));
  await expect(createRingBuffer(f32, 2 ** 30)).rejects.toMatchObject(failure('LIMIT_EXCEEDED'));
  await expect(createRingBuffer(array(f32), 1)).rejects.toMatchObject(failure('INVALID_SCHEMA'));
});
