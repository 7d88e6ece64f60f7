// `gpu-actors/pipeline`

export { persistentKernel, type PersistentKernel, type Signature, type Step } from './persistent/kernel.js';
export { kernelHost } from './persistent/host.js';
export type { Health, KernelHost, RunningKernel, SubmittedBatch } from './persistent/types.js';
export { pipeline } from './pipeline.js';
export type * from './types.js';
