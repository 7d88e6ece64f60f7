import { formatBytes } from '../dashboard/format.js';
import { listDevices } from '../device/discovery.js';
import { print, table } from './output.js';

/** The command `devices`. */
export async function devices(): Promise<void> {
  const found = await listDevices();
  const rows = found.map(({ id, kind, memoryBytes, computeUnits, capabilities, name }) => {
    return [id, kind, formatBytes(memoryBytes), computeUnits, capabilities.f64 ? 'yes' : 'no', name];
  });
  print({ devices: found }, table([['DEVICE', 'KIND', 'MEMORY', 'UNITS', 'F64', 'NAME'], ...rows]));
}
