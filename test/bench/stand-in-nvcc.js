#!/usr/bin/env node
// Stands in for nvcc where there is no GPU. Its output speaks as hand-written.cu does, and works in JavaScript.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const args = process.argv.slice(2);
if (args.includes('--version')) console.log('a stand-in');
else if (args.includes('-o')) symlinkSync(fileURLToPath(import.meta.url), args[args.indexOf('-o') + 1]);
else await serve(Number(args[1]), args[2], args[3]);

async function serve(rows, inputFile, repliesFile) {
  const { buffer } = new Uint8Array(readFileSync(inputFile));
  const keys = new Uint32Array(buffer, 0, rows);
  const values = new Float32Array(buffer, 4 * rows, rows);
  const sensors = new Map();
  function observe(value, row) {
    const [mean, variance] = sensors.get(keys[row]) ?? [0, 0];
    const delta = value - mean;
    sensors.set(keys[row], Float32Array.of(mean + 0.05 * delta, 0.95 * (variance + 0.05 * delta * delta)));
    return Math.abs(delta) / Math.sqrt(variance + 1e-6);
  }
  console.log('ready');
  createInterface(process.stdin).on('line', () => {
    const startMs = performance.now();
    writeFileSync(repliesFile, values.map(observe));
    console.log((performance.now() - startMs) / 1e3);
  });
}
