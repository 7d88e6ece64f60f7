// `gpu-actors/arrow`, the only module that needs apache-arrow.

export { repliesToTable, scanToTable } from './table.js';
export { toVector } from './vector.js';
