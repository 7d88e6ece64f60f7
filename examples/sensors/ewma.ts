import { actor, dense, f64, u32 } from 'gpu-actors';

export const MAX_SENSORS = 2_000_000;
/** A sensor's first readings only teach it what is normal. */
export const WARM_UP = 20;
const SMOOTHING = 0.05;
/** A sensor that has never moved has no spread to divide by. */
const MAX_SCORE = 1e6;

/** Scores a reading by how many standard deviations it lies from the sensor's exponentially weighted mean. */
export const EwmaSensor = actor('EwmaSensor', {
  key: dense(MAX_SENSORS),
  state: { count: u32, mean: f64, variance: f64 },
  messages: { observe: { args: { value: f64 }, returns: f64 } },
});

export const ewmaSensors = EwmaSensor.implement({
  observe({ state }, { value }) {
    if (!(Math.abs(value) <= 1e150)) throw new Error('a reading must lie between -1e150 and 1e150');

    const delta = value - state.mean;
    const score = state.count < WARM_UP || delta === 0 ? 0 : Math.abs(delta) / Math.sqrt(state.variance);

    // Early readings weigh the same, so the zeros that an actor starts with leave no trace.
    if (state.count < WARM_UP) state.count++;
    const weight = Math.max(1 / state.count, SMOOTHING);
    state.mean += weight * delta;
    state.variance = (1 - weight) * (state.variance + weight * delta * delta);

    return Math.min(score, MAX_SCORE);
  },
});
