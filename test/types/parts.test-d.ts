import { makeVector, tableFromArrays } from 'apache-arrow';
import { actor, array, createCatalog, createRingBuffer, f32, f64, kernel, struct, u32, type Silo } from 'gpu-actors';
import { BatchGrain, ResidentGrain, StreamGrain, type Handle } from 'gpu-actors/grains';
import { kernelHost, persistentKernel, pipeline } from 'gpu-actors/pipeline';
import { expectTypeOf } from 'vitest';

declare const silo: Silo;
const convert = createCatalog().register(
  'convert',
  kernel({ rate: f64, cents: array(u32), euros: array(f64) }, () => {}),
  { inputs: ['cents'], outputs: ['euros'], elementwise: true },
);
const constants = { rate: 1 };
const Till = actor('Till', { key: u32, state: {}, messages: { add: { args: { amount: f64 }, returns: f32 } } });

const batch = silo.get(BatchGrain<typeof convert>, 'convert');
expectTypeOf((await batch.run([{ cents: 1 }], { constants })).values[0]).toEqualTypeOf<{ euros: number } | undefined>();
// @ts-expect-error The constants are missing.
await batch.run([{ cents: 1 }]);
// @ts-expect-error A row is a number.
await batch.run([{ cents: '1' }], { constants });
// @ts-expect-error The constants are missing.
await silo.get(StreamGrain<typeof convert>, 'a').start({ kernel: 'convert', input: 'a', output: 'b' });

const memory = silo.get(ResidentGrain, 'a');
const cents = await memory.allocate(u32, 4);
const { euros } = await memory.run<typeof convert>('convert', { args: { cents }, constants });
expectTypeOf(euros).toEqualTypeOf<Handle<Float64Array>>();
expectTypeOf(await memory.read(euros)).toEqualTypeOf<Float64Array<ArrayBuffer>>();
// @ts-expect-error It holds u32.
await memory.write(cents, new Float32Array(4));

const orders = pipeline<{ till: number; cents: number }>(silo);
const priced = orders.batch(10).kernel(convert, { constants, keep: ['till'] });
expectTypeOf(await priced.flat().runAll([])).toEqualTypeOf<{ till: number; euros: number }[]>();
const sent = priced.message(Till, 'add', { from: { key: 'till', amount: 'euros' } });
expectTypeOf(await sent.run({ till: 1, cents: 1 })).toEqualTypeOf<{ reply: number }[]>();
const late = orders.parallel(2, (each) => each.transform(async ({ cents }) => `${cents}`).filter(Boolean));
expectTypeOf(await late.run({ till: 1, cents: 1 })).toEqualTypeOf<string | undefined>();
const columns = pipeline<{ cents: Uint32Array }>(silo.device).kernel(convert, { constants });
expectTypeOf(await columns.run({ cents: new Uint32Array(1) })).toEqualTypeOf<{ euros: Float64Array<ArrayBuffer> }>();
// @ts-expect-error A row needs a batch first.
orders.kernel(convert, { constants });
// @ts-expect-error The cents are gone.
columns.kernel(convert, { constants });
// @ts-expect-error The euros are not u32.
columns.kernel(convert, { constants, from: { cents: 'euros' } });
// @ts-expect-error No field is the key.
priced.message(Till, 'add', { from: { amount: 'euros' } });
// @ts-expect-error An order has no elements.
orders.flat();

const sum = persistentKernel('sum', { state: { total: f64 }, input: { x: f32 }, output: f64 }, ({ state }, { x }) => {
  return (state.total += x);
});
const running = await kernelHost(silo).create(sum);
expectTypeOf((await running.submit([{ x: 1 }])).values).toEqualTypeOf<(number | undefined)[]>();
// @ts-expect-error Its input is x.
await running.submit([{ y: 1 }]);

const ring = await createRingBuffer(struct({ n: u32 }), 4);
expectTypeOf(ring.tryRead()).toEqualTypeOf<{ n: number } | undefined>();
expectTypeOf(ring.tryReadBatch()).toEqualTypeOf<{ n: Uint32Array<ArrayBuffer> } | undefined>();

const tills = silo.many(Till, makeVector(new Uint32Array(1)));
await tills.add({ amount: makeVector(new Float64Array(1)) });
await tills.add(tableFromArrays({ amount: new Float64Array(1) }));
// @ts-expect-error The amounts are f64.
await tills.add({ amount: makeVector(new Float32Array(1)) });
