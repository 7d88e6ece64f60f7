// Prometheus's text format, version 0.0.4.

import type { Histogram } from './histogram.js';
import type { Labels, Metric } from './metrics.js';
import type { MetricSource } from './source.js';

export const PROMETHEUS_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

const UNIT_SUFFIXES = { s: '_seconds', By: '_bytes', '': '' };

/** A metric's name as OpenTelemetry's Prometheus exporter would give it, so that one query works with either. */
const nameOf = ({ name, unit, kind }: Metric): string =>
  name.replaceAll('.', '_') + UNIT_SUFFIXES[unit] + (kind === 'counter' ? '_total' : '');

const numberOf = (value: number): string => (value === Infinity ? '+Inf' : String(value));

function line(name: string, value: number, labels: Labels = {}): string {
  const pairs = Object.entries(labels).map(
    ([label, text]) => `${label}="${text.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n')}"`,
  );
  return `${name}${pairs.length > 0 ? `{${pairs.join(',')}}` : ''} ${numberOf(value)}`;
}

function histogramLines(name: string, { bounds, counts, sum, labels }: Histogram): string[] {
  let total = 0;
  const buckets = [...bounds, Infinity].map((bound, bucket) =>
    line(`${name}_bucket`, (total += counts[bucket]), { ...labels, le: numberOf(bound) }),
  );
  return [...buckets, line(`${name}_sum`, sum, labels), line(`${name}_count`, total, labels)];
}

export async function prometheusText(source: MetricSource): Promise<string> {
  const readings = await source.read();
  const lines = source.metrics.flatMap((metric) => {
    const name = nameOf(metric);
    return [
      `# HELP ${name} ${metric.description}`,
      `# TYPE ${name} ${metric.kind}`,
      ...readings.filter(([of]) => of === metric).map(([, value, labels]) => line(name, value, labels)),
      ...source.histograms.filter((each) => each.metric === metric).flatMap((each) => histogramLines(name, each)),
    ];
  });
  return `${lines.join('\n')}\n`;
}
