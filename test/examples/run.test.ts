import { expect, test } from 'vitest';
import { runExample } from './example.js';

test.each([[[]], [['nothing']], [['../examples/risk']]])('%j lists the examples and fails', (args) => {
  const { status, stdout, stderr } = runExample(...args);
  expect({ status, stdout }).toEqual({ status: 1, stdout: '' });
  expect(stderr).toMatch(/^Examples: .*fraud.*risk, sensors, .*world$/m);
});

test('an example gets the arguments after its name, and sets the exit status', () => {
  const { status, stderr } = runExample('sensors', '--top', 'a few');
  expect(status).toBe(1);
  expect(stderr).toMatch(/--top must be .* but is "a few"/);
});
