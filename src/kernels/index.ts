// `gpu-actors/kernels`

import '../base/disposal.js';

export { determinant, lu, type Factorization } from './lu.js';
export { transpose, type Matrix } from './matrix.js';
export { multiply, type MultiplyOptions } from './multiply.js';
export type { Operand, OutputOptions } from './operand-types.js';
export { prefixSum, reduce, type PrefixSumOptions, type Reduction } from './reduce.js';
export { sort } from './sort.js';
export { add, scale } from './vector.js';
