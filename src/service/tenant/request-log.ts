import { systemClock } from '../../base/clock.js';
import type { ForeignSpan } from '../../telemetry/tracer.js';
import type { Fields } from '../protocol/definitions.js';

/** The most in one report. Requests past these are still counted, but leave no duration or no span. */
const [MAX_DURATIONS, MAX_SPANS] = [10_000, 100];
const SAMPLED_TRACEPARENT = /^00-[\da-f]{32}-[\da-f]{16}-[\da-f][13579bdf]$/;

/** The requests that a tenant's process has answered since its last heartbeat. */
export interface RequestReport {
  readonly durationsMs: number[];
  readonly spans: ForeignSpan[];
  failed: number;
}

/** Records requests for the service to export, since a tenant's process must not have an exporter's secrets. */
export class RequestLog {
  #report: RequestReport | undefined;

  /** Records a finished request with a known `op`. `arrivedMs` is monotonic time, and `code` that of its error. */
  record({ op, traceparent }: Fields, arrivedMs: number, code: string | undefined): void {
    const report = (this.#report ??= { durationsMs: [], spans: [], failed: 0 });
    const durationMs = systemClock.monotonicMs() - arrivedMs;
    if (code !== undefined) report.failed++;
    if (report.durationsMs.length < MAX_DURATIONS) report.durationsMs.push(durationMs);
    if (typeof traceparent !== 'string' || report.spans.length >= MAX_SPANS || !SAMPLED_TRACEPARENT.test(traceparent))
      return;
    const endMs = systemClock.now();
    report.spans.push({ name: `service.${String(op)}`, traceparent, startMs: endMs - durationMs, endMs, code });
  }

  take(): RequestReport | undefined {
    const report = this.#report;
    this.#report = undefined;
    return report;
  }
}
