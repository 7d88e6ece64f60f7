import { actor, array, bool, dense, f32, i64, struct, u64 } from 'gpu-actors';
import { expectTypeOf } from 'vitest';
import type { Queries } from '../../src/actors/query-types.js';

declare const silo: Queries;
type Floats = Float32Array<ArrayBuffer>;

const Site = actor('Site', {
  key: dense(8),
  state: { mean: f32, on: bool, debt: i64, place: struct({ xs: array(f32, 2) }) },
  messages: {},
});
const Wide = actor('Wide', { key: u64, state: {}, messages: {} });

const everything = await silo.scan(Site, ({ key, state }) => key > 1 && state.place.xs[0] > 0);
expectTypeOf(everything.keys).toEqualTypeOf<Uint32Array<ArrayBuffer>>();
expectTypeOf(everything.state).toEqualTypeOf<{
  mean: Floats;
  on: Uint8Array<ArrayBuffer>;
  debt: BigInt64Array<ArrayBuffer>;
  place: { xs: Floats };
}>();
expectTypeOf((await silo.scan(Site, undefined, { fields: ['mean'], limit: 1 })).state).toEqualTypeOf<{
  mean: Floats;
}>();
expectTypeOf<keyof (typeof nothing)['state']>().toBeNever();
const nothing = await silo.scan(Site, undefined, { fields: [] });
expectTypeOf(nothing.keys).toEqualTypeOf<Uint32Array<ArrayBuffer>>();
expectTypeOf((await silo.scan(Wide, ({ key }) => key > 1n)).keys).toEqualTypeOf<BigUint64Array<ArrayBuffer>>();

expectTypeOf(silo.count(Site, ({ state }) => state.on, { timeoutMs: 1 })).resolves.toEqualTypeOf<number>();
expectTypeOf(
  silo.sum(Site, ({ state }) => state.mean, { where: ({ state }) => state.on }),
).resolves.toEqualTypeOf<number>();
expectTypeOf(silo.sum(Site, ({ state }) => state.on)).resolves.toEqualTypeOf<number>();
expectTypeOf(silo.sum(Site, ({ state }) => state.debt)).resolves.toEqualTypeOf<bigint>();
expectTypeOf(silo.min(Site, () => 1)).resolves.toEqualTypeOf<number | undefined>();
expectTypeOf(silo.max(Wide, ({ key }) => key)).resolves.toEqualTypeOf<bigint | undefined>();

const best = await silo.top(Site, 3, ({ state }) => state.mean, { fields: ['mean'], where: ({ key }) => key > 0 });
expectTypeOf(best.values).toEqualTypeOf<Float64Array<ArrayBuffer>>();
expectTypeOf(best.state).toEqualTypeOf<{ mean: Floats }>();
expectTypeOf((await silo.top(Site, 3, ({ state }) => state.debt)).values[0]).toEqualTypeOf<bigint>();

// @ts-expect-error -- No such field.
silo.scan(Site, undefined, { fields: ['maen'] });
// @ts-expect-error -- State is read-only.
silo.count(Site, ({ state }) => (state.on = true));
// @ts-expect-error -- So are its arrays.
silo.sum(Site, ({ state }) => state.place.xs[0]++);
// @ts-expect-error -- A query is no turn.
silo.count(Site, ({ random }) => random() < 0.5);
// @ts-expect-error -- Device code cannot be async.
silo.count(Site, async () => true);
// @ts-expect-error -- Numbers and bigints do not mix.
silo.sum(Site, ({ state }) => (state.on ? state.debt : 0));
// @ts-expect-error -- Only scan has a limit.
silo.top(Site, 1, () => 1, { limit: 1 });
