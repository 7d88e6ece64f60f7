import type { Device } from 'gpu-actors';
import { lu, multiply, transpose, type Factorization, type Matrix } from 'gpu-actors/kernels';

/** Solves A x = b from A's factors. It takes n² steps where factoring took n³, so the host does it. */
function solve({ factors, permutation }: Factorization<Float64Array>, b: Float64Array): Float64Array {
  const { data, rows: n } = factors;
  const x = Float64Array.from(permutation, (row) => b[row]);
  for (let i = 0; i < n; i++) for (let j = 0; j < i; j++) x[i] -= data[i * n + j] * x[j];
  for (let i = n - 1; i >= 0; i--) {
    for (let j = i + 1; j < n; j++) x[i] -= data[i * n + j] * x[j];
    x[i] /= data[i * n + i];
  }
  return x;
}

/** The weights `w` for which `X w` is nearest to `y`, from the normal equations XᵀX w = Xᵀy. */
export async function leastSquares(device: Device, samples: Matrix<Float64Array>, y: Float64Array) {
  // Results stay where their first operand is, so the large matrices never come back.
  using data = await device.upload(samples.data);
  const x = { ...samples, data };
  const { rows, columns } = samples;
  using flipped = (await transpose(device, x)).data;
  const transposed = { data: flipped, rows: columns, columns: rows };
  using gram = (await multiply(device, transposed, x)).data;
  using moments = (await multiply(device, transposed, { data: y, rows, columns: 1 })).data;

  const factorization = await lu(device, { data: await gram.read(), rows: columns, columns });
  if (factorization.singular) throw new Error('Some features depend on others, so no one fit is best. Drop them.');
  return solve(factorization, await moments.read());
}
