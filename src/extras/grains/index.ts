// `gpu-actors/grains`

export { BatchGrain } from './batch.js';
export type { BatchObserver, BatchOptions, BatchProgress, BatchResult, BatchTiming } from './batch-types.js';
export { kernelGrains } from './hosting.js';
export { ResidentGrain } from './resident.js';
export type { Handle, ResidentMemory, ResidentRun } from './resident-types.js';
export type { KernelGrainOptions } from './runner.js';
export { StreamGrain } from './stream.js';
export type { StreamSettings, StreamStats } from './stream-types.js';
