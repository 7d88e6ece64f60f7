import { f64, type Device } from 'gpu-actors';
import { reduce } from 'gpu-actors/kernels';
import { Body, drift, kick, measureEnergy, Velocity, type System } from './gravity.js';

/** Keeps a system on the device, until the device closes. */
export async function simulate(device: Device, start: System) {
  const count = start.bodies.mass.length;
  const bodies = await device.allocate(Body, count);
  const velocities = await device.allocate(Velocity, count);
  await Promise.all([bodies.write(start.bodies), velocities.write(start.velocities)]);
  return {
    bodies,

    /** A leapfrog step, whose error in energy does not build up. */
    async step(dt: number): Promise<void> {
      await device.run(drift, count, { bodies, velocities, dt: dt / 2 });
      await device.run(kick, count, { bodies, velocities, dt });
      await device.run(drift, count, { bodies, velocities, dt: dt / 2 });
    },

    async energy(): Promise<number> {
      using energies = await device.allocate(f64, count);
      await device.run(measureEnergy, count, { bodies, velocities, energies });
      return await reduce(device, energies);
    },
  };
}
