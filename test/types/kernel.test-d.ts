import { array, f32, struct, u32, u64 } from 'gpu-actors';
import type { Device, DeviceArray, Kernel, KernelOptions, View } from 'gpu-actors';
import { expectTypeOf } from 'vitest';
import type { KernelBody } from '../../src/device/kernel-types.js';
import type { Fields } from '../../src/schema/types.js';

declare function kernel<P extends Fields>(params: P, body: KernelBody<P>, options?: KernelOptions): Kernel<P>;
declare const device: Device;

const bump = (bins: View<number>, bin: number): number => Atomics.add(bins, bin, 1);

kernel({ bins: array(u32), totals: array(u64) }, (i, { bins, totals }) => {
  expectTypeOf(i).toEqualTypeOf<number>();
  expectTypeOf(Atomics.add(bins, i, 1)).toEqualTypeOf<number>();
  expectTypeOf(Atomics.compareExchange(totals, i, 0n, 1n)).toEqualTypeOf<bigint>();
  bump(bins, i);
  // @ts-expect-error a number for a bigint
  Atomics.add(totals, i, 1);
});
// @ts-expect-error an async body
kernel({}, async () => {});

expectTypeOf(Atomics.add(new Int32Array(1), 0, 1)).toEqualTypeOf<number>();
// @ts-expect-error host code still cannot use Atomics on floats
Atomics.add(new Float32Array(1), 0, 1);
// @ts-expect-error nor on plain arrays
Atomics.add([1], 0, 1);

const scale = kernel({ factor: f32, xs: array(f32) }, (i, { factor, xs }) => (xs[i] *= factor));
const shift = kernel({ points: array(struct({ x: f32 })) }, (i, { points }) => points[i].x++);

using uploaded = await device.upload(new Float32Array(4));
using counts = await device.allocate(u32, 4);
expectTypeOf(uploaded).toExtend<DeviceArray<Float32Array>>();
expectTypeOf(await counts.read()).toEqualTypeOf<Uint32Array<ArrayBuffer>>();
await counts.write(new Uint32Array(new SharedArrayBuffer(16)));
await device.run(scale, 4, { factor: 2, xs: new Float32Array(4) });
await device.run(scale, 4, { factor: 2, xs: uploaded });
await device.run(shift, 4, { points: { x: new Float32Array(4) } });
await device.run(shift, 4, { points: await device.allocate(struct({ x: f32 }), 4) });

// @ts-expect-error an argument is missing
device.run(scale, 4, { xs: uploaded });
// @ts-expect-error a column of the wrong type
device.run(scale, 4, { factor: 2, xs: new Float64Array(4) });
// @ts-expect-error a device array of the wrong type
device.run(scale, 4, { factor: 2, xs: counts });
// @ts-expect-error data of the wrong type
counts.write(new Float32Array(4));
