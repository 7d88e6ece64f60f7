import { requireOptions, type Rule } from '../../base/options.js';

/** What one tenant may use. All but `priority` may be `Infinity`. */
export interface Quota {
  /** Device memory for arrays, actors, copies, code and local arrays. A service's default is an equal share. */
  readonly memoryBytes: number;
  /** How many kernels and batches may run at once. Later ones wait. The default is 4. */
  readonly concurrentKernels: number;
  /** How long one kernel or batch may run. The default is 10,000. */
  readonly runTimeMs: number;
  /** The most that one call may send or get back. The default is 256 MiB. */
  readonly requestBytes: number;
  /** The rate of requests. A second's worth may come at once. The default is 200,000. */
  readonly requestsPerSecond: number;
  /** How many devices and silos may be open at once. The default is 32. */
  readonly openDevices: number;
  /** Its weight against other busy tenants, from 1 to 100. The default is 1. */
  readonly priority: number;
}

export interface QuotaUsage {
  readonly memoryBytes: number;
  readonly runningKernels: number;
  readonly waitingKernels: number;
  readonly openDevices: number;
  /** For how long the tenant has had anything running. This and the fields below are running totals. */
  readonly busyMs: number;
  readonly requests: number;
  /** How many requests were refused for their size or their rate. */
  readonly refusedRequests: number;
}

export const DEFAULT_QUOTA: Quota = {
  memoryBytes: Infinity,
  concurrentKernels: 4,
  runTimeMs: 10_000,
  requestBytes: 256 << 20,
  requestsPerSecond: 200_000,
  openDevices: 32,
  priority: 1,
};

const upTo = (max: number): Rule => [
  (value) => typeof value === 'number' && Math.floor(value) === value && value >= 1 && value <= max,
  `a whole number from 1 to ${max}`,
];
const RULES = Object.fromEntries(
  Object.keys(DEFAULT_QUOTA).map((name) => [name, upTo(name === 'priority' ? 100 : Infinity)]),
);

/** Checks a quota, and gives a copy without the fields that are `undefined`. */
export const checkQuota = (quota: unknown, what: string): Partial<Quota> =>
  Object.fromEntries(Object.entries(requireOptions(quota, what, RULES)).filter(([, value]) => value !== undefined));
