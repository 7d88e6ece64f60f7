// A shard may be on any device, so columns that are on one go through the host.

import { DeviceColumn } from '../../device/device-array.js';
import type { Work } from './fan-out.js';

export const isOnDevice = (column: unknown): column is DeviceColumn => column instanceof DeviceColumn;

const fieldsOf = (columns: unknown): [string, unknown][] =>
  typeof columns === 'object' && columns !== null && Object.getPrototypeOf(columns) === Object.prototype
    ? Object.entries(columns)
    : [];

/** These two take a column, or an object of columns. */
export const usesDevice = (columns: unknown): boolean =>
  isOnDevice(columns) || fieldsOf(columns).some(([, column]) => isOnDevice(column));

export async function onHost(columns: unknown): Promise<unknown> {
  if (isOnDevice(columns)) return columns.read();
  if (!usesDevice(columns)) return columns;
  const fields = fieldsOf(columns).map(async ([name, column]) => [
    name,
    isOnDevice(column) ? await column.read() : column,
  ]);
  return Object.fromEntries(await Promise.all(fields));
}

/** Makes work at once, or else once the device arrays among its inputs have been read. */
export function withHostColumns<T>(inputs: readonly unknown[], make: (inputs: readonly unknown[]) => Work<T>): Work<T> {
  if (!inputs.some(usesDevice)) return make(inputs);
  let work: Work<T>;
  let failure: { error: unknown } | undefined;
  return {
    changesState: true,
    holds: true,
    prepare: () =>
      Promise.all(inputs.map(onHost))
        .then((read) => (work = make(read)))
        .catch((error: unknown) => (failure = { error })),
    start: (wish) => (failure ? Promise.reject(failure.error) : work.start(wish)),
  };
}
