import { inspect } from 'node:util';
import { describe } from '../base/describe.js';
import { SILENT, type Logger } from '../telemetry/logger.js';
import { AMOUNT, FUNCTION, requireOptions, type Rule } from './checks.js';
import type { GrainSiloOptions } from './types.js';

type Options = NonNullable<GrainSiloOptions['grains']>;
export type Settings = Options & Required<Pick<Options, 'filters' | 'onError' | 'idleMs' | 'maxActivations'>>;

const RULES: Record<keyof Options, Rule> = {
  create: FUNCTION,
  filters: [(value) => Array.isArray(value) && value.every(FUNCTION[0]), 'an array of functions'],
  onError: FUNCTION,
  idleMs: AMOUNT,
  maxActivations: AMOUNT,
  maxHeapBytes: AMOUNT,
};

const warn: Settings['onError'] = (error, { grain, key, method }) =>
  process.emitWarning(`${grain}(${describe(key)}).${method}() failed.`, {
    type: 'GpuActorsWarning',
    detail: inspect(error),
  });

const logTo =
  (logger: Logger): Settings['onError'] =>
  (error, source) =>
    logger.error({ ...source, err: error }, `${source.grain}.${source.method}() failed with no caller to tell.`);

export function settingsOf(given: unknown = {}, logger = SILENT): Settings {
  const options = requireOptions<Options>(given, 'grains', RULES);
  const { onError = logger === SILENT ? warn : logTo(logger) } = options;
  const { filters = [], idleMs = 15 * 60_000, maxActivations = 1_000_000 } = options;
  return { ...options, filters: [...filters], onError, idleMs, maxActivations };
}
