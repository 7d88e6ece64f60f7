import { afterEach, beforeEach, describe, test, vi } from 'vitest';
import { conformanceTests, getBackend } from '../../src/backend.js';
import { ALL_DEVICES } from '../support/devices.js';

const SUBJECTS = [
  ['cpu with one thread', 'cpu', '1'],
  ['cpu with three threads', 'cpu', '3'],
  ...ALL_DEVICES.filter((name) => name !== 'cpu').map((name) => [name, name, '']),
];

for (const [title, device, threads] of SUBJECTS) {
  const [family, ordinal = 0] = device.split(':');
  const provider = await getBackend(family);
  describe(title, () => {
    beforeEach(() => void vi.stubEnv('GPU_ACTORS_THREADS', threads));
    afterEach(() => void vi.unstubAllEnvs());
    for (const { name, run } of conformanceTests(provider, Number(ordinal))) test(name, run);
  });
}
