import { sleep, systemClock } from '../base/clock.js';
import { quantileOf } from '../telemetry/histogram.js';
import type { DashboardContent, Chart, Line, Snapshot } from './model.js';

const SAMPLE_MS = 1000;
const KEPT_SAMPLES = 300;
const QUANTILES = { p50: 0.5, p99: 0.99 };

interface Point {
  readonly time: number;
  readonly rates: Record<string, number | undefined>;
  readonly durations: Record<string, number | undefined>;
  readonly bytes: Record<string, number | undefined>;
}

/** Keeps the last five minutes of the charts, so that a page has charts as soon as it opens. */
export class History {
  readonly #content: DashboardContent;
  readonly #points: Point[] = [];
  readonly #buckets = new Map<string, Float64Array>();
  #last: { atMs: number; totals: Record<string, number> } | undefined;

  constructor(content: DashboardContent, ending: AbortSignal) {
    this.#content = content;
    void (async () => {
      for (; !ending.aborted; await sleep(systemClock, SAMPLE_MS, { keepsAlive: false })) await this.#sample();
    })();
  }

  charts(): Pick<Snapshot, 'times' | 'charts'> {
    const line = (part: Exclude<keyof Point, 'time'>, label: string, colour: number): Line => ({
      label,
      colour,
      values: this.#points.map((point) => point[part][label] ?? null),
    });
    const linesOf = (part: 'rates' | 'bytes'): Line[] =>
      Object.keys(this.#points.at(-1)?.[part] ?? {}).map((label, colour) => line(part, label, colour));
    const durations = Object.keys(this.#content.durations).flatMap((name, colour) => [
      line('durations', `${name} p50`, colour),
      { ...line('durations', `${name} p99`, colour), isDashed: true },
    ]);
    const chart = (title: string, unit: Chart['unit'], lines: Line[]): Chart => ({
      title,
      unit,
      lines: lines.filter(({ values }, position) => position === 0 || values.some(Boolean)),
    });
    return {
      times: this.#points.map(({ time }) => time),
      charts: [
        chart('Rate', 'perSecond', linesOf('rates')),
        chart('Latency', 'seconds', durations),
        chart('Memory', 'bytes', linesOf('bytes')),
      ],
    };
  }

  async #sample(): Promise<void> {
    const { totals, bytes } = await this.#content.sample();
    const [last, atMs] = [this.#last, systemClock.monotonicMs()];
    const point: Point = { time: systemClock.now() / 1000, rates: {}, durations: {}, bytes };
    for (const [label, total] of Object.entries(totals))
      point.rates[label] = last && (1000 * Math.max(0, total - last.totals[label])) / (atMs - last.atMs);
    for (const [name, { bounds, counts }] of Object.entries(this.#content.durations)) {
      const before = this.#buckets.get(name);
      const recent = counts.map((count, bucket) => count - (before?.[bucket] ?? 0));
      for (const [label, share] of Object.entries(QUANTILES))
        point.durations[`${name} ${label}`] = quantileOf(bounds, recent, share);
      this.#buckets.set(name, counts.slice());
    }
    this.#last = { atMs, totals };
    if (this.#points.push(point) > KEPT_SAMPLES) this.#points.shift();
  }
}
