import { actor, array, f32, struct, text, u32 } from 'gpu-actors';
import type { DeadLetter, Silo, SiloOptions, View } from 'gpu-actors';
import { expectTypeOf } from 'vitest';

declare const silo: Silo;
type Floats = Float32Array<ArrayBuffer>;

const Shop = actor('Shop', {
  key: text(8),
  state: { recent: array(f32, 4) },
  tables: { rates: array(f32), items: array(struct({ name: text(4), price: f32 }), 2) },
  messages: { sell: { args: { count: u32 }, returns: f32 } },
  events: { sold: { price: f32 } },
});

const firstAbove = (xs: View<number>, least: number): number => xs.find((x) => x > least) ?? 0;
const shops = Shop.implement({
  sell({ state, tables }) {
    // @ts-expect-error a table cannot be reversed
    tables.rates.reverse();
    expectTypeOf(tables.items.find(({ name }) => name === 'tea')?.price).toEqualTypeOf<number | undefined>();
    return firstAbove(state.recent.reverse(), firstAbove(tables.rates, firstAbove([1], 0)));
  },
});

const everyone = await silo.all(Shop, { timeoutMs: 1 }).sell({ count: 1 });
expectTypeOf(everyone.keys).toEqualTypeOf<string[]>();
expectTypeOf(everyone.values).toEqualTypeOf<Floats>();
for await (const batch of silo.events(Shop, 'sold'))
  expectTypeOf(batch).toEqualTypeOf<{ keys: string[]; values: { price: Floats } }>();
expectTypeOf(silo.deadLetters()).toEqualTypeOf<AsyncIterable<DeadLetter>>();
expectTypeOf(silo.replace(shops)).toEqualTypeOf<Promise<void>>();
expectTypeOf({ actors: [shops], limits: { deviceBytes: 1 << 30 } }).toExtend<SiloOptions>();

await silo.setTables(Shop, { rates: await silo.device.allocate(f32, 4) });
await silo.patchTable(Shop, 'items', [1], { name: ['tea'], price: Float32Array.of(2) });

// @ts-expect-error all takes one value for every actor, not a column
silo.all(Shop).sell({ count: new Uint32Array(2) });
// @ts-expect-error no such table
silo.setTables(Shop, { ratse: new Float32Array(1) });
// @ts-expect-error the values of another table
silo.patchTable(Shop, 'items', [0], new Float32Array(1));
// @ts-expect-error no such event
silo.events(Shop, 'bought');
// @ts-expect-error a type has no handlers
silo.replace(Shop);
