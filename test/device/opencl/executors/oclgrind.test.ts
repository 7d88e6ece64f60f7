// Each kind of fault is planted, to show that the check which follows every test on Oclgrind can fail.
import { array, kernel, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { loadLibrary } from '../../../../src/device/opencl/library.js';
import { open, openBackend } from '../fixtures.js';
import { failOnDiagnostics } from '../../../support/oclgrind.js';

const XS = { xs: array(u32) };

test.each([
  ['Read-write data race', (i, { xs }) => void (xs[i] = xs[(i + 1) % 4] + 1)],
  ['Write-write data race', (_, { xs }) => void (xs[0] = 7)],
  ['Invalid write', (i, { xs }) => void (xs[i + 1000] = 7)],
])('%s in a compiled kernel', async (diagnostic, body) => {
  await (await open()).run(kernel(XS, body, { unchecked: true }), 4, { xs: new Uint32Array(4) });
  expect(failOnDiagnostics).toThrow(diagnostic);
});

test('a barrier that only some lanes reach', async () => {
  const { backend, queue } = await openBackend();
  const text = '__kernel void part() { if (get_local_id(0) == 0) barrier(CLK_LOCAL_MEM_FENCE); }';
  const source = { language: 'opencl', text, fileName: 'part.cl', entry: 'part', parameters: [], groupSize: [2, 1, 1] };
  const program = await backend.loadNative({ ...source, defines: {}, includePaths: [], optimisation: 0 });
  queue.launchNative(program, [1, 1, 1], []);
  await queue.finished();
  expect(failOnDiagnostics).toThrow('divergence');
});

test('a call that the driver refuses', () => {
  loadLibrary().clReleaseEvent(0);
  expect(failOnDiagnostics).toThrow('CL_INVALID_EVENT');
});

test('atomics are no race', async () => {
  const xs = new Uint32Array(2);
  const body = (_, { xs }) => void Atomics.store(xs, 1, Math.min(1, Atomics.add(xs, 0, 1) + Atomics.load(xs, 0)));
  await (await open()).run(kernel(XS, body), 4, { xs });
  expect([...xs]).toEqual([4, 1]);
});
