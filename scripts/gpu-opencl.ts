import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openclProvider } from '../src/device/opencl/provider.js';
import { ROOT } from './tools.js';

const VENDORS = '/etc/OpenCL/vendors';

/** The variables that make the tests use the machine's OpenCL GPU, or none if it has no such thing. */
export async function openClGpuVariables(): Promise<Record<string, string>> {
  const variables: Record<string, string> = { GPU_ACTORS_TEST_OPENCL_GPU: '1' };
  // Containers get NVIDIA's OpenCL library, but often not the file that tells the loader of it.
  const isListed = existsSync(VENDORS) && readdirSync(VENDORS).some((name) => /nvidia/i.test(name));
  if (process.platform === 'linux' && !isListed && !process.env.OCL_ICD_VENDORS) {
    const folder = join(ROOT, '.cache', 'opencl-vendors');
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, 'nvidia.icd'), 'libnvidia-opencl.so.1\n');
    variables.OCL_ICD_VENDORS = process.env.OCL_ICD_VENDORS = folder;
  }
  const [first] = await openclProvider.list().catch(() => []);
  const isGpu = first?.kind === 'gpu';
  console.error(isGpu ? `Testing OpenCL on ${first.name}.` : 'OpenCL lists no GPU, so it is tested on PoCL.');
  return isGpu ? variables : {};
}
