import { invalidArgument } from '../base/errors.js';
import { FLAG, OBJECT, requireOptions, type Rule } from '../base/options.js';
import { LOGGER, type Logger } from './logger.js';

/** The log, dashboard, metrics and traces of a silo or a service. All are off by default. */
export interface TelemetryOptions {
  readonly logger?: Logger;
  /** Serves the dashboard, on port 7080 by default. */
  readonly dashboard?: EndpointOptions;
  /** Serves `/metrics` for Prometheus, on port 9464 by default. */
  readonly metrics?: EndpointOptions;
  /**
   * Reports to the OpenTelemetry SDK that is registered by then. A call in a sampled trace always gets a span.
   * `traceRatio` is the share of the calls outside any trace that ask the SDK to begin one. The default is 0.001.
   */
  readonly openTelemetry?: boolean | { readonly traceRatio?: number };
}

/** Where the dashboard or the metrics are served. */
export interface EndpointOptions {
  /** 0 takes any that is free. */
  readonly port?: number;
  /** The default is 127.0.0.1. Any host but loopback needs a token. */
  readonly host?: string;
  /** 16 to 1,024 ASCII characters with no spaces. */
  readonly token?: string;
}

/** The URLs of the servers that the options asked for. Neither holds a token. */
export interface TelemetryUrls {
  readonly dashboardUrl?: string;
  readonly metricsUrl?: string;
}

export const TELEMETRY_OPTIONS = ['logger', 'dashboard', 'metrics', 'openTelemetry'] as const;

export const isToken = (value: unknown): value is string => typeof value === 'string' && /^[!-~]{16,1024}$/.test(value);

export const NOT_A_TOKEN =
  'A token has 16 to 1,024 ASCII characters and no spaces. Make one with `openssl rand -hex 32`.';

export const PORT: Rule = [
  (value) => Number.isInteger(value) && Number(value) >= 0 && Number(value) < 2 ** 16,
  'a whole number from 0 to 65535',
];
export const HOST: Rule = [(value) => typeof value === 'string' && value !== '', 'a name or an address'];
const RATIO: Rule = [(value) => typeof value === 'number' && value >= 0 && value <= 1, 'a number from 0 to 1'];
const SWITCH: Rule = [(value) => FLAG[0](value) || OBJECT[0](value), 'true, false or { traceRatio }'];

export function checkTelemetryOptions(options: TelemetryOptions, what: string): void {
  const { logger, dashboard, metrics, openTelemetry } = options;
  requireOptions({ logger, openTelemetry }, what, { logger: LOGGER, openTelemetry: SWITCH });
  if (typeof openTelemetry === 'object') requireOptions(openTelemetry, 'openTelemetry', { traceRatio: RATIO });
  if (dashboard !== undefined) checkEndpoint(dashboard, 'dashboard');
  if (metrics !== undefined) checkEndpoint(metrics, 'metrics');
}

/** Checks a server's options. No error shows a value that could be a token. */
function checkEndpoint(options: EndpointOptions, what: string): void {
  if (!OBJECT[0](options)) throw invalidArgument(`${what} is not an object. Pass {}, or { port, host, token }.`);
  if (options.token !== undefined && !isToken(options.token)) throw invalidArgument(`${what}: ${NOT_A_TOKEN}`);
  requireOptions(options, what, { port: PORT, host: HOST, token: [isToken, 'a token'] });
}
