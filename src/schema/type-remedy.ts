// What to write in place of something that was given as a type and is not one.

import { types } from 'node:util';

/** The types that stand for JavaScript's own, by the names of their classes in lower case. */
const COUNTERPARTS = new Map(
  Object.entries({
    number: 'f64, or an integer type such as u32',
    bigint: 'i64 or u64',
    boolean: 'bool',
    string: 'text(32), with the most bytes that it holds',
    date: 'f64, for milliseconds',
    array: 'list(u32) for one that grows, or array(u32, 16)',
    map: 'map(u32, f64), with the types of its keys and values',
    set: 'set(u32), with the type of its keys',
    object: 'struct({ x: f32 }), with the type of each field',
  }),
);

/** The functions that make types, each with a call of it. */
const CALLS = ['text(32)', 'dense(1000)', "oneOf('a', 'b')", 'optional(u32)', 'struct({ x: f32 })'].concat(
  'array(u32, 16)',
  'list(u32)',
  'map(u32, f64)',
  'set(u32)',
);

function kindOf(value: unknown): string {
  if (typeof value === 'function') return String(value.name).toLowerCase();
  if (Array.isArray(value) || ArrayBuffer.isView(value)) return 'array';
  return types.isMap(value) ? 'map' : types.isSet(value) ? 'set' : types.isDate(value) ? 'date' : typeof value;
}

export function typeRemedy(given: unknown): string {
  if (given == null) return "Give one, imported from 'gpu-actors'.";
  const call = typeof given === 'function' && CALLS.find((each) => each.startsWith(`${String(given.name)}(`));
  if (call) return `Call it, as in ${call}.`;
  if (typeof given === 'string' && /^([iuf]\d+|bool|uuid)$/.test(given))
    return `Import ${given} from 'gpu-actors', and write it with no quotes.`;
  const isNamed = typeof given === 'string' && COUNTERPARTS.has(given);
  const counterpart = COUNTERPARTS.get(isNamed ? given : kindOf(given));
  if (!counterpart) return 'List its fields in struct({…}).';
  const isValue = !isNamed && typeof given !== 'function' && typeof given !== 'object';
  return `Use ${counterpart}.${isValue ? " For a state's first value, give implement() the option init." : ''}`;
}
