import { actor, array, f64, struct, u32 } from 'gpu-actors';
import { WARM_UP } from './ewma.js';
import { normalCdf } from './normal.js';

const WINDOW = 6400;
const STEP = 100;

/**
 * The windowed Gaussian detector of the Numenta Anomaly Benchmark. Its `score` rounds to 1 past about 8 standard
 * deviations, and is 1 for most second readings. So it also gives `sigmas`, which is 0 during the warm-up, to rank by.
 */
export const GaussianSensor = actor('GaussianSensor', {
  key: u32,
  state: { count: u32, next: u32, mean: f64, variance: f64, window: array(f64, WINDOW) },
  messages: { observe: { args: { value: f64 }, returns: struct({ score: f64, sigmas: f64 }) } },
});

export const gaussianSensors = GaussianSensor.implement({
  observe({ state }, { value }) {
    if (!(Math.abs(value) <= 1e150)) throw new Error('a reading must lie between -1e150 and 1e150');

    const delta = value - state.mean;
    const sigmas = Math.abs(delta) / (Math.sqrt(state.variance) || 1e-6);
    const reply = { score: state.count === 0 ? 0 : normalCdf(sigmas), sigmas: state.count < WARM_UP ? 0 : sigmas };

    state.window[state.next] = value;
    state.next = (state.next + 1) % WINDOW;
    if (state.count < WINDOW) {
      // Welford's update follows the growing window without reading it.
      state.count++;
      state.mean += delta / state.count;
      state.variance += (delta * (value - state.mean) - state.variance) / state.count;
    } else if (state.next % STEP === 0) {
      const mean = state.window.reduce((sum, x) => sum + x, 0) / WINDOW;
      state.variance = state.window.reduce((sum, x) => sum + (x - mean) * (x - mean), 0) / WINDOW;
      state.mean = mean;
    }
    return reply;
  },
});
