import { expect, test } from 'vitest';
import { runExample } from '../examples/example.js';

test('the example goes on after it has killed a silo, with every payment made once', () => {
  const { status, stdout, stderr } = runExample('cluster');
  expect(status, stderr).toBe(0);
  expect(stdout).toMatch(
    /Killing a silo[^]*220,000 payments were answered and 220,000 were made\. The balances add up to 0\./,
  );
  expect(stdout).toMatch(/^([1-9][\d,]*) payments went to closed accounts, and \1 came back\.$/m);
}, 300_000);
