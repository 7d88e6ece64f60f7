import { Option, type Command } from 'commander';
import type { EndpointOptions, TelemetryOptions } from '../telemetry/options.js';
import { wholeNumber } from './flags.js';
import { log } from './log.js';

const ENDPOINTS = {
  dashboard: { what: 'the dashboard', port: 7080, variable: 'GPU_ACTORS_DASHBOARD_TOKEN' },
  metrics: { what: '/metrics for Prometheus', port: 9464, variable: 'GPU_ACTORS_METRICS_TOKEN' },
};
type Endpoint = keyof typeof ENDPOINTS;

export type TelemetryFlags = Partial<
  Record<Endpoint, boolean> & Record<`${Endpoint}Port`, number> & Record<`${Endpoint}Host`, string>
>;

export function addTelemetryFlags(command: Command): void {
  command.optionsGroup('Telemetry:');
  for (const [name, { what, port, variable }] of Object.entries(ENDPOINTS)) {
    const implying = (flags: string, text: string): Option => new Option(flags, text).implies({ [name]: true });
    command
      .option(`--${name}`, `serve ${what}`)
      .addOption(implying(`--${name}-port <number>`, `on this port (default: ${port})`).argParser(wholeNumber))
      .addOption(implying(`--${name}-host <host>`, `beyond loopback, it needs ${variable} (default: 127.0.0.1)`));
  }
}

export function telemetryOptionsOf(flags: TelemetryFlags): TelemetryOptions {
  const endpoint = (name: Endpoint): EndpointOptions | undefined => {
    const token = process.env[ENDPOINTS[name].variable] || undefined;
    return flags[name] ? { port: flags[`${name}Port`], host: flags[`${name}Host`], token } : undefined;
  };
  return { logger: log, dashboard: endpoint('dashboard'), metrics: endpoint('metrics') };
}
