// Carries a trace to another process.

import { context, propagation, ROOT_CONTEXT, trace, TraceFlags } from '@opentelemetry/api';

/** The headers that the registered propagator writes, such as W3C's `traceparent`. */
export type TraceContext = Readonly<Record<string, string>>;

/** Gives the trace that the calling code is in, if there is one. */
export function captureTrace(): TraceContext | undefined {
  const active = context.active();
  if (!trace.getSpan(active)) return undefined;
  const headers = {};
  propagation.inject(active, headers);
  return headers;
}

/** The W3C `traceparent` of the trace that the calling code is in, if that is sampled. It carries no baggage. */
export function activeTraceparent(): string | undefined {
  const flags = trace.getActiveSpan()?.spanContext().traceFlags ?? 0;
  return flags & TraceFlags.SAMPLED ? captureTrace()?.traceparent : undefined;
}

/** Runs `action` in a trace from `captureTrace`, or outside any trace if there was none. */
export const continueTrace = <T>(captured: TraceContext | undefined, action: () => T): T =>
  context.with(captured ? propagation.extract(ROOT_CONTEXT, captured) : ROOT_CONTEXT, action);
