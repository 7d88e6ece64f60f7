import { trace, TraceFlags } from '@opentelemetry/api';
import { captureTrace } from '../../telemetry/trace-context.js';

/** The sampled trace that the calling code is in. Its baggage is not the service's business. */
export function activeTraceparent(): string | undefined {
  const flags = trace.getActiveSpan()?.spanContext().traceFlags ?? 0;
  return flags & TraceFlags.SAMPLED ? captureTrace()?.traceparent : undefined;
}
