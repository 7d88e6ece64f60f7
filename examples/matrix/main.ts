import { openDevice } from 'gpu-actors';
import { multiply } from 'gpu-actors/kernels';
import { leastSquares } from './fit.js';

const SAMPLES = 8192;
const FEATURES = 256;
const NOISE = 0.1;

let seed = 11;
const random = (length: number): Float64Array =>
  Float64Array.from({ length }, () => (seed = (seed * 48_271) % 0x7fff_ffff) / 0x7fff_ffff - 0.5);

await using device = await openDevice();
console.log(
  `A least-squares fit of ${FEATURES} weights to ${SAMPLES.toLocaleString('en-US')} samples on ${device.info.name}`,
);

const samples = { data: random(SAMPLES * FEATURES), rows: SAMPLES, columns: FEATURES };
const truth = random(FEATURES);
const exact = await multiply(device, samples, { data: truth, rows: FEATURES, columns: 1 });
const observed = random(SAMPLES).map((noise, i) => exact.data[i] + NOISE * noise);

const startMs = performance.now();
const weights = await leastSquares(device, samples, observed);
console.log(
  `Transposed, multiplied and factored in ${Math.round(performance.now() - startMs)} ms, compiling included\n`,
);

for (const i of [0, 1, 2]) console.log(`  weight ${i}: ${weights[i].toFixed(4)}, and in truth ${truth[i].toFixed(4)}`);
console.log(`Largest error: ${Math.max(...weights.map((weight, i) => Math.abs(weight - truth[i]))).toFixed(4)}`);
