import { sleep, systemClock } from '../base/clock.js';
import { quantileOf } from '../telemetry/histogram.js';
import type { DashboardContent, Chart, Line, Snapshot } from './model.js';

const SAMPLE_MS = 1000;
const KEPT_SAMPLES = 300;

/** One sample: the value of each line, by its chart's unit and its label. */
type Point = { readonly time: number } & Record<Chart['unit'], Record<string, number | undefined>>;

/**
 * Samples until `ending` fires, and keeps the last five minutes, so that a page has charts as soon as it opens. It gives
 * the function that reads those charts.
 */
export function recordHistory(
  content: DashboardContent,
  ending: AbortSignal,
): () => Pick<Snapshot, 'times' | 'charts'> {
  const points: Point[] = [];
  const buckets = new Map<string, Float64Array>();
  let last: { atMs: number; totals: Record<string, number> } | undefined;

  async function sample(): Promise<void> {
    const { totals, bytes } = await content.sample();
    const atMs = systemClock.monotonicMs();
    const point: Point = { time: systemClock.now() / 1000, perSecond: {}, seconds: {}, bytes };
    for (const [label, total] of Object.entries(totals))
      point.perSecond[label] = last && (1000 * Math.max(0, total - last.totals[label])) / (atMs - last.atMs);
    for (const [name, { bounds, counts }] of Object.entries(content.durations)) {
      const before = buckets.get(name);
      const recent = counts.map((count, bucket) => count - (before?.[bucket] ?? 0));
      point.seconds[`${name} p50`] = quantileOf(bounds, recent, 0.5);
      point.seconds[`${name} p99`] = quantileOf(bounds, recent, 0.99);
      buckets.set(name, counts.slice());
    }
    last = { atMs, totals };
    if (points.push(point) > KEPT_SAMPLES) points.shift();
  }

  function chart(title: string, unit: Chart['unit']): Chart {
    const lines = Object.keys(points.at(-1)?.[unit] ?? {}).map((label, position): Line => {
      const values = points.map((point) => point[unit][label] ?? null);
      if (unit !== 'seconds') return { label, colour: position, values };
      // A duration's two quantiles share a colour.
      return { label, colour: Math.floor(position / 2), isDashed: position % 2 === 1, values };
    });
    return { title, unit, lines: lines.filter(({ values }, position) => position === 0 || values.some(Boolean)) };
  }

  void (async () => {
    for (; !ending.aborted; await sleep(systemClock, SAMPLE_MS, { keepsAlive: false })) await sample();
  })();
  return () => ({
    times: points.map(({ time }) => time),
    charts: [chart('Rate', 'perSecond'), chart('Latency', 'seconds'), chart('Memory', 'bytes')],
  });
}
