// Draws a sweep as SVG, on logarithmic axes.
import { digits, whole } from '../table.js';
import type { Curve, Runner } from './curve.js';
import { crossoversOf, RUNNER_NAMES, type Sweep } from './sweep.js';

const WIDTH = 820;
const PLOT = { left: 76, right: 780, top: 72, bottom: 392 };
const LINE_HEIGHT = 20;
const [INK, FAINT_INK, GRID] = ['#1f2328', '#59636e', '#e3e6ea'];
/** The curves' colours, which colour-blind readers can tell apart. */
const COLOURS: Record<Runner, string> = { loop: '#59636e', cpu: '#0072b2', cuda: '#009e73', opencl: '#d55e00' };

type Scale = (value: number) => number;
type Attributes = Record<string, string | number>;

function element(name: string, attributes: Attributes, content = ''): string {
  const pairs = Object.entries(attributes).map(([key, value]) => ` ${key}="${value}"`);
  return `<${name}${pairs.join('')}>${content}</${name}>`;
}

const escaped = (words: string): string => words.replaceAll('&', '&amp;').replaceAll('<', '&lt;');

const text = (x: number, y: number, words: string, attributes: Attributes = {}): string =>
  element('text', { x, y, fill: INK, ...attributes }, escaped(words));

const strokeOf = (runner: Runner): Attributes => ({
  stroke: COLOURS[runner],
  'stroke-width': 2,
  'stroke-dasharray': runner === 'loop' ? '6 4' : 'none',
});

const logScale =
  (least: number, most: number, from: number, to: number): Scale =>
  (value) =>
    Number((from + ((to - from) * Math.log(value / least)) / (Math.log(most / least) || 1)).toFixed(1));

/** The powers of ten that enclose the rates. */
function decadesOf(rates: readonly number[]): number[] {
  if (rates.length === 0) return [1, 10];
  const first = Math.floor(Math.log10(Math.min(...rates)));
  const last = Math.floor(Math.log10(Math.max(...rates))) + 1;
  return Array.from({ length: last - first + 1 }, (_, step) => 10 ** (first + step));
}

export function drawChart(sweep: Sweep): string {
  const { machine, sizes, curves } = sweep;
  const decades = decadesOf(curves.flatMap(({ points }) => points.map(({ median }) => median)));
  const x = logScale(Math.min(...sizes.batchSizes), Math.max(...sizes.batchSizes), PLOT.left, PLOT.right);
  const y = logScale(decades[0], decades.at(-1)!, PLOT.bottom, PLOT.top);
  const lineAt = (line: number): number => PLOT.bottom + 72 + LINE_HEIGHT * line;
  const notes = crossoversOf(sweep);
  const height = lineAt(curves.length + notes.length) + 8;
  const title = 'Rate against batch size';
  const method =
    `${whole(sizes.actors)} actors, uniform dense keys, plain arrays. Bulk calls are awaited one at a time, ` +
    `and checked. Median of ${sizes.rounds}, Node ${machine.node}.`;

  const parts = [
    element('title', {}, title),
    element('rect', { width: WIDTH, height, fill: 'white' }),
    text(20, 28, title, { 'font-size': 17, 'font-weight': 'bold' }),
    text(20, 48, method, { fill: FAINT_INK, 'font-size': 11 }),
    ...drawAxes(sizes.batchSizes, decades, x, y),
    ...curves.flatMap((curve) => drawCurve(curve, x, y)),
    ...curves.flatMap((curve, line) => drawLegend(curve, sweep, lineAt(line))),
    ...notes.map((note, line) => text(PLOT.left, lineAt(curves.length + line) + 6, note, { fill: FAINT_INK })),
  ];
  const frame = { xmlns: 'http://www.w3.org/2000/svg', width: WIDTH, height, viewBox: `0 0 ${WIDTH} ${height}` };
  return `${element('svg', { ...frame, 'font-family': 'sans-serif', 'font-size': 12 }, `\n${parts.join('\n')}\n`)}\n`;
}

function drawAxes(batchSizes: readonly number[], decades: readonly number[], x: Scale, y: Scale): string[] {
  const centred = { 'text-anchor': 'middle' };
  return [
    ...batchSizes.flatMap((size) => [
      element('path', { d: `M${x(size)} ${PLOT.top}V${PLOT.bottom}`, stroke: GRID }),
      text(x(size), PLOT.bottom + 18, whole(size), { ...centred, 'font-size': 11 }),
    ]),
    ...decades.flatMap((rate) => [
      element('path', { d: `M${PLOT.left} ${y(rate)}H${PLOT.right}`, stroke: GRID }),
      text(PLOT.left - 8, y(rate) + 4, digits(rate), { 'text-anchor': 'end', 'font-size': 11 }),
    ]),
    text((PLOT.left + PLOT.right) / 2, PLOT.bottom + 40, 'Rows in a call', centred),
    text(-(PLOT.top + PLOT.bottom) / 2, 24, 'Million messages a second', { ...centred, transform: 'rotate(-90)' }),
  ];
}

function drawCurve({ runner, points }: Curve, x: Scale, y: Scale): string[] {
  if (points.length === 0) return [];
  const corners = points.map(({ batchSize, median }) => `${x(batchSize)},${y(median)}`);
  const dots = points.map(({ batchSize, median }) => {
    const tip = element('title', {}, `${RUNNER_NAMES[runner]}, ${whole(batchSize)}: ${digits(median)} M/s`);
    return element('circle', { cx: x(batchSize), cy: y(median), r: 3, fill: COLOURS[runner] }, tip);
  });
  return [element('polyline', { points: corners.join(' '), fill: 'none', ...strokeOf(runner) }), ...dots];
}

function drawLegend({ runner, verdict, hardware }: Curve, { machine }: Sweep, y: number): string[] {
  const label = (words: string, fill: string) => text(PLOT.left + 36, y, `${RUNNER_NAMES[runner]}: ${words}`, { fill });
  if (verdict !== 'passed') return [label(verdict, FAINT_INK)];
  return [
    element('path', { d: `M${PLOT.left} ${y - 4}h26`, ...strokeOf(runner) }),
    label(hardware ?? `${machine.cpu}, ${runner === 'loop' ? 'one thread' : `${machine.cores} cores`}`, INK),
  ];
}
