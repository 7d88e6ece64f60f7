import { readFileSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import { testTurn } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { EwmaSensor, ewmaSensors } from '../../examples/sensors/ewma.js';
import { GeneratedSource } from '../../examples/sensors/generate.js';
import { normalCdf } from '../../examples/sensors/normal.js';
import { DEVICES, ON_REAL_GPU } from '../support/devices.js';
import { needsSharedData } from '../support/left-out.js';
import { scoreFiles, start, worstDifference } from './command.js';

const isInterpreted = (device) => device === 'cuda' && !ON_REAL_GPU;
const sum = (xs) => xs.reduce((total, x) => total + x, 0);

/** Φ by Simpson's rule. */
function integratedCdf(z) {
  const steps = 2000;
  const h = Math.min(z, 10) / steps;
  let total = 0;
  for (let i = 0; i <= steps; i++) total += (i % steps === 0 ? 1 : i % 2 ? 4 : 2) * Math.exp(-((i * h) ** 2) / 2);
  return 0.5 + (total * h) / 3 / Math.sqrt(2 * Math.PI);
}

function plainGaussian(values) {
  let mean, deviation;
  return values.map((value, i) => {
    const score = i === 0 ? 0 : integratedCdf(Math.abs(value - mean) / deviation);
    if (i < 6400 || (i + 1) % 100 === 0) {
      const window = Float64Array.from(values.slice(Math.max(0, i - 6399), i + 1));
      let total = 0;
      for (let j = 0; j < window.length; j++) total += window[j];
      mean = total / window.length;
      total = 0;
      for (let j = 0; j < window.length; j++) total += (window[j] - mean) ** 2;
      deviation = Math.sqrt(total / window.length) || 1e-6;
    }
    return score;
  });
}

/** With every earlier reading's weight written out. */
function plainEwma(values) {
  return values.map((value, n) => {
    if (n < 20) return 0;
    const past = values.slice(0, n);
    const weights = past.map((_, i) => 0.05 * 0.95 ** (n - 1 - Math.max(i, 19)));
    const mean = sum(past.map((x, i) => weights[i] * x));
    return Math.abs(value - mean) / Math.sqrt(sum(past.map((x, i) => weights[i] * (x - mean) ** 2)));
  });
}

/** It drifts, so that a window which slid wrongly would show. */
const series = (length, phase) => Array.from({ length }, (_, i) => 100 + i / 500 + 3 * Math.sin(i * i + phase));

test.each([
  [0, 0.5],
  [0.5, 0.6914624612740131],
  [1, 0.8413447460685429],
  [2, 0.9772498680518208],
  [3, 0.9986501019683699],
  [5, 0.9999997133484281],
  [7, 0.9999999999987201],
  [8.2, 0.9999999999999999],
  [Infinity, 1],
])('Φ(%f) is %f', (z, expected) => {
  expect(Math.abs(normalCdf(z) - expected)).toBeLessThan(1e-14);
});

test('a sensor that has never moved scores 0, and then the most', () => {
  const turn = testTurn(EwmaSensor);
  const scores = [...Array(30).fill(0.1), 0.2].map((value) => ewmaSensors.handlers.observe(turn, { value }));
  expect(scores).toEqual([...Array(30).fill(0), 1e6]);
});

describe.each(DEVICES)('on %s', (device) => {
  test.each([
    ['ewma', plainEwma, 200, 60],
    ['gaussian', plainGaussian, isInterpreted(device) ? 6650 : 13_050, 150],
  ])('%s agrees with a plain implementation', async (detector, plain, long, short) => {
    const all = { a: series(long, 0), b: series(short, 1) };
    const lines = all.a.map((value, i) => `a,${value}\n${i < short ? `b,${all.b[i]}\n` : ''}`);
    const args = ['--detector', detector, '--device', device];
    const { rows } = await scoreFiles({ 'in.csv': `key,value\n${lines.join('')}` }, args);
    for (const [key, values] of Object.entries(all)) {
      const scores = rows.filter((row) => row.key === key).map((row) => Number(row.score));
      expect(worstDifference(scores, plain(values))).toBeLessThan(1e-9);
    }
  });

  test.each([
    ['ewma', isInterpreted(device) ? 100 : 30_000],
    ['gaussian', isInterpreted(device) ? 10 : 200],
  ])('%s ranks the planted spikes first', async (detector, sensors) => {
    const { out } = await start(['--device', device, '--detector', detector, '--sensors', `${sensors}`, '--top', '6']);
    const listed = [...out.matchAll(/(\d+) +(\d+) +(planted|noise)$/gm)].map((match) => match.slice(1).join());
    const planted = new GeneratedSource(sensors, 50).planted.map(({ sensor, step }) => `${sensor},${step},planted`);
    expect(listed.slice(0, 5).sort()).toEqual(planted.sort());
    expect(listed[5]).toMatch(/noise$/);
    expect(out).toMatch(new RegExp(`^Device +${device}`));
  });

  const NAB = new URL('../../../shared/data/nab/', import.meta.url);
  test.each([
    'TravelTime_387',
    'TravelTime_451',
    'nyc_taxi',
    'occupancy_6005',
    'occupancy_t4013',
    'speed_6005',
    'speed_7578',
    'speed_t4013',
  ])('gaussian gives the published scores of ../shared/data/nab/%s.csv', needsSharedData('nab'), async (name) => {
    const lines = readFileSync(new URL(`${name}.csv`, NAB), 'utf8').split('\n');
    const text = lines.slice(0, isInterpreted(device) ? 300 : undefined).join('\n');
    const published = parse(text, { columns: true }).map((row) => Number(row.anomaly_score));
    const { rows } = await scoreFiles({ 'in.csv': text }, ['--detector', 'gaussian', '--device', device]);
    const scores = rows.map((row) => Number(row.score));
    expect(worstDifference(scores, published)).toBeLessThan(1e-9);
  });
});
