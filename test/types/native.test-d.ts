import { array, f32, nativeKernel, openDevice, u32, validateKernel, type Diagnostic } from 'gpu-actors';
import { expectTypeOf } from 'vitest';

const params = { n: u32, xs: array(f32) };
const double = nativeKernel(params, {
  entry: 'twice',
  cuda: { file: new URL('twice.cu', import.meta.url) },
  opencl: '',
  fallback(i, { n, xs }) {
    expectTypeOf(n).toEqualTypeOf<number>();
    xs[i] *= 2;
  },
});

const device = await openDevice();
await device.run(double, [4, 1], { n: 4, xs: new Float32Array(4) });
expectTypeOf(await validateKernel(double)).toEqualTypeOf<Diagnostic[]>();

// @ts-expect-error The elements are f32.
await device.run(double, 4, { n: 4, xs: new Float64Array(4) });
// @ts-expect-error It has no such array.
nativeKernel(params, { entry: 'twice', ptx: '', readOnly: ['ys'] });
// @ts-expect-error A source is text or a file.
nativeKernel(params, { entry: 'twice', ptx: { text: '', file: 'twice.ptx' } });
