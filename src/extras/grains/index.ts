// `gpu-actors/grains`

export { BatchGrain } from './batch.js';
export type { BatchObserver, BatchProgress, BatchResult, BatchTiming } from './batch-types.js';
export { kernelGrains } from './hosting.js';
export { ResidentGrain } from './resident.js';
export type { Handle, ResidentMemory } from './resident-types.js';
export { StreamGrain } from './stream.js';
export type { StreamStats } from './stream-types.js';
