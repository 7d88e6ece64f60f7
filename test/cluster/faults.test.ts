import { expect, test } from 'vitest';
import { requireLinearizable } from '../../scripts/chaos/cluster/history.js';
import { breakCluster } from '../../scripts/chaos/cluster/trial.js';

test('silos that are killed, frozen and cut off, and a killed NATS leader, lose and double nothing', async () => {
  expect(await breakCluster({ seed: 2, faults: 4, log() {} })).toMatch(/^4 faults, [1-9]\d+ calls answered/);
}, 300_000);

const increment = (askedMs, answeredMs?, count?) => ({ kind: 'increment', askedMs, answeredMs, count });
const read = (askedMs, answeredMs, count) => ({ kind: 'read', askedMs, answeredMs, count });

test.each([
  [[increment(0, 1, 1)], 0, 'lost'],
  [[increment(0, 1, 1), increment(2, 3, 1)], 1, 'two increments'],
  [[increment(0, 1, 2)], 2, 'doubled'],
  [[increment(0, 1, 1), read(2, 3, 0)], 1, 'stale'],
  [[increment(0, 1, 2), increment(2, 3, 1)], 2, 'stale'],
  [[read(0, 1, 1), increment(2)], 1, 'stale'],
])('the check of histories refuses case %#', (history, finalCount, complaint) => {
  expect(() => requireLinearizable('It', history, finalCount)).toThrow(complaint);
});

test('it accepts overlapping calls in either order, and one of unknown outcome whether it ran or not', () => {
  const history = [increment(0, 5, 2), increment(1, 4, 1), read(2, 3, 0), increment(6), read(7, 8, 2)];
  for (const finalCount of [2, 3]) expect(() => requireLinearizable('It', history, finalCount)).not.toThrow();
});
