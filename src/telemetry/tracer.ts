import { context, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace, TraceFlags } from '@opentelemetry/api';
import type { Attributes, Context, Span } from '@opentelemetry/api';
import { GpuActorsError } from '../base/errors.js';
import { continueTrace } from './trace-context.js';

export const SCOPE = 'gpu-actors';

/** The trace of a call that is queued, and so does not run on its caller's stack. */
export interface Traced {
  /** Runs code as a part of the call. */
  within<T>(action: () => T): T;
  end(failure?: { error: unknown }): void;
}

/** A span for work that another process did and timed. */
export interface ForeignSpan {
  readonly name: string;
  readonly traceparent: string;
  /** In epoch milliseconds. */
  readonly startMs: number;
  readonly endMs: number;
  /** The code of its error. */
  readonly code: string | undefined;
}

/** Makes spans. It samples before the SDK does, since even a span that the SDK drops costs more than a call. */
export class Tracer {
  readonly #tracer = trace.getTracer(SCOPE);
  readonly #traceRatio: number;

  constructor(traceRatio = 0.001) {
    this.#traceRatio = traceRatio;
  }

  /** Runs a call in a span that lasts until it settles. */
  around<T>(name: string, attributes: Attributes, call: () => Promise<T>): Promise<T> {
    const parent = context.active();
    const span = this.#begin(name, attributes, parent);
    if (!span) return call();
    return context.with(trace.setSpan(parent, span), call).then(
      (value) => (span.end(), value),
      (error) => (end(span, codeOf(error)), Promise.reject(error)),
    );
  }

  /** Traces a queued call. Even with no span it keeps the caller's context, or the call would run in another's. */
  follow(name: string, attributes: Attributes): Traced {
    const parent = context.active();
    const span = this.#begin(name, attributes, parent);
    const own = span ? trace.setSpan(parent, span) : parent;
    return {
      within: (action) => context.with(own, action),
      end: (failure) => span && end(span, failure && codeOf(failure.error)),
    };
  }

  /** Runs work outside any trace. A timer's, say, would otherwise stay in the trace of the call that set it. */
  detached<T>(action: () => T): T {
    return context.with(ROOT_CONTEXT, action);
  }

  record({ name, traceparent, startMs, endMs, code }: ForeignSpan, attributes: Attributes): void {
    continueTrace({ traceparent }, () =>
      end(this.#tracer.startSpan(name, { kind: SpanKind.SERVER, attributes, startTime: startMs }), code, endMs),
    );
  }

  #begin(name: string, attributes: Attributes, parent: Context): Span | undefined {
    const flags = trace.getSpanContext(parent)?.traceFlags;
    const isWanted = flags === undefined ? Math.random() < this.#traceRatio : flags & TraceFlags.SAMPLED;
    return isWanted ? this.#tracer.startSpan(name, { attributes }, parent) : undefined;
  }
}

/** An error's code or class. A span never gets its message, which may hold a user's data. */
const codeOf = (error: unknown): string =>
  error instanceof GpuActorsError ? error.code : error instanceof Error ? error.name : '_OTHER';

function end(span: Span, code: string | undefined, endMs?: number): void {
  if (code !== undefined) span.setAttribute('error.type', code).setStatus({ code: SpanStatusCode.ERROR });
  span.end(endMs);
}
