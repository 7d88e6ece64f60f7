/**
 * Φ(z) for z ≥ 0, within 1e-14. Handlers call it like any other function, and it is compiled along with them.
 * Φ(z) = ½ + φ(z) (z + z³/3 + z⁵/(3·5) + …), whose terms are all positive, so nothing cancels.
 */
export function normalCdf(z: number): number {
  if (z > 8.3) return 1;
  let sum = 0;
  for (let term = z, n = 3; sum + term > sum; n += 2) {
    sum += term;
    term *= (z * z) / n;
  }
  return Math.min(0.5 + (sum * Math.exp((-z * z) / 2)) / Math.sqrt(2 * Math.PI), 1);
}
