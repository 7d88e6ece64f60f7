import type { ForeignSpan } from '../../telemetry/tracer.js';
import type { Fields } from '../protocol/terms.js';

/** In one pulse. Requests past these are still counted, but leave no duration or no span. */
const [MAX_DURATIONS, MAX_SPANS] = [10_000, 100];
const SAMPLED_TRACEPARENT = /^00-[\da-f]{32}-[\da-f]{16}-[\da-f][13579bdf]$/;

/** What a tenant's process has answered since its last pulse. */
export interface Served {
  readonly durationsMs: number[];
  readonly spans: ForeignSpan[];
  failed: number;
}

/** A tenant's process has no exporter and no secrets for one, so it only takes notes for the service. */
export class RequestLog {
  #served: Served | undefined;

  /** For a request with a known operation. `arrivedMs` is from `performance.now()`. */
  note({ op, traceparent }: Fields, arrivedMs: number, code: string | undefined): void {
    const served = (this.#served ??= { durationsMs: [], spans: [], failed: 0 });
    const durationMs = performance.now() - arrivedMs;
    if (code !== undefined) served.failed++;
    if (served.durationsMs.length < MAX_DURATIONS) served.durationsMs.push(durationMs);
    if (typeof traceparent !== 'string' || served.spans.length >= MAX_SPANS || !SAMPLED_TRACEPARENT.test(traceparent))
      return;
    const endMs = Date.now();
    served.spans.push({ name: `service.${String(op)}`, traceparent, startMs: endMs - durationMs, endMs, code });
  }

  take(): Served | undefined {
    const served = this.#served;
    this.#served = undefined;
    return served;
  }
}
