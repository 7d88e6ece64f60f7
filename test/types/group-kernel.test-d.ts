import { array, createCatalog, f32, FloatAtomics, groupKernel, kernel, struct, u32, u64 } from 'gpu-actors';
import type { AnyCatalogEntry, Device, DeviceArray, Position, View } from 'gpu-actors';
import { expectTypeOf } from 'vitest';

declare const device: Device;

const total = groupKernel(
  { xs: array(f32) },
  (group, { xs }) => {
    const [tile, counts] = [group.shared(f32, group.size), group.shared(u64, 1)];
    const sums = group.perLane(array(f32, 4));
    group.each((lane, { x }) => {
      expectTypeOf(sums[lane]).toEqualTypeOf<View<number>>();
      expectTypeOf(FloatAtomics.add(tile, x, xs[lane])).toEqualTypeOf<number>();
      // @ts-expect-error bigints are no floats
      FloatAtomics.add(counts, 0, 1);
      // @ts-expect-error a lane cannot reach the others' values
      sums.fill(0);
    });
    // @ts-expect-error an array with no length
    group.perLane(array(f32));
    // @ts-expect-error an async phase
    group.each(async () => {});
  },
  { groupSize: [8, 8] },
);
// @ts-expect-error a group needs a size
groupKernel({}, () => {}, {});
kernel({}, (_index, _args, position) => void expectTypeOf(position).toEqualTypeOf<Position>());

const args = { xs: new Float32Array(64) };
expectTypeOf(device.run(total, [1, 2], args, { timeoutMs: 1 })).toEqualTypeOf<Promise<void>>();
expectTypeOf(device.time(total, 1, args)).toEqualTypeOf<Promise<number>>();
// @ts-expect-error four dimensions
device.run(total, [1, 1, 1, 1], args);
// @ts-expect-error a misspelt option
device.run(total, 1, args, { timeout: 1 });

const catalog = createCatalog();
const measure = kernel({ unit: f32, points: array(struct({ x: f32 })), out: array(u32) }, () => {});
const whole = catalog.register('whole', measure, {
  inputs: ['points'],
  outputs: ['out'],
  size: ({ points, unit }) => [points.length, unit],
  lengths: { out: ({ points }) => points.length },
});
const points = { x: new Float32Array(2) };
const call = whole.on(device, { unit: 1 });
expectTypeOf(await call({ points })).toEqualTypeOf<{ out: Uint32Array<ArrayBuffer> }>();
expectTypeOf(await call.onDevice({ points })).toEqualTypeOf<{ out: DeviceArray<Uint32Array> }>();
expectTypeOf(catalog.get('whole')).toEqualTypeOf<AnyCatalogEntry>();
// @ts-expect-error a constant is missing
whole.on(device);
// @ts-expect-error a row for a column
call({ points: { x: 1 } });

const rows = catalog.register('rows', measure, { inputs: ['points'], outputs: ['out'], elementwise: true });
const perRow = rows.on(device, { unit: 1 });
expectTypeOf((await perRow.batch([{ points: { x: 1 } }])).values).toEqualTypeOf<({ out: number } | undefined)[]>();
await perRow.onDevice({ points, out: await device.allocate(u32, 2) });
// @ts-expect-error a column for a row
perRow({ points });

catalog.register('total', total, { inputs: ['xs'], outputs: ['xs'] }).on(device);
// @ts-expect-error no such parameter
catalog.register('bad', measure, { inputs: ['pionts'], outputs: ['out'] });
// @ts-expect-error an output has to be an array
catalog.register('bad', measure, { inputs: ['points'], outputs: ['unit'] });
// @ts-expect-error an output has no length yet
catalog.register('bad', measure, { inputs: ['points'], outputs: ['out'], size: ({ out }) => out.length });
