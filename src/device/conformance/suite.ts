import assert from 'node:assert/strict';
import type { AnyBackend, BackendProvider } from '../backend.js';
import { affine } from './kernels.js';
import { MEMORY_CHECKS } from './memory.js';
import { PROGRAM_CHECKS } from './programs.js';
import { QUEUE_CHECKS } from './queues.js';
import type { Checks } from './subject.js';

export interface ConformanceTest {
  readonly name: string;
  /** Opens the device, checks it and closes it. It rejects with an `AssertionError`, or with the provider's own error. */
  run(): Promise<void>;
}

const deviceChecks = (provider: BackendProvider): Checks => ({
  'it says what it is'({ backend, description }) {
    const { name, memoryBytes, computeUnits, capabilities } = description;
    assert.deepEqual({ ...backend.info }, { backend: provider.name, name });
    assert.equal(description.backend, provider.name);
    assert.match(name, /\S/);
    assert.ok(memoryBytes > 0 && computeUnits > 0, 'It has to list its memory and compute units.');
    assert.ok(capabilities.memoryKinds.includes('device'), 'It has to list device memory.');
    assert.ok(capabilities.nativeLanguages.length === 0 || backend.loadNative, 'It lists languages it cannot load.');
  },

  'a device past the last is not found': () =>
    assert.rejects(async () => provider.open(999_999), { name: 'GpuActorsError', code: 'DEVICE_NOT_FOUND' }),

  async 'its usage, as far as it is known, is in range'({ backend }) {
    const { utilisation = 0, usedBytes = 0, totalBytes = Infinity } = (await backend.usage?.()) ?? {};
    assert.ok(utilisation >= 0 && utilisation <= 1, `Its utilisation is ${utilisation}.`);
    assert.ok(usedBytes >= 0 && usedBytes <= totalBytes, `It uses ${usedBytes} of ${totalBytes} bytes.`);
  },

  async 'after closing, letting go of things does nothing and allocating is an error'({ backend, queue }) {
    const [memory, host, program] = [backend.allocate(4), backend.allocateHost(4), backend.load(affine())];
    await backend.close();
    memory.free();
    host.free();
    program.release();
    queue.close();
    assert.throws(() => backend.allocate(4), { name: 'GpuActorsError', code: 'USE_AFTER_RELEASE' });
  },
});

/**
 * What every backend has to do, for any test framework.
 *
 * @example
 * for (const { name, run } of conformanceTests(myProvider)) test(name, run);
 */
export function conformanceTests(provider: BackendProvider, ordinal = 0): ConformanceTest[] {
  const checks = { ...deviceChecks(provider), ...MEMORY_CHECKS, ...PROGRAM_CHECKS, ...QUEUE_CHECKS };
  return Object.entries(checks).map(([name, check]) => ({ name, run: () => runCheck(provider, ordinal, check) }));
}

async function runCheck(provider: BackendProvider, ordinal: number, check: Checks[string]): Promise<void> {
  const id = `${provider.name}:${ordinal}`;
  const description = (await provider.list()).find((device) => device.id === id);
  assert.ok(description, `The provider does not list '${id}'.`);
  const opened: AnyBackend[] = [];
  const openAgain = async (): Promise<AnyBackend> => {
    opened.push(await provider.open(ordinal));
    return opened.at(-1)!;
  };
  try {
    const backend = await openAgain();
    await check({ description, backend, queue: backend.createQueue(), openAgain });
  } finally {
    for (const backend of opened) await backend.close();
  }
}
