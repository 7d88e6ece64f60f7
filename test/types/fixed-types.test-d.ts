import { actor, array, f32, oneOf, optional, struct, u32, uuid, type Silo } from 'gpu-actors';
import { expectTypeOf } from 'vitest';

declare const silo: Silo;

const side = oneOf('buy', 'sell');
const Book = actor('Book', {
  key: struct({ venue: uuid, side }),
  state: { side, last: optional(struct({ sizes: array(f32, 2) })) },
  messages: {
    order: { args: { side, limit: optional(u32) }, returns: optional(u32) },
    last: { returns: optional(struct({ sizes: array(f32, 2) })) },
  },
});

Book.implement({
  order({ key, state, send }, { side, limit }) {
    expectTypeOf(key).toEqualTypeOf<{ venue: string; side: 'buy' | 'sell' }>();
    expectTypeOf(limit).toEqualTypeOf<number | undefined>();
    state.last = limit ? { sizes: [limit, 0] } : undefined;
    // @ts-expect-error not one of its names
    state.side = 'hold';
    send(Book, { ...key, side: 'sell' }).order({ side });
    return limit;
  },
  last: ({ state }) => state.last,
});

const book = silo.get(Book, { venue: '', side: 'buy' });
expectTypeOf(await book.order({ side: 'buy' })).toEqualTypeOf<number | undefined>();
expectTypeOf((await book.last())?.sizes.buffer).toEqualTypeOf<ArrayBuffer | undefined>();
await book.order({ side: 'buy', limit: null });
// @ts-expect-error only an optional may be left out
await book.order({ limit: 1 });

const { values } = await silo.many(Book, { venue: [''], side: ['buy'] }).order({ side: ['sell'], limit: [undefined] });
expectTypeOf(values).toEqualTypeOf<(number | undefined)[]>();
expectTypeOf((await silo.scan(Book)).keys.side).toEqualTypeOf<('buy' | 'sell')[]>();

// @ts-expect-error an optional key
actor('A', { key: optional(u32), state: {}, messages: {} });
