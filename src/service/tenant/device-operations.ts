// The protocol's operations on a device, its arrays and its kernels.

import { rowShapeOf } from '../../device/device.js';
import type { DeviceArray } from '../../device/device-types.js';
import { definitionOf } from '../../device/kernel.js';
import type { KernelDefinition } from '../../device/kernel-definition.js';
import { partAt, requireCount } from '../../schema/columns.js';
import { reviveShape } from '../../schema/revive.js';
import type { Shape } from '../../schema/shape.js';
import { isFields, protocolError, rowsPerPiece } from '../protocol/definitions.js';
import type { Operation } from './resources.js';

export const DEVICE_OPERATIONS: Record<string, Operation> = {
  async allocate(resources, { handle, type, length, kind, label }) {
    resources.arrays.requireRoomFor(handle);
    const shape = rowShapeOf(reviveShape(type));
    const array = await (await resources.open()).allocate(shape, length as number, { kind, label } as never);
    resources.arrays.set(handle, { array, shape });
    return { id: array.id, byteLength: array.byteLength };
  },

  free({ arrays, kernels, context }, { handle, kernel }) {
    arrays.get(handle)?.array[Symbol.dispose]();
    arrays.delete(handle);
    const dropped = kernels.get(kernel);
    if (!dropped) return;
    kernels.delete(kernel);
    // A kernel is unloaded when it is collected, so one that another session holds stays loaded.
    context.kernels.forget(dropped);
    context.collectSoon();
  },

  async read({ arrays, context }, fields, { sendPiece }) {
    const { array, shape } = arrays.require(fields.handle);
    const offset = requireCount(fields.offset, 'The offset', array.length);
    const end = offset + requireCount(fields.count, 'The count', array.length - offset);
    const step = rowsPerPiece(shape);
    if (step === 1) context.meter.requireSize(array.byteLength / (array.length || 1));
    for (let row = offset; row < end; row += step) await sendPiece(await array.read(row, Math.min(step, end - row)));
  },

  write: ({ arrays }, { handle, data, offset }) => arrays.require(handle).array.write(data, offset as number),

  copy: ({ arrays }, { handle, source, range }) =>
    arrays.require(handle).array.copyFrom(source as DeviceArray<unknown>, range as object),

  define({ kernels, context }, { handle, kernel }) {
    kernels.requireRoomFor(handle);
    kernels.set(handle, context.kernels.get(kernel));
  },

  async run(resources, { kernel: given, count, args, groupSize, timeoutMs, timed }, { signal }) {
    const { context, kernels } = resources;
    const kernel = isFields(given) ? context.kernels.get(given) : kernels.require(given);
    const limitMs = Math.min(context.settings.quota.runTimeMs, (timeoutMs ?? Infinity) as number);
    const options = { signal, groupSize: groupSize as number, timeoutMs: limitMs };
    const device = resources.device ?? (await resources.open());
    const elapsedMs = await device[timed ? 'time' : 'run'](kernel, count as number, args as never, options);
    const definition = definitionOf(kernel);
    return { written: writtenIn(definition, definition.parameters, args, []), elapsedMs };
  },

  async pool(resources, { method, argument }) {
    if (method !== 'stats' && method !== 'allocations' && method !== 'trim' && method !== 'configure')
      throw protocolError('A pool has no such method');
    return (await resources.open()).pool[method](argument as never);
  },

  // These are the tenant's own figures, since the whole device's would show what other tenants are doing.
  usage: ({ context }) => ({
    usedBytes: context.meter.usage().memoryBytes,
    totalBytes: context.description.memoryBytes,
  }),
};

/** The host arrays among the arguments that the kernel may have changed, in objects shaped as the arguments are. */
function writtenIn(kernel: KernelDefinition, shape: Shape, value: unknown, path: string[], isColumn = false): unknown {
  if (shape.kind === 'array') return writtenIn(kernel, shape.of, value, path, true);
  if (shape.kind !== 'struct') {
    const isOnHost = ArrayBuffer.isView(value) || Array.isArray(value);
    return isColumn && isOnHost && kernel.writes(path) ? value : undefined;
  }
  let written: Record<string, unknown> | undefined;
  for (const name in shape.fields) {
    const part = writtenIn(kernel, shape.fields[name], partAt(value, [name]), [...path, name], isColumn);
    if (part !== undefined) (written ??= {})[name] = part;
  }
  return written;
}
