import { actor, f32, list, map, oneOf, set, struct, testTurn, text, u32, u64, type Silo } from 'gpu-actors';
import { expectTypeOf } from 'vitest';

declare const silo: Silo;

const Book = actor('Book', {
  key: u32,
  state: { prices: list(f32), bids: list(struct({ size: u32 })), owed: map(text(8), u64), sides: set(oneOf('a', 'b')) },
  messages: {
    quote: { args: { prices: list(f32, 4), ids: set(u32, 4) }, returns: map(u32, f32, 4) },
    best: { readonly: true, returns: list(f32, 4) },
  },
  events: { moved: { names: list(text(8), 2) } },
});

Book.implement({
  quote({ state, emit, send }, { prices, ids }) {
    expectTypeOf(state.prices).toEqualTypeOf<number[]>();
    expectTypeOf(state.owed).toEqualTypeOf<Map<string, bigint>>();
    // @ts-expect-error not one of its names
    state.sides.add('c');
    emit.moved({ names: ['a'] });
    send(Book, 1).quote({ prices, ids });
    return new Map([[1, prices[0]]]);
  },
  best({ state }) {
    // @ts-expect-error a readonly message cannot change a list
    state.prices.push(1);
    // @ts-expect-error or a map
    state.owed.clear();
    return state.prices.slice(0, 4);
  },
});

type Prices = Float32Array<ArrayBuffer>;

const book = silo.get(Book, 1);
expectTypeOf(await book.quote({ prices: [1], ids: new Set([1]) })).toEqualTypeOf<Map<number, number>>();
expectTypeOf(await book.best()).toEqualTypeOf<Prices>();
// @ts-expect-error a set of the wrong keys
await book.quote({ prices: new Float32Array(1), ids: new Set(['1']) });

const books = silo.many(Book, [1, 2]);
await books.quote({ prices: [[1], new Float32Array(2)], ids: new Set([1]) });
await books.quote({ prices: [1], ids: [new Set([1]), new Set([2])] });
expectTypeOf((await books.quote([{ prices: [], ids: new Set() }])).values).toEqualTypeOf<Map<number, number>[]>();
expectTypeOf((await books.best()).values).toEqualTypeOf<Prices[]>();
for await (const { values } of silo.events(Book, 'moved')) expectTypeOf(values.names).toEqualTypeOf<string[][]>();

expectTypeOf(await silo.peek(Book, 1)).toEqualTypeOf<
  { prices: Prices; bids: { size: number }[]; owed: Map<string, bigint>; sides: Set<'a' | 'b'> } | undefined
>();
const scanned = await silo.scan(Book, ({ state }) => state.sides.has('a'));
expectTypeOf(scanned.state.prices).toEqualTypeOf<Prices[]>();
expectTypeOf(scanned.state.owed).toEqualTypeOf<Map<string, bigint>[]>();
await silo.load(Book, scanned);
await silo.load(Book, { keys: [1], state: { prices: [[1, 2]], bids: [{ size: 1 }], owed: new Map([['a', 1n]]) } });
// @ts-expect-error a map of the wrong values
await silo.load(Book, { keys: [1], state: { owed: [new Map([['a', 1]])] } });

testTurn(Book, { state: { prices: [1], bids: [{}], owed: new Map([['a', 1n]]), sides: new Set(['a']) } });
// @ts-expect-error an object is no map
testTurn(Book, { state: { owed: {} } });
