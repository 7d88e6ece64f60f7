import { actor, array, kernel, struct, testTurn, text, u32, type Silo } from 'gpu-actors';
import { expectTypeOf } from 'vitest';

declare const silo: Silo;

const User = actor('User', {
  key: text(16),
  state: { name: text(8), tags: array(text(4), 2) },
  messages: {
    rename: { args: { name: text(8) }, returns: text(8) },
    tag: { args: { tags: array(text(4), 2) }, returns: struct({ tags: array(text(4), 2), n: u32 }) },
  },
  tables: { cities: array(text(8)) },
  events: { renamed: { from: text(8) } },
});

User.implement({
  rename({ key, state, tables, emit, send }, { name }) {
    expectTypeOf(key).toEqualTypeOf<string>();
    emit.renamed({ from: state.name });
    send(User, name).tag({ tags: [key, tables.cities[0]] });
    // @ts-expect-error a number is not a text key
    send(User, 1);
    // @ts-expect-error a number is not text
    state.name = 1;
    return (state.name = name);
  },
  tag: ({ state }) => ({ tags: state.tags, n: 0 }),
});

testTurn(User, { key: 'ada', state: { name: 'Ada', tags: ['a'] }, tables: { cities: ['Bern'] } });

const ada = silo.get(User, 'ada');
expectTypeOf(await ada.rename({ name: 'Ada' })).toEqualTypeOf<string>();
expectTypeOf(await ada.tag({ tags: ['a', 'b'] })).toEqualTypeOf<{ tags: string[]; n: number }>();
// @ts-expect-error a string is not an array of text
void ada.tag({ tags: 'ab' });

const both = silo.many(User, ['ada', 'bob'] as const);
expectTypeOf((await both.rename({ name: 'x' })).values).toEqualTypeOf<string[]>();
expectTypeOf((await both.tag({ tags: ['a', 'b', 'c', 'd'] })).values.tags).toEqualTypeOf<string[]>();
// @ts-expect-error one key is not a column
silo.many(User, 'ada');

const names = await silo.device.allocate(text(8), 2);
expectTypeOf(await names.read()).toEqualTypeOf<string[]>();
await both.rename({ name: names });

const fill = kernel({ value: text(8), out: array(text(8)) }, (i, { value, out }) => (out[i] = value));
await silo.device.run(fill, 2, { value: 'x', out: names });
await silo.device.run(fill, 2, { value: 'x', out: ['', ''] });
