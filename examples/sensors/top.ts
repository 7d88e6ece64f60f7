import type { Label } from './source.js';

export interface Anomaly extends Label {
  value: number;
  score: number;
  sigmas: number;
}

/** Keeps the `size` largest anomalies of a stream. Of equal ones, the earliest wins. */
export class Top {
  /** An anomaly has to exceed this to matter. */
  threshold = 0;
  readonly #size: number;
  readonly #kept: Anomaly[] = [];

  constructor(size: number) {
    this.#size = size;
    if (size === 0) this.threshold = Infinity;
  }

  add(anomaly: Anomaly): void {
    if (this.#kept.push(anomaly) >= 2 * this.#size) this.threshold = this.ranked().at(-1)!.sigmas;
  }

  ranked(): readonly Anomaly[] {
    this.#kept.sort((a, b) => b.sigmas - a.sigmas).splice(this.#size);
    return this.#kept;
  }
}
