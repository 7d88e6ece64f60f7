import type { DeviceInfo } from 'gpu-actors';
import { WARM_UP } from './ewma.js';
import type { Job, Result } from './score.js';
import { counted, grouped, printable, shortened } from './text.js';
import type { Anomaly } from './top.js';

export function report(device: DeviceInfo, job: Job, result: Result, totalMs: number): string[] {
  const rate = (ms: number): string => `${grouped((1000 * result.rows) / ms)} readings/s`;
  const seconds = (ms: number): string => `${(ms / 1000).toFixed(3)} s`;
  const lines = [
    `Device    ${device.backend}: ${device.name}`,
    `Why       ${device.reason}`,
    `Detector  ${job.detector.title}`,
    `Input     ${job.source.summary()}`,
    `Scoring   ${rate(result.scoringMs)} (${counted(result.rows, 'reading')} in ${seconds(result.scoringMs)} of bulk calls)`,
    `Overall   ${rate(totalMs)} (${seconds(totalMs)}, with start-up, compiling, input, ranking and output)`,
  ];
  if (result.anomalies.length > 0) lines.push('', 'Top anomalies', ...table(result.anomalies));
  else if (job.top > 0) lines.push('', `No anomalies: no sensor left its mean after its first ${WARM_UP} readings.`);
  return lines;
}

/** A column that would say nothing is left out. */
function table(anomalies: readonly Anomaly[]): string[] {
  const column = (title: string, align: 'padStart' | 'padEnd', cell: (anomaly: Anomaly) => string): string[] => {
    const cells = [title, ...anomalies.map((anomaly) => printable(cell(anomaly)))];
    const width = Math.max(...cells.map((text) => text.length));
    return cells.map((text) => text[align](width));
  };
  const hasTimes = anomalies.some(({ time }) => time !== '');
  const hasScores = anomalies.some(({ score, sigmas }) => score !== sigmas);
  const columns = [
    column('sigmas', 'padStart', ({ sigmas }) => sigmas.toFixed(2)),
    hasScores && column('score', 'padStart', ({ score }) => score.toFixed(9)),
    column('value', 'padStart', ({ value }) => String(Number(value.toPrecision(10)))),
    column('key', 'padEnd', ({ key }) => shortened(key)),
    hasTimes && column('time', 'padEnd', ({ time }) => shortened(time)),
    column('from', 'padEnd', ({ origin }) => origin),
  ].filter((cells) => cells !== false);
  return columns[0].map((_, row) => `  ${columns.map((cells) => cells[row]).join('  ')}`.trimEnd());
}
