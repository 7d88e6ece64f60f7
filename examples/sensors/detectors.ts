import { f64, type GpuActorsError, type Silo, type SiloOptions } from 'gpu-actors';
import { EwmaSensor, ewmaSensors, MAX_SENSORS } from './ewma.js';
import { GaussianSensor, gaussianSensors } from './gaussian.js';

export interface Scores {
  score: Float64Array;
  /** How far each reading lies from its sensor's mean, in standard deviations. Anomalies are ranked by it. */
  sigmas: Float64Array;
  errors: { index: number; error: GpuActorsError }[];
}

export interface Detector {
  title: string;
  actors: SiloOptions['actors'];
  defaultSensors: number;
  maxSensors: number;
  /** Gives a function that scores up to `rows` readings in one bulk call. Each call overwrites the last one's scores. */
  connect(silo: Silo, rows: number): (keys: Uint32Array, value: Float64Array) => Promise<Scores>;
}

export const DETECTORS = {
  ewma: {
    title: 'exponentially weighted z-score',
    actors: [ewmaSensors],
    defaultSensors: 1_000_000,
    maxSensors: MAX_SENSORS,
    connect(silo, rows) {
      const score = silo.column(f64, rows);
      return async (keys, value) => {
        const into = score.subarray(0, keys.length);
        const { errors } = await silo.many(EwmaSensor, keys).observe({ value }, { into });
        return { score: into, sigmas: into, errors };
      };
    },
  },
  gaussian: {
    title: 'windowed Gaussian',
    actors: [gaussianSensors],
    // Each holds a window of 51 KB.
    defaultSensors: 2_000,
    maxSensors: 16_000,
    connect(silo, rows) {
      const score = silo.column(f64, rows);
      const sigmas = silo.column(f64, rows);
      return async (keys, value) => {
        const into = { score: score.subarray(0, keys.length), sigmas: sigmas.subarray(0, keys.length) };
        const { errors } = await silo.many(GaussianSensor, keys).observe({ value }, { into });
        return { ...into, errors };
      };
    },
  },
} satisfies Record<string, Detector>;
