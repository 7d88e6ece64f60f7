import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { startSilo } from 'gpu-actors';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { systemClock } from '../../../src/base/clock.js';
import { loadLibrary } from '../../../src/device/opencl/library.js';
import { Counter, counters } from '../../actors/fixtures.js';
import { temporaryProject } from '../../silo/project.js';
import { HAS_OPENCL, ON_OPENCL_GPU } from '../../support/opencl.js';
import { start } from '../../support/silo.js';
import { affine } from '../../compiler/emit/wasm/build.js';
import { failure, openBackend, pose, watch } from './fixtures.js';

afterEach(() => void vi.unstubAllEnvs());

describe.skipIf(!HAS_OPENCL)('on opencl', () => {
  test.skipIf(ON_OPENCL_GPU)('a PoCL that miscompiles barriers is given none', async () => {
    const posing = pose({ answers: { driverVersion: '3.1' } });
    const silo = await start({ actors: [counters], device: 'opencl' });
    expect(await Promise.all([1, 2, 1].map((key) => silo.get(Counter, key).add({ amount: 2 })))).toEqual([2, 2, 4]);
    expect(posing.sources().length).toBeGreaterThan(0);
    expect(posing.sources().join()).not.toContain('barrier(');
  });

  test('a silo whose first kernel never ends fails to start, and leaves the device to others', async () => {
    const driver = watch();
    const other = await start({ actors: [counters], device: 'opencl' });
    using launches = vi.spyOn(loadLibrary(), 'clEnqueueNDRangeKernel');
    using timers = vi.spyOn(systemClock, 'after');
    driver.stalls = true;
    const starting = startSilo({ actors: [counters], device: 'opencl' });
    const refused = expect(starting).rejects.toThrow(failure('DEVICE_LOST', /first kernel.* in 120000 ms.*Update/));
    while (launches.mock.calls.length === 0) await setImmediate();
    const [, expire] = timers.mock.calls.findLast(([delayMs]) => delayMs === 120_000);
    expire();
    await refused;
    driver.stalls = false;
    expect(await other.get(Counter, 1).add({ amount: 2 })).toBe(2);
  });

  test('drivers start, and contexts are made, off the event loop', async () => {
    expect(await (await openBackend()).queue.finished()).toBeUndefined();
    expect(Object.keys(loadLibrary()).filter((name) => /IDs$|Context$|clBuild/.test(name))).toEqual([]);
  });

  test('a kernel is not released while the compiler may hold the lock on its program', async () => {
    const { backend } = await openBackend();
    const program = backend.load(affine());
    await program.built;
    using releases = vi.spyOn(loadLibrary(), 'clReleaseKernel');
    const next = backend.load(affine({ groupSize: 5 }));
    program.release();
    expect(releases).not.toHaveBeenCalled();
    await next.built;
    expect(releases).toHaveBeenCalledOnce();
  });

  test('a limit that is no number of milliseconds is refused', async () => {
    vi.stubEnv('GPU_ACTORS_OPENCL_BUILD_MS', '2 minutes');
    const program = (await openBackend()).backend.load(affine({ groupSize: 3 }));
    await program.built;
    const refusal = failure('INVALID_ARGUMENT', /GPU_ACTORS_OPENCL_BUILD_MS is '2 minutes'/);
    expect(program.error).toEqual(refusal);
    await expect(startSilo({ actors: [counters], device: 'opencl' })).rejects.toThrow(refusal);
  });
});

// The compiler waits for ever to open a header that is a pipe with no writer.
describe.skipIf(!HAS_OPENCL || ON_OPENCL_GPU)('a process whose OpenCL compiler is stuck', () => {
  const { folder, run } = temporaryProject();
  const runStuck = (name, ending) => {
    execFileSync('mkfifo', [join(folder, name)]);
    const script = `import { array, kernel, nativeKernel, openDevice, u32 } from 'gpu-actors';
      process.env.GPU_ACTORS_OPENCL_BUILD_MS = '1000';
      const [device, params, args] = [await openDevice('opencl'), { xs: array(u32) }, { xs: new Uint32Array(1) }];
      const options = { opencl: '#include "${name}"', entry: 'stuck', includePaths: [process.cwd()] };
      const stuck = device.run(nativeKernel(params, options), 1, args);
      ${ending}`;
    return run('--input-type=module', '-e', script);
  };

  test.concurrent('gets an error for that build and for the next, and then ends as usual', async () => {
    const output = await runStuck(
      'first.h',
      `const show = ({ code, message }) => console.log(code, message);
      await stuck.catch(show);
      process.on('exit', () => console.log('last words'));
      await device.run(kernel(params, (i, { xs }) => xs[i]++), 1, args).catch(show);
      await device.close();`,
    );
    expect(output).toMatch(/^(COMPILE_ERROR .* over 1000 ms .*raise GPU_ACTORS_OPENCL_BUILD_MS.*\n){2}last words\n$/);
  });

  test.concurrent('still reports an error that it does not catch', () =>
    expect(runStuck('second.h', 'await stuck;')).rejects.toMatchObject({
      code: 1,
      stderr: expect.stringContaining('over 1000 ms'),
    }),
  );

  test.concurrent('can exit before the build is overdue', () =>
    expect(runStuck('third.h', 'setTimeout(() => process.exit(3), 500);')).rejects.toMatchObject({ code: 3 }),
  );
});
