import { requireLive } from '../../actors/host-column.js';
import { DeviceColumn } from '../../device/device-array.js';
import { fieldOf, isArrow } from '../../schema/arrow-column.js';
import type { Shape } from '../../schema/shape.js';
import type { TypedArray } from '../../schema/storage.js';
import type { Fields } from '../protocol/terms.js';
import { plainColumnOf } from './host-columns.js';
import { onAnotherDevice, RemoteArray, type Home } from './remote-array.js';

/**
 * What is sent for a value or a column: only the fields that its type has, with handles for device arrays. Anything
 * that does not fit the type goes as it is, and the service says what is wrong with it.
 */
export function sendable(home: Home, shape: Shape, value: unknown, what: string): unknown {
  if (ArrayBuffer.isView(value)) requireLive(value as TypedArray, what);
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value;
  if (value instanceof RemoteArray) return value.handleOn(home, what);
  if (value instanceof DeviceColumn) throw onAnotherDevice(what);
  const isUnsized = shape.kind === 'array' && shape.length === undefined;
  if (isArrow(value) && value.type && !isUnsized) return plainColumnOf(shape, value, what);
  if (shape.kind === 'array') {
    if (!Array.isArray(value)) return sendable(home, shape.of, value, what);
    return typeof value[0] === 'object' ? value.map((item) => sendable(home, shape.of, item, what)) : value;
  }
  if (Array.isArray(value)) return value;
  if (shape.kind !== 'struct') return {};
  const fields: Fields = {};
  for (const name in shape.fields)
    fields[name] = sendable(home, shape.fields[name], fieldOf(value, name), `${what}.${name}`);
  return fields;
}
