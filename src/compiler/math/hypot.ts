// Both functions round at the same points as Node, which divides by the largest magnitude and sums the squares with
// Kahan's compensation. A more accurate result would only be further from Node's.

export function hypot(x: number, y: number): number {
  const a = Math.abs(x);
  const b = Math.abs(y);
  if (a === Infinity || b === Infinity) return Infinity;
  const larger = a > b ? a : b;
  const smaller = a > b ? b : a;
  if (smaller === 0) return larger;
  const ratio = smaller / larger;
  return Math.sqrt(1 + ratio * ratio) * larger;
}

/** `Math.hypot(...values)`. The compiler inlines it, since it takes an array. */
export function hypotOf(values: number[]): number {
  let largest = 0;
  let anyNaN = false;
  for (const value of values) {
    if (Number.isNaN(value)) anyNaN = true;
    if (Math.abs(value) > largest) largest = Math.abs(value);
  }
  if (largest === Infinity) return Infinity;
  if (anyNaN) return NaN;
  if (largest === 0) return 0;

  let total = 0;
  let excess = 0;
  for (const value of values) {
    const ratio = value / largest;
    const term = ratio * ratio - excess;
    const next = total + term;
    excess = next - total - term;
    total = next;
  }
  return Math.sqrt(total) * largest;
}
