import { requireLive } from '../../actors/host-column.js';
import { DeviceColumn } from '../../device/device-array.js';
import { fieldOf, isArrow } from '../../schema/arrow-column.js';
import { isCollection, type Shape } from '../../schema/shape.js';
import type { TypedArray } from '../../schema/storage.js';
import type { Fields } from '../protocol/definitions.js';
import { plainColumnOf } from './host-columns.js';
import { onAnotherDevice, RemoteArray } from './remote-array.js';
import type { RemoteSession } from './remote-session.js';

/**
 * Gives the wire form of a value or a column: only the fields that its type has, with handles for device arrays.
 * Anything that does not fit the type goes as it is, and the service says what is wrong with it. Collections are left for
 * `withPacked`.
 */
export function sendable(session: RemoteSession, shape: Shape, value: unknown, what: string): unknown {
  if (shape.kind === 'key') return sendable(session, shape.of, value, what);
  if (ArrayBuffer.isView(value)) requireLive(value as TypedArray, what);
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value;
  if (value instanceof RemoteArray) return value.handleOn(session, what);
  if (value instanceof DeviceColumn) throw onAnotherDevice(what);
  const isUnsized = shape.kind === 'array' && shape.length === undefined;
  if (isArrow(value) && value.type && !isUnsized) return plainColumnOf(shape, value, what);
  if (isCollection(shape)) return value;
  if (shape.kind === 'optional' && !Array.isArray(value)) return sendable(session, shape.of, value, what);
  if (shape.kind === 'array') {
    if (!Array.isArray(value)) return sendable(session, shape.of, value, what);
    return typeof value[0] === 'object' ? value.map((item) => sendable(session, shape.of, item, what)) : value;
  }
  if (Array.isArray(value))
    return shape.kind === 'optional' ? value.map((item) => sendable(session, shape, item, what)) : value;
  if (shape.kind !== 'struct') return {};
  const fields: Fields = {};
  for (const name in shape.fields)
    fields[name] = sendable(session, shape.fields[name], fieldOf(value, name), `${what}.${name}`);
  return fields;
}
