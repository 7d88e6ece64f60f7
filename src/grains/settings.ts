import { inspect } from 'node:util';
import { describe } from '../base/describe.js';
import { AMOUNT, FUNCTION, requireOptions, type Rule } from '../base/options.js';
import { SILENT, type Logger } from '../telemetry/logger.js';
import type { GrainAddress } from './call.js';
import type { GrainSiloOptions } from './types.js';

type Options = NonNullable<GrainSiloOptions['grains']>;
type OnError = NonNullable<Options['onError']>;

/** The `grains` options of a silo, with their defaults. */
export interface Settings
  extends Pick<Options, 'create' | 'maxHeapBytes'>, Required<Pick<Options, 'filters' | 'idleMs' | 'maxActivations'>> {
  /** Passes an error that has no caller to `onError`. It never throws. */
  report(error: unknown, grain: GrainAddress, method: string): void;
}

const RULES: Record<keyof Options, Rule> = {
  create: FUNCTION,
  filters: [(value) => Array.isArray(value) && value.every(FUNCTION[0]), 'an array of functions'],
  onError: FUNCTION,
  idleMs: AMOUNT,
  maxActivations: AMOUNT,
  maxHeapBytes: AMOUNT,
};

const warn: OnError = (error, { grain, key, method }) =>
  process.emitWarning(`${grain}(${describe(key)}).${method}() failed.`, {
    type: 'GpuActorsWarning',
    detail: inspect(error),
  });

const logTo =
  (logger: Logger): OnError =>
  (error, source) =>
    logger.error({ ...source, err: error }, `${source.grain}.${source.method}() failed with no caller to tell.`);

export function settingsOf(given: unknown = {}, logger = SILENT): Settings {
  const options = requireOptions<Options>(given, 'grains', RULES);
  const { onError = logger === SILENT ? warn : logTo(logger) } = options;
  const { filters = [], idleMs = 15 * 60_000, maxActivations = 1_000_000 } = options;
  const report: Settings['report'] = (error, { type, key }, method) => {
    try {
      onError(error, { grain: type.id, key, method });
    } catch (thrown) {
      process.emitWarning(`grains.onError threw ${describe(thrown)}.`);
    }
  };
  return { ...options, filters: [...filters], report, idleMs, maxActivations };
}
