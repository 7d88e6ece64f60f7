import { actor, array, bool, dense, f32, i64, struct, u32, u64 } from 'gpu-actors';
import type { Client, DeviceArray, Replies, Silo, SiloOptions } from 'gpu-actors';
import { expectTypeOf } from 'vitest';

declare const silo: Silo;
type Floats = Float32Array<ArrayBuffer>;

const Point = struct({ x: f32, tags: array(i64, 2) });
const Probe = actor('Probe', {
  key: dense(8),
  state: {},
  messages: {
    tick: {},
    mean: { returns: f32 },
    flag: { returns: bool },
    observe: { args: { value: f32 }, returns: f32 },
    load: { args: { xs: array(f32, 2) }, returns: array(f32, 2) },
    flags: { returns: array(bool, 2) },
    grid: { returns: array(array(f32, 2), 2) },
    move: { args: { to: Point }, returns: Point },
    path: { returns: array(Point, 2) },
  },
});
const Wide = actor('Wide', { key: u64, state: { n: u32 }, messages: { get: { returns: u32, readonly: true } } });

expectTypeOf(silo).toExtend<Client & AsyncDisposable>();
expectTypeOf({ actors: [Wide.implement({ get: ({ state }) => state.n })], seed: 1 }).toExtend<SiloOptions>();
expectTypeOf({ actors: [Wide] }).not.toExtend<SiloOptions>();

const one = silo.get(Probe, 1, { timeoutMs: 5 });
type HostPoint = { x: number; tags: BigInt64Array<ArrayBuffer> };
expectTypeOf(one.tick()).toEqualTypeOf<Promise<void>>();
expectTypeOf(await one.flag()).toEqualTypeOf<boolean>();
expectTypeOf(await one.observe({ value: 1 })).toEqualTypeOf<number>();
expectTypeOf(await one.load({ xs: [1, 2] as const })).toEqualTypeOf<Floats>();
expectTypeOf(await one.flags()).toEqualTypeOf<boolean[]>();
expectTypeOf(await one.grid()).toEqualTypeOf<Floats[]>();
expectTypeOf(await one.move({ to: { x: 1, tags: [1n, 2n] } })).toEqualTypeOf<HostPoint>();
expectTypeOf(await one.path()).toEqualTypeOf<HostPoint[]>();
await one.load({ xs: new Float64Array(2) });
await one.move({ to: (await one.path())[0] });

// @ts-expect-error a key of the wrong type
silo.get(Wide, 1);
// @ts-expect-error no such message
one.reset();
// @ts-expect-error the arguments are missing
one.observe();
// @ts-expect-error a misspelt argument
one.observe({ value: 1, valeu: 1 });
// @ts-expect-error elements of the wrong type
one.load({ xs: [1n, 2n] });

using keys = silo.column(u32, 4);
using scores = silo.column(f32, 4);
using points = silo.column(Point, 4);
using placed = await silo.device.allocate(f32, 4);
const rows = silo.many(Probe, keys);
expectTypeOf(points.tags).toEqualTypeOf<BigInt64Array>();

expectTypeOf((await rows.observe({ value: scores })).values).toEqualTypeOf<Floats>();
expectTypeOf((await rows.observe({ value: 1 }, { into: scores })).values).toEqualTypeOf(scores);
expectTypeOf((await rows.observe({ value: placed }, { into: placed })).values).toEqualTypeOf<
  DeviceArray<Float32Array>
>();
expectTypeOf((await rows.mean(undefined, { into: scores })).values).toEqualTypeOf(scores);
expectTypeOf((await rows.tick()).values).toEqualTypeOf<undefined>();
expectTypeOf((await rows.flags()).values).toEqualTypeOf<Uint8Array<ArrayBuffer>>();
expectTypeOf((await rows.grid()).values).toEqualTypeOf<Floats>();
expectTypeOf((await rows.path()).values).toEqualTypeOf<{ x: Floats; tags: BigInt64Array<ArrayBuffer> }>();
expectTypeOf((await rows.move({ to: points }, { into: points })).values).toEqualTypeOf(points);
expectTypeOf([await rows.mean(), await rows.mean(undefined, { into: scores })]).toExtend<Replies<typeof f32>[]>();
await rows.load({ xs: [1, 2] });
await rows.move({ to: { x: 1, tags: [1n, 2n] } });
await silo.many(Wide, await silo.device.upload(new BigUint64Array(4))).get();

expectTypeOf(await silo.peek(Wide, 1n)).toEqualTypeOf<{ n: number } | undefined>();
await silo.load(Wide, await silo.scan(Wide, undefined, { after: 1n }));
await silo.load(Wide, { keys: [1n], state: { n: [2] } });
// @ts-expect-error a field that the state lacks
silo.load(Wide, { keys: [1n], state: { m: [2] } });
// @ts-expect-error a key of the wrong type to go on from
silo.scan(Wide, undefined, { after: 1 });

// @ts-expect-error keys of the wrong type
silo.many(Wide, keys);
// @ts-expect-error keys of the wrong type on the device
silo.many(Probe, placed);
// @ts-expect-error a column of the wrong type
rows.observe({ value: new Float64Array(4) });
await silo.many(Probe, [1, 2]).observe({ value: [1, 2] });
await rows.observe([{ value: 1 }]);
await rows.load({ xs: [[1, 2], Float32Array.of(3, 4)] });
await rows.move({ to: [{ x: 1, tags: [1n, 2n] }] });
await rows.move({ to: { x: [1], tags: [[1n, 2n]] } });
// @ts-expect-error plain keys of the wrong type
silo.many(Wide, [1, 2]);
// @ts-expect-error a plain array of the wrong type
rows.observe({ value: ['1'] });
// @ts-expect-error a row that lacks a field
rows.observe([{}]);
// @ts-expect-error an output of the wrong type
rows.observe({ value: 1 }, { into: keys });
// @ts-expect-error an output for a message with no reply
rows.tick(undefined, { into: scores });
// @ts-expect-error an output where the arguments belong
rows.mean({ into: scores });
// @ts-expect-error the replies are not on the device
(await rows.mean()) satisfies Replies<typeof f32, DeviceArray<Float32Array>>;
