import { expect, test } from 'vitest';
import { DisposableStack, Lifecycle } from '../../src/base/lifecycle.js';

test('a stack releases everything once, in reverse order, and gives the first error', async () => {
  const [stack, released] = [new DisposableStack(), []];
  stack.use({ close: () => released.push('first') });
  stack.defer(() => Promise.reject(new Error('later')));
  stack.defer(() => Promise.reject(new Error('sooner')));
  stack.defer(async () => released.push('last'));
  await expect(stack.close()).rejects.toThrow('sooner');
  await expect(stack.close()).rejects.toThrow('sooner');
  expect(released).toEqual(['last', 'first']);
});

test('a start that fails releases what it had opened, and keeps its own error', async () => {
  const [stack, released] = [new DisposableStack(), []];
  const start = async () => {
    stack.defer(() => released.push('device'));
    stack.defer(() => Promise.reject(new Error('closing')));
    throw new Error('starting');
  };
  await expect(stack.closeOnError(start)).rejects.toThrow('starting');
  expect(released).toEqual(['device']);
});

test('stop refuses new work at once, and releases only when accepted work has finished', async () => {
  const [lifecycle, steps] = [new Lifecycle(), []];
  let finish;
  lifecycle.defer(() => steps.push('released'));
  const stopping = lifecycle.stop(() =>
    new Promise((resolve) => (finish = resolve)).then(() => steps.push('finished')),
  );
  expect(() => lifecycle.requireRunning('get()')).toThrow(expect.objectContaining({ code: 'STOPPED' }));
  expect([lifecycle.signal.aborted, lifecycle.isClosed]).toEqual([true, false]);
  expect(lifecycle.stop(() => steps.push('again'))).toBe(stopping);
  finish();
  await stopping;
  expect([steps, lifecycle.isClosed]).toEqual([['finished', 'released'], true]);
});

test('close does not wait for a stop', async () => {
  const [lifecycle, steps] = [new Lifecycle(), []];
  lifecycle.defer(() => steps.push('released'));
  void lifecycle.stop(() => new Promise(() => {}));
  await lifecycle.close();
  expect(steps).toEqual(['released']);
});
