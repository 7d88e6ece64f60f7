// `gpu-actors/kernels`

import '../base/disposal.js';

export { determinant, lu, type Factorization } from './lu.js';
export { transpose, type Matrix } from './matrix.js';
export { multiply } from './multiply.js';
export { prefixSum, reduce } from './reduce.js';
export { sort } from './sort.js';
export { add, scale } from './vector.js';
