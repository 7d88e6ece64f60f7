import {
  actor,
  array,
  f32,
  f64,
  groupKernel,
  i32,
  kernel,
  listDevices,
  openDevice,
  startSilo,
  u32,
  u64,
} from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { Counter, counters, upTo } from '../../actors/fixtures.js';
import { resetSimulator } from '../../support/cuda/index.js';
import { ON_REAL_GPU } from '../../support/devices.js';
import { LEAST_GPU } from '../../support/opencl-pose.js';
import { HAS_OPENCL } from '../../support/opencl.js';
import { start } from '../../support/silo.js';
import { sized } from '../../support/sizes.js';
import { failure, open, pose } from './fixtures.js';

const CRAMPED = { answers: { ...LEAST_GPU.answers, maxParameterSize: 64, localMemSize: 0, maxWorkGroupSize: 1 } };

const XS = { xs: array(f32), a: f32 };
function blend(i, { xs, a }) {
  if (xs[i] > Math.fround(0.1)) xs[i] = Math.sqrt((a * xs[i] - 3) / a + xs[i] * 0.75) + a * Math.fround(i);
}

describe.skipIf(!HAS_OPENCL)('on opencl', () => {
  describe('without f64', () => {
    const NO_F64 = { ...LEAST_GPU, without: 'cl_khr_fp64' };

    test('exact code is refused, and the device goes on to run fastMath', async () => {
      const posing = pose(NO_F64);
      const device = await open();
      expect(device.info.capabilities.f64).toBe(false);
      const args = { xs: Float32Array.of(4, 16), a: 1 };
      const refusal = failure('UNSUPPORTED', /has no f64.*fastMath/);
      await expect(device.run(kernel(XS, blend), 2, args)).rejects.toThrow(refusal);
      const halve = kernel(XS, (i, { xs, a }) => void (xs[i] /= a));
      await expect(device.run(halve, 2, args)).rejects.toThrow(refusal);
      const onF64 = kernel({ xs: array(f64) }, (i, { xs }) => void (xs[i] *= 2), { fastMath: true });
      await expect(device.run(onF64, 1, { xs: new Float64Array(1) })).rejects.toThrow(refusal);

      await device.run(kernel(XS, blend, { fastMath: true }), 2, args);
      expect([...args.xs]).toEqual([expect.closeTo(2, 5), expect.closeTo(6, 5)]);
      expect(posing.sources()).toEqual([expect.stringContaining('mad(')]);
      expect(posing.sources()[0]).not.toMatch(/double|fp64/);
    });

    test('a silo is refused', async () => {
      pose(NO_F64);
      await expect(startSilo({ actors: [counters], device: 'opencl' })).rejects.toThrow(failure('UNSUPPORTED', /f64/));
    });
  });

  test('without 64-bit atomics, the device says so and runs unchecked kernels', async () => {
    pose({ without: /cl_khr_int64_\w+/g });
    const device = await open();
    const body = (i, { counts }) => void Atomics.add(counts, 0, i);
    const counts = new Int32Array(1);
    const refusal = failure('UNSUPPORTED', /no 64-bit atomics.*unchecked/);
    await expect(device.run(kernel({ counts: array(i32) }, body), 5, { counts })).rejects.toThrow(refusal);
    const wide = kernel({ sums: array(u64) }, (_, { sums }) => void Atomics.add(sums, 0, 1n), { unchecked: true });
    await expect(device.run(wide, 1, { sums: new BigUint64Array(1) })).rejects.toThrow(refusal);
    await device.run(kernel({ counts: array(i32) }, body, { unchecked: true }), 5, { counts });
    expect(counts[0]).toBe(10);
  });

  test.each([50, 130])('a kernel takes %i arrays where the device takes 1024 bytes of parameters', async (count) => {
    pose(LEAST_GPU);
    const names = upTo(count, (i) => `a${i}`);
    const body = new Function(
      `return (i, args) => { ${names.map((name, k) => `args.${name}[i] += args.step + ${k};`).join('')} }`,
    )();
    const params = { step: u32, ...Object.fromEntries(names.map((name) => [name, array(u32)])) };
    const arrays = names.map((_, k) => new Uint32Array(2 + (k % 40)).fill(k));
    const args = { step: 1000, ...Object.fromEntries(names.map((name, k) => [name, arrays[k]])) };
    await (await open()).run(kernel(params, body, { unchecked: true }), 2, args);
    expect(arrays).toEqual(arrays.map((each, k) => each.map((_, i) => (i < 2 ? 1000 + 2 * k : k))));
  });

  test.each([
    ['the device', { answers: { maxWorkGroupSize: 48, localMemSize: 512 } }],
    ['the kernel', { kernelWorkItems: 32 }],
  ])('a group may be larger than %s allows, and its lanes keep their own values', async (_, traits) => {
    pose(traits);
    const SIZE = 200;
    const turn = (group, { out, rounds }) => {
      const [mine, seen] = [group.perLane(u32), group.perLane(array(u32, 3))];
      const ring = group.shared(u32, SIZE);
      group.each((lane) => (mine[lane] = group.index * SIZE + lane));
      for (let round = 0; round < rounds; round++) {
        group.each((lane) => (ring[lane] = mine[lane]));
        group.each((lane) => (seen[lane][(lane + round) % 3] = mine[lane] = ring[(lane + 1) % SIZE]));
      }
      group.each((lane) => (out[group.index * SIZE + lane] = 1000 * mine[lane] + seen[lane][lane % 3]));
    };
    const out = new Uint32Array(3 * SIZE);
    const device = await open();
    await device.run(groupKernel({ out: array(u32), rounds: u32 }, turn, { groupSize: SIZE }), 3, { out, rounds: 3 });
    const ahead = (i, by) => i - (i % SIZE) + ((i + by) % SIZE);
    expect(out).toEqual(out.map((_, i) => 1000 * ahead(i, 3) + ahead(i, 1)));
  });

  test('actors run on the least of GPUs, while the ring wraps around and is numbered afresh', async () => {
    pose(LEAST_GPU);
    const silo = await start({ actors: [counters], device: 'opencl' }, { gpu: { maxBurst: 2, lastSequence: 40 } });
    for (let batch = 0; batch < 10; batch++) {
      const replies = await Promise.all(upTo(21, (i) => silo.get(Counter, i % 3).add({ amount: 1 })));
      expect(replies).toEqual(upTo(21, (i) => 8 * batch + 1 + Math.floor(i / 3)));
      const { values } = await silo.many(Counter, Uint32Array.of(0, 1, 2)).add({ amount: 1 });
      expect([...values]).toEqual(Array(3).fill(8 * batch + 8));
    }
  });

  test.skipIf(ON_REAL_GPU).each([
    ['CUDA before an OpenCL GPU', {}, LEAST_GPU, 'cuda:0'],
    ['an OpenCL GPU before the CPU', { devices: 0 }, LEAST_GPU, 'opencl:0'],
    ['the CPU before an OpenCL GPU without f64', { devices: 0 }, { ...LEAST_GPU, without: 'cl_khr_fp64' }, 'cpu:0'],
    ['a GPU that has little room for parameters and groups', { devices: 0 }, CRAMPED, 'opencl:0'],
    ['the CPU before an OpenCL CPU', { devices: 0 }, {}, 'cpu:0'],
  ])('auto takes %s', async (_, machine, traits, id) => {
    resetSimulator(machine);
    pose(traits);
    await using device = await openDevice('auto');
    expect(device.info.id).toBe(id);
  });

  describe.skipIf(ON_REAL_GPU)('with no CUDA device', () => {
    test.each([
      [{ ...LEAST_GPU, without: /cl_khr_int64_\w+/g }, /opencl:0 .* has no 64-bit atomics/],
      [{ ...LEAST_GPU, without: 'cl_khr_int64_extended_atomics' }, /opencl:0 .* has no 64-bit atomics/],
      [{ answers: { ...LEAST_GPU.answers, maxParameterSize: 56 } }, /takes only 56 bytes of parameters/],
    ])('auto passes over a GPU that could not run a kernel, and says why (%#)', async (traits, why) => {
      resetSimulator({ devices: 0 });
      pose(traits);
      await using device = await openDevice('auto');
      expect(device.info).toMatchObject({ id: 'cpu:0', reason: expect.stringMatching(why) });
    });

    test('auto takes a GPU without 64-bit atomics if it is told that they are not needed', async () => {
      resetSimulator({ devices: 0 });
      pose({ ...LEAST_GPU, without: /cl_khr_int64_\w+/g });
      await using device = await openDevice('auto', { needs: { atomics64: false } });
      expect(device.info).toMatchObject({ id: 'opencl:0', capabilities: { atomics64: false } });
    });
  });

  test('a silo has more arrays than the device takes parameters', async () => {
    const [types, tables, traits] = sized([2, 3, CRAMPED], [64, 50, LEAST_GPU]);
    pose(traits);
    const names = upTo(tables, (i) => `t${i}`);
    const sum = new Function(
      `return ({ state, tables }) => (state.total += ${names.map((name) => `tables.${name}[0]`).join(' + ')})`,
    )();
    const contract = { key: u32, state: { total: f64 }, messages: { sum: { returns: f64 } } };
    const Tabled = actor('Tabled', {
      ...contract,
      tables: Object.fromEntries(names.map((name) => [name, array(u32, 1)])),
    });
    const others = upTo(types - 1, (i) => actor(`Other${i}`, contract));
    const actors = [
      Tabled.implement({ sum }),
      ...others.map((type) => type.implement({ sum: ({ state }) => ++state.total })),
    ];
    const silo = await start({ actors, device: 'opencl' });
    await silo.setTables(Tabled, Object.fromEntries(names.map((name, i) => [name, Uint32Array.of(i)])));
    const total = (tables * (tables - 1)) / 2;
    for (const round of [1, 2]) {
      const replies = await Promise.all([Tabled, ...others].map((type) => silo.get(type, 7).sum()));
      expect(replies).toEqual([round * total, ...others.map(() => round)]);
    }
    expect([...(await silo.many(Tabled, Uint32Array.of(7, 8)).sum()).values]).toEqual([3 * total, total]);
  });

  test('a device that is missing or of no use is explained', async () => {
    await expect(openDevice('opencl:99')).rejects.toThrow(failure('DEVICE_NOT_FOUND', /no 'opencl:99'.*'opencl:0'/));
    pose({ answers: { endianLittle: 0 } });
    await expect(openDevice('opencl')).rejects.toThrow(failure('DEVICE_NOT_FOUND', /is big-endian/));
    expect((await listDevices()).map(({ backend }) => backend)).not.toContain('opencl');
  });
});
