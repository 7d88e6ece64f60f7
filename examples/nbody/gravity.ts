import { array, f32, f64, kernel, struct, type Column } from 'gpu-actors';

export const Body = struct({ x: f32, y: f32, z: f32, mass: f32 });
export const Velocity = struct({ x: f32, y: f32, z: f32 });

export interface System {
  bodies: Column<typeof Body>;
  velocities: Column<typeof Velocity>;
}

/** Added to each squared distance. It keeps close passes finite, and makes a body's pull on itself zero. */
export const SOFTENING = 2 ** -7;

const params = { bodies: array(Body), velocities: array(Velocity), dt: f32 };

/** Changes each body's velocity by the pull of all the bodies over `dt`. */
export const kick = kernel(
  params,
  (i, { bodies, velocities, dt }) => {
    const { x, y, z } = bodies[i];
    let [ax, ay, az] = [0, 0, 0];
    for (const other of bodies) {
      const [dx, dy, dz] = [other.x - x, other.y - y, other.z - z];
      const squared = dx * dx + dy * dy + dz * dz + SOFTENING;
      const pull = other.mass / (squared * Math.sqrt(squared));
      ax += dx * pull;
      ay += dy * pull;
      az += dz * pull;
    }
    const velocity = velocities[i];
    velocity.x += ax * dt;
    velocity.y += ay * dt;
    velocity.z += az * dt;
  },
  { name: 'kick', fastMath: true },
);

/** Moves each body at its velocity for `dt`. */
export const drift = kernel(params, (i, { bodies, velocities, dt }) => {
  bodies[i].x += velocities[i].x * dt;
  bodies[i].y += velocities[i].y * dt;
  bodies[i].z += velocities[i].z * dt;
});

/** Each body's kinetic energy and half the potential energy of its pairs, in f64. */
export const measureEnergy = kernel(
  { bodies: array(Body), velocities: array(Velocity), energies: array(f64) },
  (i, { bodies, velocities, energies }) => {
    const { x, y, z, mass } = bodies[i];
    let potential = 0;
    for (let j = 0; j < bodies.length; j++) {
      const [dx, dy, dz] = [bodies[j].x - x, bodies[j].y - y, bodies[j].z - z];
      if (j !== i) potential -= bodies[j].mass / Math.sqrt(dx * dx + dy * dy + dz * dz + SOFTENING);
    }
    const v = velocities[i];
    energies[i] = (mass * (v.x * v.x + v.y * v.y + v.z * v.z + potential)) / 2;
  },
);

/** A seeded cloud of unit mass, which turns about the z axis. */
export function cloud(length: number): System {
  let seed = 7;
  const random = (): number => (seed = (seed * 48_271) % 0x7fff_ffff) / 0x7fff_ffff - 0.5;
  const [x, y, z] = [0, 1, 2].map(() => Float32Array.from({ length }, () => random() + random()));
  return {
    bodies: { x, y, z, mass: new Float32Array(length).fill(1 / length) },
    velocities: { x: y.map((each) => -each), y: x.slice(), z: z.map(random) },
  };
}
