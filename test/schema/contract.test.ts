import { expect, test } from 'vitest';
import { actor, array, bool, dense, f32, f64, struct, testTurn, u32, u8 } from 'gpu-actors';
import { actorShapeOf, behaviourOf } from '../../src/schema/actor.js';

const failure = (code, text) => expect.objectContaining({ code, message: expect.stringContaining(text) });
const declare = (fields) => actor('A', { key: u32, state: {}, messages: {}, ...fields });
const named = (count, value) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`n${index}`, value]));

test.each([
  [{ tabels: {} }, "A has an unknown field 'tabels'"],
  [{ messages: { get: { return: f32 } } }, "A.messages.get has an unknown field 'return'"],
  [{ messages: { get: { readonly: 1 } } }, 'A.messages.get.readonly must be true or false'],
  [{ messages: { get: { returns: { x: f32 } } } }, 'A.messages.get.returns must be a type'],
  [{ messages: { get: f32 } }, 'A.messages.get must be a plain object'],
  [{ messages: { then: {} } }, 'named "then"'],
  [{ messages: undefined }, 'A.messages must be a plain object'],
  [{ key: f32 }, 'A.key cannot be f32'],
  [{ key: f64 }, 'A.key cannot be f64'],
  [{ key: bool }, 'A.key cannot be bool'],
  [{ key: array(u8, 4) }, 'A.key cannot be array(u8, 4)'],
  [{ key: struct({ id: f32 }) }, 'A.key cannot be struct({ id: f32 })'],
  [{ key: { ...u32 } }, 'A.key must be a type'],
  [{ state: { n: 0 } }, 'A.state.n must be a type'],
  [{ state: struct({ n: u32 }) }, 'A.state must be a plain object'],
  [{ state: { ['__proto__']: u32 } }, 'cannot use the name __proto__'],
  [{ state: { xs: array(f32) } }, 'A.state.xs is an array with no length'],
  [{ messages: { put: { args: { xs: array(f32) } } } }, 'A.messages.put.args.xs is an array with no length'],
  [{ messages: { get: { returns: array(f32) } } }, 'A.messages.get.returns is an array with no length'],
  [{ events: { seen: { xs: array(f32) } } }, 'A.events.seen.xs is an array with no length'],
  [{ tables: { rate: f32 } }, 'A.tables.rate must be an array'],
  [{ timers: 'idle' }, "A.timers must be an array of names, as in ['idle']"],
  [{ timers: ['idle', 7] }, 'A.timers has 7, which is not a name'],
  [{ timers: ['idle', 'idle'] }, 'is listed twice'],
  [{ timers: ['ttlMs'] }, 'is reserved'],
  [{ timers: ['idle'], messages: { idle: {} } }, "A.timers has 'idle', which is also the name of a message"],
  ...[0, -1, NaN, Infinity, '5', 5n].map((ttlMs) => [{ ttlMs }, 'A.ttlMs must be milliseconds above 0']),
  [{ version: 1.5 }, 'A.version must be a whole number'],
])('refuses contract %#', (fields, text) => {
  expect(() => declare(fields)).toThrow(failure('INVALID_SCHEMA', text));
});

test.each(['', 'x'.repeat(201), 7])('refuses actor name %#', (name) => {
  expect(() => actor(name, { key: u32, state: {}, messages: {} })).toThrow(failure('INVALID_SCHEMA', "actor's name"));
});

test.each([0, -1, 1.5, NaN, 2 ** 31, '4', null])('refuses the count %o', (count) => {
  expect(() => dense(count)).toThrow(failure('INVALID_SCHEMA', 'The count of dense()'));
  expect(() => array(u8, count)).toThrow(failure('INVALID_SCHEMA', 'The length of array()'));
});

test('only a whole type can be an array with no length', () => {
  expect(() => struct({ xs: array(f32) })).toThrow(failure('INVALID_SCHEMA', 'struct.xs is an array with no length'));
  expect(() => array(array(f32), 2)).toThrow(failure('INVALID_SCHEMA', 'is an array with no length'));
});

test.each([
  ['nesting', 16, (depth) => Array.from({ length: depth - 1 }).reduce((type) => array(type, 1), u8)],
  ['fields', 1024, (count) => struct(named(count, u8))],
  ['messages', 256, (count) => declare({ messages: named(count, {}) })],
  ['timers', 16, (count) => declare({ timers: Object.keys(named(count)) })],
  ['state bytes', 64 << 20, (bytes) => declare({ state: { xs: array(u8, bytes) } })],
  ['argument bytes', 1 << 20, (bytes) => declare({ messages: { put: { args: { xs: array(u8, bytes) } } } })],
  ['reply bytes', 1 << 20, (bytes) => declare({ messages: { get: { returns: array(u8, bytes) } } })],
])('the limit on %s is %d', (_, limit, make) => {
  expect(make(limit)).toBeDefined();
  expect(() => make(limit + 1)).toThrow(failure('LIMIT_EXCEEDED', `${limit}`));
});

const Clock = declare({ messages: { tick: {} } });
const tick = () => {};

test.each([
  [{}, {}, 'The message A.tick has no handler'],
  [{ tick, tock: tick }, {}, "no message or timer 'tock'"],
  [{ async tick() {} }, {}, 'The handler A.tick runs on the device'],
  [{ *tick() {} }, {}, 'The handler A.tick runs on the device'],
  [{ tick }, { async init() {} }, 'A.init runs on the device'],
  [{ tick }, { async upgrade() {} }, 'A.upgrade runs on the device'],
  [{ tick }, { fastmath: true }, "has no option 'fastmath'"],
  [{ tick }, { fastMath: 1 }, 'A.implement(): fastMath is 1'],
  [{ tick }, { stepBudget: 0 }, 'A.implement(): stepBudget is 0'],
  [{ tick }, { stepBudget: 2 ** 31 }, 'stepBudget is 2147483648'],
  [{ tick }, { dropped: 'n' }, 'an array of names'],
  [{ tick }, { init: null }, 'init is null'],
])('refuses implementation %#', (handlers, options, text) => {
  expect(() => Clock.implement(handlers, options)).toThrow(failure('INVALID_SCHEMA', text));
});

test('a message that shares its name with a method of Object still needs a handler', () => {
  const type = declare({ messages: { toString: {} } });
  expect(() => type.implement({})).toThrow(failure('INVALID_SCHEMA', 'A.toString has no handler'));
  expect(testTurn(declare({ state: { valueOf: u8 } })).state.valueOf).toBe(0);
});

test.each(['idle', 'toString'])('the timer %s needs a handler', (name) => {
  const type = declare({ timers: [name] });
  expect(() => type.implement({})).toThrow(failure('INVALID_SCHEMA', `The timer A.${name} has no handler`));
});

test('a type and its implementation are told apart', () => {
  expect(() => actorShapeOf(Clock.implement({ tick }))).toThrow(failure('INVALID_ARGUMENT', 'Pass its `type`'));
  expect(() => behaviourOf(Clock)).toThrow(failure('INVALID_ARGUMENT', 'A.implement'));
});
