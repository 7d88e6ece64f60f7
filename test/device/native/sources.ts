import { array, f32, u32 } from 'gpu-actors';
import { findTool, TOOLS } from '../../../scripts/tools.js';

/** Where NVRTC is, if this machine has it. The library is told too, since it does not look in `.tools/`. */
export const nvrtc = findTool(TOOLS.nvrtc);
if (nvrtc) process.env.GPU_ACTORS_NVRTC = nvrtc;

// One kernel in each language: y[i] += a * x[i] for i below n.

export const SAXPY = { n: u32, a: f32, x: array(f32), y: array(f32) };

export const CUDA = `
__global__ void saxpy(unsigned n, float a, const float *__restrict__ x, float *y) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}`;

export const OPENCL = `
__kernel void saxpy(uint n, float a, __global const float *x, __global float *y) {
  size_t i = get_global_id(0);
  if (i < n) y[i] += a * x[i];
}`;

export const PTX = `.version 7.0
.target sm_75
.address_size 64
// .entry saxpy(.param .u8 decoy)
.visible .entry saxpy(.param .u32 n, .param .f32 a, .param .u64 x, .param .u64 y) {
  .reg .pred %p<1>;
  .reg .b32 %r<4>;
  .reg .f32 %f<3>;
  .reg .b64 %rd<3>;
  mov.u32 %r0, %ctaid.x;
  mov.u32 %r1, %ntid.x;
  mov.u32 %r2, %tid.x;
  mad.lo.s32 %r0, %r0, %r1, %r2;
  ld.param.u32 %r3, [n];
  setp.ge.u32 %p0, %r0, %r3;
  @%p0 bra done;
  mul.wide.u32 %rd0, %r0, 4;
  ld.param.u64 %rd1, [x];
  ld.param.u64 %rd2, [y];
  add.s64 %rd1, %rd1, %rd0;
  add.s64 %rd2, %rd2, %rd0;
  ld.param.f32 %f0, [a];
  ld.global.f32 %f1, [%rd1];
  ld.global.f32 %f2, [%rd2];
  fma.rn.f32 %f2, %f0, %f1, %f2;
  st.global.f32 [%rd2], %f2;
done:
  ret;
}
`;
