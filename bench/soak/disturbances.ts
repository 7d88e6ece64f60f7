// What makes the ring park. Each is started while single calls are under way.
import { setTimeout } from 'node:timers/promises';
import { array, kernel, openDevice, u32, type DeviceName, type Silo } from 'gpu-actors';
import { requireReplies } from '../measure.js';
import { Ledger, type Entries } from './ledgers.js';

/** Longer than the ring waits for a call. */
const IDLE_MS = 3;
const LANES = 32;

/** Another user of the device builds a kernel that no cache has, runs it and unloads it. */
export async function loadModule(name: DeviceName, offset: number): Promise<void> {
  const number = kernel({ out: array(u32) }, (i, { out }) => {
    out[i] = i + offset;
  });
  const out = new Uint32Array(LANES);
  const device = await openDevice(name);
  await device.run(number, LANES, { out }).finally(() => device.close());
  const expected = out.map((_, i) => i + offset);
  requireReplies('A new kernel', out, expected);
}

/** Gives both pinned and device memory back to the driver. */
export async function freeMemory(silo: Silo, length: number): Promise<void> {
  const column = silo.column(u32, length);
  for (let i = 0; i < length; i++) column[i] = length - i;
  const onDevice = await silo.device.upload(column);
  requireReplies('A new array', await onDevice.read(), column);
  column[Symbol.dispose]();
  onDevice[Symbol.dispose]();
  await silo.device.pool.trim();
}

export async function callInBulk(silo: Silo, { keys, first, second, expected }: Entries): Promise<void> {
  const { values } = await silo.many(Ledger, keys).enter({ first, second });
  requireReplies('A bulk call', values, expected);
}

export const fallIdle = (): Promise<void> => setTimeout(IDLE_MS);
