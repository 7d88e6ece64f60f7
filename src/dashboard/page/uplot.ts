// The chart library's files. The build replaces this module by its values, so that a bundle holds them too.

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const read = (name: string): string =>
  readFileSync(createRequire(import.meta.url).resolve(`uplot/dist/${name}`), 'utf8');

export const UPLOT_SCRIPT = read('uPlot.iife.min.js');
export const UPLOT_STYLE = read('uPlot.min.css');
