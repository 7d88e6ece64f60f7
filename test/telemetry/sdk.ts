import { metrics, trace } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { beforeEach } from 'vitest';

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** Registers OpenTelemetry's real SDK, with exporters that keep what they get. */
export function useSdk() {
  const [exporter, reader] = [new InMemorySpanExporter(), new Reader()];
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }));
  beforeEach(() => exporter.reset());
  const spans = () => exporter.getFinishedSpans();

  function pathOf(span) {
    const parent = spans().find((each) => each.spanContext().spanId === span.parentSpanContext?.spanId);
    return parent ? `${pathOf(parent)} > ${span.name}` : span.name;
  }

  return {
    spans,
    /** Each span, after the names of its ancestors. */
    paths: () => spans().map(pathOf).sort(),
    inSpan: (name, work) => trace.getTracer('test').startActiveSpan(name, (span) => work().finally(() => span.end())),
    /** The points of each metric, by its name with no prefix. */
    async collect() {
      const { resourceMetrics, errors } = await reader.collect();
      if (errors.length > 0) throw errors[0];
      const all = resourceMetrics.scopeMetrics.flatMap(({ metrics }) => metrics);
      return Object.fromEntries(all.map(({ descriptor, dataPoints }) => [descriptor.name.slice(11), dataPoints]));
    },
  };
}
