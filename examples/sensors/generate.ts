import type { Label, Source } from './source.js';
import { WARM_UP } from './ewma.js';
import { counted } from './text.js';

const SEED = 0x5eed;
const PLANTED = 5;

/** Mixes two 32-bit numbers into one, so that a reading depends only on its sensor and its step. */
function hash(a: number, b: number): number {
  let h = Math.imul(a ^ SEED, 0x9e3779b1) + Math.imul(b, 0x7feb352d);
  h = Math.imul(h ^ (h >>> 16), 0x85ebca6b);
  h = Math.imul(h ^ (h >>> 13), 0xc2b2ae35);
  return (h ^ (h >>> 16)) >>> 0;
}

/** Each sensor has its own level and spread. The sum of a hash's four bytes makes bell-shaped noise of deviation 1. */
function reading(sensor: number, step: number, extraSigmas: number): number {
  const h = hash(sensor, step);
  const noise = ((h & 255) + ((h >>> 8) & 255) + ((h >>> 16) & 255) + (h >>> 24) - 510) * (1 / 147.8);
  return 20 + (sensor & 63) + (1 + (sensor & 7)) * 0.25 * (noise + extraSigmas);
}

/** Every sensor reports once in each step. A few readings after the warm-up are spikes, each in its own sensor. */
export class GeneratedSource implements Source {
  readonly batchRows: number;
  readonly planted: { sensor: number; step: number; sigmas: number }[] = [];
  readonly #sensors: number;
  readonly #steps: number;
  #firstRow = 0;

  constructor(sensors: number, steps: number) {
    this.#sensors = sensors;
    this.#steps = steps;
    this.batchRows = Math.min(sensors * steps, 1 << 20);
    const spikes = steps > WARM_UP ? Math.min(PLANTED, sensors) : 0;
    const share = Math.floor(sensors / spikes);
    for (let i = 0; i < spikes; i++) {
      const sensor = i * share + (hash(i, -1) % share);
      const step = WARM_UP + (hash(i, -2) % (steps - WARM_UP));
      this.planted.push({ sensor, step, sigmas: (i % 2 ? -1 : 1) * (20 + 5 * i) });
    }
  }

  *batches(keys: Uint32Array, values: Float64Array): Iterable<number> {
    const total = this.#sensors * this.#steps;
    for (this.#firstRow = 0; this.#firstRow < total; this.#firstRow += this.batchRows) {
      const rows = Math.min(this.batchRows, total - this.#firstRow);
      this.#fill(keys, values, rows);
      yield rows;
    }
  }

  #fill(keys: Uint32Array, values: Float64Array, rows: number): void {
    const sensors = this.#sensors;
    let { sensor, step } = this.#locate(0);
    for (let row = 0; row < rows; row++) {
      keys[row] = sensor;
      values[row] = reading(sensor, step, 0);
      if (++sensor === sensors) {
        sensor = 0;
        step++;
      }
    }
    for (const spike of this.planted) {
      const row = spike.step * sensors + spike.sensor - this.#firstRow;
      if (row >= 0 && row < rows) values[row] = reading(spike.sensor, spike.step, spike.sigmas);
    }
  }

  #locate(row: number): { sensor: number; step: number } {
    const position = this.#firstRow + row;
    return { sensor: position % this.#sensors, step: Math.floor(position / this.#sensors) };
  }

  label(row: number): Label {
    const { sensor, step } = this.#locate(row);
    const planted = this.planted.some((spike) => spike.sensor === sensor && spike.step === step);
    return { key: String(sensor), time: String(step), origin: planted ? 'planted' : 'noise' };
  }

  summary(): string {
    const each = counted(this.#steps, 'generated reading');
    return `${counted(this.#sensors, 'sensor')} with ${each} each, and ${counted(this.planted.length, 'planted spike')}`;
  }
}
