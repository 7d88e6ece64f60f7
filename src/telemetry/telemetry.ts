import { Counters } from './counters.js';
import { DeadLetterLog } from './dead-letters.js';
import { neverThrowing, SILENT, type Logger } from './logger.js';
import type { TelemetryOptions } from './options.js';
import type { Tracer } from './tracer.js';

/** A grain host, as the dashboard reads it. */
export interface GrainHostView {
  activeCount(type: string): number;
  /** Gives the state of an active grain, or else its saved state, as text. It activates nothing. */
  stateOf(type: string, key: string): Promise<string | undefined>;
}

/** What all the parts of one silo report to. A part that no option asks for is absent, and so costs nothing. */
export interface Telemetry {
  readonly logger: Logger;
  readonly counters?: Counters;
  readonly tracer?: Tracer;
  readonly deadLetters?: Pick<DeadLetterLog, 'note' | 'latest'>;
  /** The grain hosts that are running. */
  readonly grainHosts?: Set<GrainHostView>;
}

export const NO_TELEMETRY: Telemetry = { logger: SILENT };

export const loggerOf = ({ logger }: TelemetryOptions): Logger => (logger ? neverThrowing(logger) : SILENT);

export const wantsMetrics = ({ dashboard, metrics, openTelemetry }: TelemetryOptions): boolean =>
  Boolean(dashboard || metrics || openTelemetry);

/** Makes a tracer if the options ask for one. Only then is OpenTelemetry's API loaded. */
export async function tracerOf({ openTelemetry }: TelemetryOptions): Promise<Tracer | undefined> {
  if (!openTelemetry) return undefined;
  const { Tracer } = await import('./tracer.js');
  return new Tracer(openTelemetry === true ? undefined : openTelemetry.traceRatio);
}

/** Makes a silo's telemetry from options that have been checked. */
export async function telemetryOf(options: TelemetryOptions & { cluster?: unknown }): Promise<Telemetry> {
  const logger = loggerOf(options);
  const deadLetters = new DeadLetterLog(logger);
  if (!wantsMetrics(options)) return options.logger ? { logger, deadLetters } : NO_TELEMETRY;
  const counters = new Counters(options.cluster !== undefined);
  return { logger, deadLetters, counters, tracer: await tracerOf(options), grainHosts: new Set() };
}
