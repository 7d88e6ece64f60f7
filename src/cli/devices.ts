import { Command } from 'commander';
import { formatBytes } from '../dashboard/format.js';
import { listDevices } from '../device/discovery.js';
import { print, table } from './output.js';

export const devicesCommand = new Command('devices')
  .description('list the devices that can be used, in the order in which auto prefers them')
  .action(async () => {
    const devices = await listDevices();
    const rows = devices.map(({ id, kind, memoryBytes, computeUnits, capabilities, name }) => [
      id,
      kind,
      formatBytes(memoryBytes),
      computeUnits,
      capabilities.f64 ? 'yes' : 'no',
      name,
    ]);
    print({ devices }, table([['DEVICE', 'KIND', 'MEMORY', 'UNITS', 'F64', 'NAME'], ...rows]));
  });
