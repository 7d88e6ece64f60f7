// The protocol's operations on a device, its arrays and its kernels.

import { rowShapeOf } from '../../device/device.js';
import type { DeviceArray } from '../../device/device-types.js';
import { definitionOf } from '../../device/kernel.js';
import type { KernelDefinition } from '../../device/kernel-definition.js';
import { partAt, requireCount } from '../../schema/columns.js';
import { reviveShape } from '../../schema/revive.js';
import type { Shape } from '../../schema/shape.js';
import { isFields, protocolError, rowsPerPiece } from '../protocol/definitions.js';
import type { Invocation, SessionResources, Operation } from './resources.js';

async function run(resources: SessionResources, { fields, signal }: Invocation): Promise<object> {
  const { context } = resources;
  const { count, args, groupSize, timeoutMs } = fields;
  const kernel = isFields(fields.kernel)
    ? context.kernels.get(fields.kernel)
    : resources.kernels.require(fields.kernel);
  const options = {
    signal,
    groupSize: groupSize as number,
    timeoutMs: Math.min(context.settings.quota.runTimeMs, (timeoutMs ?? Infinity) as number),
  };
  const device = resources.device ?? (await resources.open());
  const elapsedMs = await device[fields.timed ? 'time' : 'run'](kernel, count as number, args as never, options);
  const definition = definitionOf(kernel);
  return { written: writtenIn(definition, definition.parameters, args, []), elapsedMs };
}

/** The host arrays among the arguments that the kernel may have changed, in objects shaped as the arguments are. */
function writtenIn(
  definition: KernelDefinition,
  shape: Shape,
  value: unknown,
  path: string[],
  isColumn = false,
): unknown {
  if (shape.kind === 'array') return writtenIn(definition, shape.of, value, path, true);
  if (shape.kind !== 'struct') {
    const isOnHost = ArrayBuffer.isView(value) || Array.isArray(value);
    return isColumn && isOnHost && definition.writes(path) ? value : undefined;
  }
  let written: Record<string, unknown> | undefined;
  for (const name in shape.fields) {
    const part = writtenIn(definition, shape.fields[name], partAt(value, [name]), [...path, name], isColumn);
    if (part !== undefined) (written ??= {})[name] = part;
  }
  return written;
}

async function allocate(
  resources: SessionResources,
  { fields: { handle, type, length, kind, label } }: Invocation,
): Promise<object> {
  resources.arrays.requireRoomFor(handle);
  const shape = rowShapeOf(reviveShape(type));
  const array = await (await resources.open()).allocate(shape, length as number, { kind, label } as never);
  resources.arrays.set(handle, { array, shape });
  return { id: array.id, byteLength: array.byteLength };
}

async function read({ arrays, context }: SessionResources, { fields, sendPiece }: Invocation): Promise<void> {
  const { array, shape } = arrays.require(fields.handle);
  const offset = requireCount(fields.offset, 'The offset', array.length);
  const end = offset + requireCount(fields.count, 'The count', array.length - offset);
  const step = rowsPerPiece(shape);
  const refusal = step === 1 && context.meter.refuseSize(array.byteLength / (array.length || 1));
  if (refusal) throw refusal;
  for (let row = offset; row < end; row += step) await sendPiece(await array.read(row, Math.min(step, end - row)));
}

function free({ arrays, kernels, context }: SessionResources, { fields: { handle, kernel } }: Invocation): void {
  arrays.get(handle)?.array[Symbol.dispose]();
  arrays.delete(handle);
  const dropped = kernels.get(kernel);
  if (!dropped) return;
  kernels.delete(kernel);
  // A kernel is unloaded when it is collected, so one that another session holds stays loaded.
  context.kernels.forget(dropped);
  context.collectSoon();
}

async function pool(resources: SessionResources, { fields: { method, argument } }: Invocation): Promise<unknown> {
  if (method !== 'stats' && method !== 'allocations' && method !== 'trim' && method !== 'configure')
    throw protocolError('A pool has no such method');
  return (await resources.open()).pool[method](argument as never);
}

export const DEVICE_OPERATIONS: Record<string, Operation> = {
  allocate: { run: allocate },
  free: { run: free },
  read: { run: read },
  write: {
    run: ({ arrays }, { fields }) => arrays.require(fields.handle).array.write(fields.data, fields.offset as number),
  },
  copy: {
    run: ({ arrays }, { fields: { handle, source, range } }) =>
      arrays.require(handle).array.copyFrom(source as DeviceArray<unknown>, range as object),
  },
  define: {
    run({ kernels, context }, { fields: { handle, kernel } }) {
      kernels.requireRoomFor(handle);
      kernels.set(handle, context.kernels.get(kernel));
    },
  },
  run: { kind: 'kernel', run },
  pool: { run: pool },
  // These are the tenant's own figures, since the whole device's would show what other tenants are doing.
  usage: {
    run: ({ context }) => ({
      usedBytes: context.meter.usage().memoryBytes,
      totalBytes: context.description.memoryBytes,
    }),
  },
};
