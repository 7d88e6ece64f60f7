import type { Chart, Figure } from './model.js';

/** Formats a value with its unit, to three digits. The page runs this too, so it uses nothing outside itself. */
export function formatFigure(value: number, unit: Chart['unit']): string {
  const [least, step, names] = {
    perSecond: [1, 1000, ['/s', 'k/s', 'M/s', 'G/s']] as const,
    seconds: [1e-6, 1000, [' µs', ' ms', ' s']] as const,
    bytes: [1, 1024, [' B', ' KiB', ' MiB', ' GiB', ' TiB']] as const,
  }[unit];
  let [scaled, position] = [value / least, 0];
  for (; scaled >= 999.5 && position < names.length - 1; position++) scaled /= step;
  return Number(scaled.toPrecision(3)) + names[position];
}

export const formatBytes = (bytes: number | undefined): string =>
  bytes === undefined ? '–' : bytes === Infinity ? 'no limit' : formatFigure(bytes, 'bytes');

export const formatCount = (count: number | undefined): string => count?.toLocaleString('en-US') ?? '–';

export const countFigure = (label: string, count: number): Figure => ({ label, value: formatCount(count) });

/** A count that should be 0, and is highlighted if it is not. */
export const faultFigure = (label: string, count: number): Figure => ({
  ...countFigure(label, count),
  isBad: count > 0,
});

export const sumOf = <T>(items: readonly T[], amount: (item: T) => number): number =>
  items.reduce((sum, item) => sum + amount(item), 0);
