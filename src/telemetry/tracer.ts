import {
  context,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  TraceFlags,
  type Attributes,
  type Context,
  type Span,
} from '@opentelemetry/api';
import { GpuActorsError } from '../base/errors.js';
import { continueTrace } from './trace-context.js';

export const SCOPE = 'gpu-actors';

/** One call that runs apart from its caller's stack. */
export interface Traced {
  /** Runs code as a part of the call. */
  within<T>(action: () => T): T;
  end(failure?: { error: unknown }): void;
}

/** Work that another process did and timed. */
export interface ForeignSpan {
  readonly name: string;
  readonly traceparent: string;
  /** In epoch milliseconds. */
  readonly startMs: number;
  readonly endMs: number;
  /** The code of its error. */
  readonly code: string | undefined;
}

/** Makes spans, and decides whether to before the SDK does, since even a span that it drops costs more than a call. */
export class Tracer {
  readonly #tracer = trace.getTracer(SCOPE);
  readonly #traceRatio: number;

  constructor(traceRatio = 0.001) {
    this.#traceRatio = traceRatio;
  }

  /** A span that lasts until the call settles. */
  around<T>(name: string, attributes: Attributes, call: () => Promise<T>): Promise<T> {
    const parent = context.active();
    const span = this.#begin(name, attributes, parent);
    if (!span) return call();
    return context.with(trace.setSpan(parent, span), call).then(
      (value) => (span.end(), value),
      (error) => (end(span, codeOf(error)), Promise.reject(error)),
    );
  }

  /** With no span too, it keeps the caller's context, in place of that of whichever call woke the dispatcher. */
  follow(name: string, attributes: Attributes): Traced {
    const parent = context.active();
    const span = this.#begin(name, attributes, parent);
    const own = span ? trace.setSpan(parent, span) : parent;
    return {
      within: (action) => context.with(own, action),
      end: (failure) => span && end(span, failure && codeOf(failure.error)),
    };
  }

  /** For work that no call waits for, such as a timer's, which would otherwise stay in the trace that set it. */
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

/** A message may hold a user's data, so a span gets only the code or the class. */
const codeOf = (error: unknown): string =>
  error instanceof GpuActorsError ? error.code : error instanceof Error ? error.name : '_OTHER';

function end(span: Span, code: string | undefined, endMs?: number): void {
  if (code !== undefined) span.setAttribute('error.type', code).setStatus({ code: SpanStatusCode.ERROR });
  span.end(endMs);
}
