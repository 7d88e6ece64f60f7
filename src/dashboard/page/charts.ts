import type uPlot from 'uplot';
import type { Chart, Snapshot } from '../model.js';
import type { formatFigure } from '../format.js';
import type { Page, PageElement } from './dom.js';

/** Gives the function that draws a snapshot's charts. */
export function chartDrawer({ browser, at, make }: Page, format: typeof formatFigure): (snapshot: Snapshot) => void {
  const COLOURS = ['#3b82f6', '#059669', '#d97706', '#ef4444'];
  const [GRID, HEIGHT] = ['#8590a230', 170];
  const inkOf = ({ root }: uPlot): string => browser.getComputedStyle(root).color;
  const cards: { canvas: PageElement; legend: PageElement; labels?: string; plot?: uPlot }[] = [];
  const sizeOf = (canvas: PageElement) => ({ width: canvas.clientWidth, height: HEIGHT });
  browser.addEventListener('resize', () => cards.forEach(({ plot, canvas }) => plot?.setSize(sizeOf(canvas))));

  function verticalScale(unit: Chart['unit']): uPlot.Scale {
    // Latency has a logarithmic scale, since calls of different kinds are powers of ten apart.
    const power = (round: (x: number) => number, value: number): number => 10 ** round(Math.log10(value));
    if (unit === 'seconds')
      return { distr: 3, range: (_, min, max) => [power(Math.floor, min || 1e-5), power(Math.ceil, 1.01 * max || 1)] };
    return { range: (_, __, max) => [0, 1.1 * max || 1] };
  }

  function optionsOf({ unit, lines }: Chart): Omit<uPlot.Options, 'width' | 'height'> {
    const axis = { stroke: inkOf, font: '11px system-ui, sans-serif', ticks: { show: false } };
    const isShown = (value: number): boolean => unit !== 'seconds' || Math.abs(Math.log10(value) % 1) < 1e-9;
    const shown = (_: unknown, values: number[]) => values.map((value) => (isShown(value) ? value : null));
    const clock = (time: number): string => new Date(1000 * time).toTimeString().slice(0, 8);
    return {
      legend: { show: false },
      cursor: { show: false },
      padding: [10, 24, 0, 0],
      // At least a minute wide, so that a new silo's first points are not stretched over the chart.
      scales: { x: { range: (_, min, max) => [Math.min(min, max - 60), max] }, y: verticalScale(unit) },
      axes: [
        { ...axis, size: 26, space: 80, grid: { show: false }, values: (_, times) => times.map(clock) },
        {
          ...axis,
          size: 62,
          space: 32,
          incrs: unit === 'bytes' ? Array.from({ length: 50 }, (_, power) => 2 ** power) : undefined,
          filter: shown,
          grid: { stroke: GRID, width: 1, filter: shown },
          values: (_, values) => values.map((value) => (value === null ? '' : format(value, unit))),
        },
      ],
      series: [
        {},
        ...lines.map(({ colour, isDashed }) => ({
          stroke: COLOURS[colour],
          width: isDashed ? 1 : 2,
          dash: isDashed ? [4, 3] : [],
          // A value between two gaps has no line through it, so it gets a dot.
          points: { show: false, size: 4, fill: COLOURS[colour], filter: lonePoints },
        })),
      ],
    };
  }

  function lonePoints({ data }: uPlot, line: number): number[] | null {
    const has = (at: number): boolean => typeof data[line][at] === 'number';
    const lone = Array.from(data[0], (_, at) => at).filter((at) => has(at) && !has(at - 1) && !has(at + 1));
    return lone.length > 0 ? lone : null;
  }

  function legendOf({ unit, lines }: Chart): PageElement[] {
    return lines.map(({ label, colour, isDashed, values }) => {
      const latest = values.at(-1) ?? null;
      const swatch = make('i', '', `colour-${colour}${isDashed ? ' dashed' : ''}`);
      return make('li', [swatch, make('span', label), make('b', latest === null ? '–' : format(latest, unit))]);
    });
  }

  function addCard({ title }: Chart): (typeof cards)[number] {
    const [canvas, legend] = [make('div', '', 'canvas'), make('ul', '', 'legend')];
    at('charts').append(make('section', [make('h2', title), canvas, legend]));
    return { canvas, legend };
  }

  return ({ times, charts }) => {
    // A card's width is known only once all are in place.
    if (cards.length === 0) cards.push(...charts.map(addCard));
    charts.forEach((chart, position) => {
      const card = cards[position];
      const data = [times, ...chart.lines.map(({ values }) => values)] as uPlot.AlignedData;
      const labels = chart.lines.map(({ label }) => label).join();
      card.legend.replaceChildren(...legendOf(chart));
      if (card.labels === labels) return card.plot!.setData(data);
      card.plot?.destroy();
      card.plot = new browser.uPlot({ ...sizeOf(card.canvas), ...optionsOf(chart) }, data, card.canvas);
      card.labels = labels;
    });
  };
}
