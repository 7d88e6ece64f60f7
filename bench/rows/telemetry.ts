import { startSilo } from 'gpu-actors';
import type { Row } from '../row.js';
import { inWaves } from './calls.js';

const startCounting: typeof startSilo = (options) =>
  startSilo({ ...options, dashboard: { port: 0 }, metrics: { port: 0 } });

export const TELEMETRY_ROWS: Row[] = [
  {
    device: 'cpu',
    measure: 'awaited calls with metrics and the dashboard on',
    unit: 'M/s',
    subject: (setting) => inWaves(setting, undefined, startCounting),
    baseline: {
      name: 'telemetry off',
      description: 'The same calls, 1,024 in flight, to a silo with no logger, metrics, traces or dashboard.',
      start: inWaves,
    },
  },
];
