// Dense arithmetic on one thread. It reads Float32Arrays and computes in f64, which is JavaScript's fastest way.
import { SOFTENING, type System } from '../../examples/nbody/gravity.js';

/** For an even size. B is transposed so that all reads are in order, and each pass sums 2 × 2 elements in registers. */
export function multiplyPlainly(a: Float32Array, b: Float32Array, out: Float32Array, size: number): void {
  const columns = new Float32Array(b.length);
  for (let k = 0; k < size; k++) for (let j = 0; j < size; j++) columns[j * size + k] = b[k * size + j];
  for (let i = 0; i < size; i += 2) {
    const upper = i * size;
    const lower = upper + size;
    for (let j = 0; j < size; j += 2) {
      const left = j * size;
      const right = left + size;
      let upperLeft = 0;
      let upperRight = 0;
      let lowerLeft = 0;
      let lowerRight = 0;
      for (let k = 0; k < size; k++) {
        const x0 = a[upper + k];
        const x1 = a[lower + k];
        const y0 = columns[left + k];
        const y1 = columns[right + k];
        upperLeft += x0 * y0;
        upperRight += x0 * y1;
        lowerLeft += x1 * y0;
        lowerRight += x1 * y1;
      }
      out[upper + j] = upperLeft;
      out[upper + j + 1] = upperRight;
      out[lower + j] = lowerLeft;
      out[lower + j + 1] = lowerRight;
    }
  }
}

/** The n-body example's `kick`. */
export function kickPlainly({ bodies: { x, y, z, mass }, velocities }: System, dt: number): void {
  const softening = SOFTENING;
  for (let i = 0; i < mass.length; i++) {
    const ownX = x[i];
    const ownY = y[i];
    const ownZ = z[i];
    let ax = 0;
    let ay = 0;
    let az = 0;
    for (let j = 0; j < mass.length; j++) {
      const dx = x[j] - ownX;
      const dy = y[j] - ownY;
      const dz = z[j] - ownZ;
      const squared = dx * dx + dy * dy + dz * dz + softening;
      const pull = mass[j] / (squared * Math.sqrt(squared));
      ax += dx * pull;
      ay += dy * pull;
      az += dz * pull;
    }
    velocities.x[i] += ax * dt;
    velocities.y[i] += ay * dt;
    velocities.z[i] += az * dt;
  }
}
