import { actor, array, bool, dense, f32, f64, i64, struct, u32, u8 } from 'gpu-actors';
import type { Actor, ArrayType, Contract, Type } from 'gpu-actors';
import { expectTypeOf } from 'vitest';

const empty = { key: u32, state: {}, messages: {} };

const Full = actor('Full', {
  key: dense(8),
  state: { grid: array(array(f32, 2), 2), point: struct({ x: f64 }) },
  messages: { peek: { returns: f64, readonly: true }, poke: { args: { to: f64 }, readonly: false }, tick: {} },
  tables: { weights: array(f32), bias: array(f32, 4) },
  events: { moved: { to: f64 } },
  version: 2,
});
expectTypeOf(Full.contract.messages.peek.readonly).toEqualTypeOf<true>();
expectTypeOf(Full.contract.messages.poke.args.to).toEqualTypeOf(f64);
expectTypeOf(actor('Empty', empty).contract).toEqualTypeOf(empty);
actor('Wide', { ...empty, key: i64 });
actor('Narrow', { ...empty, key: u8 });

// Generic code and annotated types can make contracts.
const window: ArrayType<typeof f32> = array(f32, 4);
const id: Type<number, Uint32Array> = u32;
actor('Annotated', { key: id, state: { window }, messages: {} });
export const named = <C extends Contract>(contract: C): Actor<C> => actor('Named', contract);
export const cell = <K extends Type, T extends Type>(key: K, value: T) =>
  actor('Cell', {
    key,
    state: { value, history: array(value, 4) },
    messages: { put: { args: { value } }, get: { returns: value } },
  }).implement({
    put: ({ state }, args) => void (state.value = args.value),
    get: ({ state }) => state.value,
  });

// @ts-expect-error a misspelt field
actor('A', { key: u32, state: {}, messages: {}, tabels: {} });
// @ts-expect-error a misspelt field of a message
actor('A', { ...empty, messages: { get: { args: {}, return: f32 } } });
// @ts-expect-error a misspelt field of a message, with no other
actor('A', { ...empty, messages: { get: { readOnly: true } } });
const misspelt = { ...empty, event: {} };
// @ts-expect-error a misspelt field in a variable
actor('A', misspelt);
const messages = { tick: {}, get: { returns: f32, readOnly: true } };
// @ts-expect-error a misspelt field of a message in a variable
actor('A', { ...empty, messages });
// @ts-expect-error no state
actor('A', { key: u32, messages: {} });
// @ts-expect-error a value where a type belongs
actor('A', { ...empty, state: { count: 0 } });
// @ts-expect-error plain fields where a struct belongs
actor('A', { ...empty, messages: { get: { returns: { x: f32 } } } });

// @ts-expect-error an f32 key
actor('A', { ...empty, key: f32 });
// @ts-expect-error an f64 key
actor('A', { ...empty, key: f64 });
// @ts-expect-error a bool key
actor('A', { ...empty, key: bool });
// @ts-expect-error a key with a float in it
actor('A', { ...empty, key: struct({ id: f32 }) });
// @ts-expect-error an array key
actor('A', { ...empty, key: array(u8, 4) });

// @ts-expect-error an unsized array in state
actor('A', { ...empty, state: { xs: array(f32) } });
// @ts-expect-error an unsized argument
actor('A', { ...empty, messages: { put: { args: { xs: array(f32) } } } });
// @ts-expect-error an unsized reply
actor('A', { ...empty, messages: { get: { returns: array(f32) } } });
// @ts-expect-error an unsized array in an event
actor('A', { ...empty, events: { seen: { xs: array(f32) } } });
// @ts-expect-error an unsized array in a struct
struct({ xs: array(f32) });
// @ts-expect-error an unsized array in an array
array(array(f32), 2);

// @ts-expect-error a table that is no array
actor('A', { ...empty, tables: { rate: f32 } });
// @ts-expect-error a message named then
actor('A', { ...empty, messages: { then: {} } });
