// Which OpenCL the tests run on.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findTool, ROOT, TOOLS } from '../../scripts/tools.js';

/** `npm run test:gpu` sets this if the machine's own OpenCL has a GPU. */
export const ON_OPENCL_GPU = process.env.GPU_ACTORS_TEST_OPENCL_GPU === '1';

const icd = findTool(TOOLS.pocl);

export const HAS_OPENCL = ON_OPENCL_GPU || icd !== undefined;

/** Makes PoCL the only platform, in this process and in those that it starts. */
export function usePocl(): void {
  if (ON_OPENCL_GPU || !icd) return;
  const loader = join(dirname(icd), '../../../lib/libOpenCL.so.1');
  if (existsSync(loader)) process.env.GPU_ACTORS_OPENCL_LIBRARY = loader;
  process.env.OCL_ICD_VENDORS = icd;
  process.env.POCL_CACHE_DIR ??= join(ROOT, '.cache', 'pocl');
}
