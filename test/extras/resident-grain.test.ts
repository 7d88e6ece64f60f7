import { f64, struct, u32 } from 'gpu-actors';
import { kernelGrains, ResidentGrain } from 'gpu-actors/grains';
import { expect, test, vi } from 'vitest';
import { loneHost as host } from '../grains/support.js';
import { ALL_DEVICES, SERVICE } from '../support/devices.js';
import { start } from '../support/silo.js';
import { catalog, failure } from './kernels.js';

const GRAINS = kernelGrains({ catalog });

test.each(ALL_DEVICES)('on %s, it allocates, writes, computes, reads, counts and releases', async (device) => {
  const silo = await start({ actors: GRAINS, device });
  const grain = silo.get(ResidentGrain, 'a');
  const kind = SERVICE ? 'device' : 'pinned';
  const x = await grain.allocate(f64, 4, { kind });
  const held = { owner: 'a', length: 4, byteLength: 32, device: silo.device.info.id, createdAt: expect.any(Number) };
  expect(x).toEqual({ ...held, id: expect.any(String), kind });
  await grain.write(x, Float64Array.of(2, 3), 1);
  const { y } = await grain.run('scale', { args: { x }, constants: { factor: 10 }, groupSize: 32 });
  expect(await grain.run('bump', { args: { y } })).toEqual({ y });
  expect(await grain.read(y)).toEqual(Float64Array.of(1, 21, 31, 1));
  expect(await grain.read(y, 1, 2)).toEqual(Float64Array.of(21, 31));
  expect(await grain.memory()).toMatchObject({ handles: [x, y], allocatedBytes: 64 });
  await grain.release(x);
  expect((await grain.memory()).handles).toEqual([y]);
  await grain.clear();
  expect(await silo.device.pool.allocations()).toEqual([]);
});

test('allocations, of structs too, outlive its deactivation', async () => {
  const activated = vi.fn((Type) => new Type());
  const { silo, clock } = await host(GRAINS, { idleMs: 1000, create: activated });
  const grain = silo.get(ResidentGrain, 'a');
  const handle = await grain.allocate(struct({ n: u32 }), 1);
  await grain.write(handle, { n: Uint32Array.of(7) });
  await clock.advance(60_000);
  expect(await grain.read(JSON.parse(JSON.stringify(handle)))).toEqual({ n: Uint32Array.of(7) });
  expect(activated).toHaveBeenCalledTimes(2);
});

test('each wrong handle or range has its own error, and changes nothing', async () => {
  const [silo, earlier] = [
    await start({ actors: GRAINS, device: 'cpu' }),
    await start({ actors: GRAINS, device: 'cpu' }),
  ];
  const grain = silo.get(ResidentGrain, 'a');
  const [own, released] = [await grain.allocate(f64, 2), await grain.allocate(f64, 2)];
  await grain.release(released);
  for (const [handle, code] of [
    [await silo.get(ResidentGrain, 'b').allocate(f64, 2), 'FOREIGN_HANDLE'],
    [await earlier.get(ResidentGrain, 'a').allocate(f64, 2), 'HANDLE_LOST'],
    [released, 'USE_AFTER_RELEASE'],
    ['a', 'INVALID_ARGUMENT'],
  ]) {
    const calls = [grain.read(handle), grain.write(handle, Float64Array.of(1)), grain.release(handle)];
    for (const call of [...calls, grain.run('bump', { args: { y: handle } })].map((each) =>
      each.catch((error) => error),
    ))
      expect(await call).toMatchObject(failure(code));
  }
  await expect(grain.write(own, Float64Array.of(1, 1), 1)).rejects.toMatchObject(failure('OUT_OF_BOUNDS'));
  await expect(grain.read(own, 1, 2)).rejects.toMatchObject(failure('OUT_OF_BOUNDS'));
  await expect(grain.run('scale', { args: { x: own } })).rejects.toThrow(/factor is missing/);
  expect(await grain.read(own)).toEqual(new Float64Array(2));
  expect((await silo.device.pool.allocations()).length).toBe(2);
});

test('an allocation whose caller has given up is freed', async () => {
  const { silo } = await host(GRAINS);
  const [controller, allocate] = [new AbortController(), silo.device.allocate.bind(silo.device)];
  vi.spyOn(silo.device, 'allocate').mockImplementation((...args) => (controller.abort(), allocate(...args)));
  const call = silo.get(ResidentGrain, 'a', { signal: controller.signal }).allocate(f64, 8);
  await expect(call).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
  expect(await silo.get(ResidentGrain, 'a').memory()).toMatchObject({ handles: [], pool: { inUseBytes: 0 } });
});
