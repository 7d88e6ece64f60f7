// Runs before each test file, in every project.
import { afterAll, afterEach, TestRunner, vi } from 'vitest';
import { resetSimulator, takeRefusals } from './cuda/index.js';
import './large-wasm.js';
import { useRunner } from './left-out.js';
import { EXECUTOR, usePocl } from './opencl.js';

usePocl();
useRunner(TestRunner);
// The file before may have run in this process.
resetSimulator();
vi.unstubAllEnvs();
vi.unstubAllGlobals();

vi.mock('../../src/device/cuda/library.js', async (importOriginal) => {
  const { ON_REAL_GPU } = await import('./devices.js');
  if (ON_REAL_GPU) return importOriginal();
  return { loadDriver: async () => (await import('./cuda/index.js')).loadDriver() };
});

function failOnRefusal(): void {
  const [refusal] = takeRefusals();
  if (refusal) throw refusal;
}
afterEach(failOnRefusal);
afterAll(failOnRefusal);

if (EXECUTOR === 'oclgrind') {
  const { captureDiagnostics, failOnDiagnostics } = await import('./oclgrind.js');
  // Hooks run in the reverse of this order.
  afterAll(captureDiagnostics());
  afterAll(failOnDiagnostics);
  afterEach(failOnDiagnostics);
}

if (process.env.GPU_ACTORS_TEST_OPENCL === 'least') {
  const { LEAST_GPU, poseAs } = await import('./opencl-pose.js');
  poseAs(LEAST_GPU);
}
