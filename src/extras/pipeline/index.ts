// `gpu-actors/pipeline`

export { persistentKernel, type PersistentKernel } from './persistent/kernel.js';
export { kernelHost } from './persistent/host.js';
export type { Health, KernelHost, RunningKernel, SubmittedBatch } from './persistent/types.js';
export { pipeline } from './pipeline.js';
export type { Pipeline, StageMetrics } from './types.js';
