import { emitOpenCl } from '../../compiler/emit/opencl.js';
import type { OpenClTarget } from '../../compiler/emit/opencl/target.js';
import { emitPtx } from '../../compiler/emit/ptx.js';
import { emitWasm } from '../../compiler/emit/wasm.js';
import type { MachineKernel } from '../../compiler/ir/machine.js';

/** The device that OpenCL C is made for here. It has every optional feature, and CUDA's limits. */
const FULL_GPU: OpenClTarget = {
  name: 'An OpenCL GPU',
  f64: true,
  f32Subnormals: true,
  f32ExactDivision: true,
  atomics64: true,
  maxParameterBytes: 4096,
  maxSharedBytes: 48 * 1024,
  maxWorkItems: 1024,
};

const emitForFullGpu = (kernel: MachineKernel): string => emitOpenCl(kernel, FULL_GPU).source;

/** The languages that programs are compiled to. `comment` is what starts a comment in their text. */
export const TARGETS = {
  ptx: { kind: 'gpu', extension: 'ptx', comment: '//', emit: emitPtx },
  wasm: { kind: 'cpu', extension: 'wasm', comment: ';;', emit: emitWasm },
  opencl: { kind: 'gpu', extension: 'cl', comment: '//', emit: emitForFullGpu },
} as const;
