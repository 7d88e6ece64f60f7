import { describe, test } from 'vitest';
import { conformanceTests } from '../../../src/backend.js';
import { openclProvider } from '../../../src/device/opencl/provider.js';
import { LEAST_GPU } from '../../support/opencl-pose.js';
import { HAS_OPENCL } from '../../support/opencl.js';
import { pose } from './fixtures.js';

describe.skipIf(!HAS_OPENCL)('opencl as the least of GPUs', () => {
  for (const { name, run } of conformanceTests(openclProvider, 0)) {
    test(name, () => {
      pose(LEAST_GPU);
      return run();
    });
  }
});
