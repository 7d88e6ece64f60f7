#!/usr/bin/env node
// Stands in for nvcc where there is no GPU. Its output speaks as the programs in bench/programs do, and works in JavaScript.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

/** What compute.cu does with its input. */
const WORKLOADS = {
  'black-scholes'(n, buffer) {
    const input = new Float64Array(buffer);
    const normal = (x) => {
      const k = 1 / (1 + 0.2316419 * Math.abs(x));
      const terms = [0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429];
      const tail = (Math.exp((-x * x) / 2) / Math.sqrt(2 * Math.PI)) * terms.reduceRight((sum, c) => (sum + c) * k, 0);
      return x > 0 ? 1 - tail : tail;
    };
    return input.subarray(0, n).map((spot, i) => {
      const [worth, spread] = [input[n + i] * Math.exp(-0.02 * input[2 * n + i]), 0.3 * Math.sqrt(input[2 * n + i])];
      const d = Math.log(spot / worth) / spread + spread / 2;
      return spot * normal(d) - worth * normal(d - spread);
    });
  },
  'n-body'(n, buffer) {
    const input = new Float32Array(buffer);
    return input.subarray(0, 3 * n).map((_, at) =>
      input.subarray(3 * n).reduce((sum, mass, j) => {
        const gap = [0, n, 2 * n].map((axis) => input[axis + j] - input[axis + (at % n)]);
        return sum + (mass * gap[Math.floor(at / n)]) / (Math.hypot(...gap) ** 2 + 2 ** -7) ** 1.5;
      }, 0),
    );
  },
  multiply(n, buffer) {
    const [a, b] = [0, 1].map((which) => new Float32Array(buffer, 4 * which * n * n, n * n));
    const rowOf = (at) => a.subarray(at - (at % n)).subarray(0, n);
    return a.map((_, at) => rowOf(at).reduce((sum, x, k) => sum + x * b[k * n + (at % n)], 0));
  },
};

const args = process.argv.slice(2);
if (args.includes('--version')) console.log('a stand-in');
else if (args.includes('-o')) symlinkSync(fileURLToPath(import.meta.url), args[args.indexOf('-o') + 1]);
else {
  const [workload, size, inputFile, outputFile] = args;
  const { buffer } = new Uint8Array(readFileSync(inputFile));
  const compute = WORKLOADS[workload]?.bind(null, Number(size), buffer) ?? startSensors(Number(size), buffer);
  console.log('ready');
  createInterface(process.stdin).on('line', () => {
    const startMs = performance.now();
    writeFileSync(outputFile, compute());
    console.log((performance.now() - startMs) / 1e3);
  });
}

function startSensors(rows, buffer) {
  const keys = new Uint32Array(buffer, 0, rows);
  const values = new Float32Array(buffer, 4 * rows, rows);
  const sensors = new Map();
  function observe(value, row) {
    const [mean, variance] = sensors.get(keys[row]) ?? [0, 0];
    const delta = value - mean;
    sensors.set(keys[row], Float32Array.of(mean + 0.05 * delta, 0.95 * (variance + 0.05 * delta * delta)));
    return Math.abs(delta) / Math.sqrt(variance + 1e-6);
  }
  return () => values.map(observe);
}
