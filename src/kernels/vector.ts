import type { Device } from '../device/device-types.js';
import { kernel } from '../device/kernel.js';
import { array, f32, f64 } from '../schema/types.js';
import type { Matching, Operand, OutputOptions, Result } from './operand-types.js';
import { check, checkOptions, NUMBERS, perVariant, Workspace, type Element } from './operands.js';

const addKernel = perVariant((type: Element) =>
  kernel({ a: array(type), b: array(type), out: array(type) }, (i, { a, b, out }) => (out[i] = a[i] + b[i]), {
    name: 'add',
  }),
);

const scaleKernel = perVariant((type: Element) =>
  kernel(
    { factor: type === f32 ? f32 : f64, values: array(type), out: array(type) },
    (i, { factor, values, out }) => (out[i] = factor * values[i]),
    { name: 'scale' },
  ),
);

/** The sums of two arrays' elements. */
export async function add<A extends Operand>(
  device: Device,
  a: A,
  b: NoInfer<Matching<A>>,
  options: OutputOptions<A> = {},
): Promise<Result<A>> {
  using work = new Workspace(device);
  const { into } = checkOptions(options, 'add()');
  const first = await check(a, 'add(): a', NUMBERS);
  const second = await check(b, 'add(): b', [first.type], first.length);
  return await work.produce(first, into, (out) =>
    device.run(addKernel(first.type), first.length, { a: first.data, b: second.data, out }),
  );
}

/** Each element times a factor, which is first rounded to f32 if the elements are. */
export async function scale<A extends Operand>(
  device: Device,
  values: A,
  factor: number,
  options: OutputOptions<A> = {},
): Promise<Result<A>> {
  using work = new Workspace(device);
  const { into } = checkOptions(options, 'scale()');
  const input = await check(values, 'scale(): values', NUMBERS);
  return await work.produce(input, into, (out) =>
    device.run(scaleKernel(input.type), input.length, { factor, values: input.data, out }),
  );
}
