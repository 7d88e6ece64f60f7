import { rowShapeOf } from '../../device/device.js';
import type { DeviceArray } from '../../device/device-types.js';
import { definitionOf } from '../../device/kernel.js';
import type { KernelDefinition } from '../../device/kernel-definition.js';
import { partAt, requireCount } from '../../schema/columns.js';
import { reviveShape } from '../../schema/revive.js';
import type { Shape } from '../../schema/shape.js';
import { rowsPerPiece } from '../protocol/pieces.js';
import { isFields, protocolError } from '../protocol/terms.js';
import type { Call, Holdings, Operation } from './holdings.js';

async function run(holdings: Holdings, { fields, signal }: Call): Promise<object> {
  const { tenancy } = holdings;
  const { count, args, groupSize, timeoutMs } = fields;
  const kernel = isFields(fields.kernel) ? tenancy.kernels.get(fields.kernel) : holdings.kernels.get(fields.kernel);
  const options = {
    signal,
    groupSize: groupSize as number,
    timeoutMs: Math.min(tenancy.settings.quota.runTimeMs, (timeoutMs ?? Infinity) as number),
  };
  const device = holdings.device ?? (await holdings.open());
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

async function allocate(holdings: Holdings, { fields: { handle, type, length, kind, label } }: Call): Promise<object> {
  holdings.arrays.requireRoomFor(handle);
  const shape = rowShapeOf(reviveShape(type));
  const array = await (await holdings.open()).allocate(shape, length as number, { kind, label } as never);
  holdings.arrays.set(handle, { array, shape });
  return { id: array.id, byteLength: array.byteLength };
}

async function read({ arrays, tenancy }: Holdings, { fields, sendPiece }: Call): Promise<void> {
  const { array, shape } = arrays.get(fields.handle);
  const offset = requireCount(fields.offset, 'The offset', array.length);
  const end = offset + requireCount(fields.count, 'The count', array.length - offset);
  const step = rowsPerPiece(shape);
  const refusal = step === 1 && tenancy.meter.refuseSize(array.byteLength / (array.length || 1));
  if (refusal) throw refusal;
  for (let row = offset; row < end; row += step) await sendPiece(await array.read(row, Math.min(step, end - row)));
}

function free({ arrays, kernels, tenancy }: Holdings, { fields: { handle, kernel } }: Call): void {
  arrays.find(handle)?.array[Symbol.dispose]();
  arrays.delete(handle);
  const dropped = kernels.find(kernel);
  if (!dropped) return;
  kernels.delete(kernel);
  // It is unloaded once it has been collected, which is not while another session has it.
  tenancy.kernels.forget(dropped);
  tenancy.collectSoon();
}

async function pool(holdings: Holdings, { fields: { method, argument } }: Call): Promise<unknown> {
  if (method !== 'stats' && method !== 'allocations' && method !== 'trim' && method !== 'configure')
    throw protocolError('A pool has no such method');
  return (await holdings.open()).pool[method](argument as never);
}

export const DEVICE_OPERATIONS: Record<string, Operation> = {
  allocate: { run: allocate },
  free: { run: free },
  read: { run: read },
  write: {
    run: ({ arrays }, { fields }) => arrays.get(fields.handle).array.write(fields.data, fields.offset as number),
  },
  copy: {
    run: ({ arrays }, { fields: { handle, source, range } }) =>
      arrays.get(handle).array.copyFrom(source as DeviceArray<unknown>, range as object),
  },
  define: {
    run({ kernels, tenancy }, { fields: { handle, kernel } }) {
      kernels.requireRoomFor(handle);
      kernels.set(handle, tenancy.kernels.get(kernel));
    },
  },
  run: { kind: 'kernel', run },
  pool: { run: pool },
  // The whole device's figures would show what other tenants are doing.
  usage: {
    run: ({ tenancy }) => ({
      usedBytes: tenancy.meter.usage().memoryBytes,
      totalBytes: tenancy.description.memoryBytes,
    }),
  },
};
