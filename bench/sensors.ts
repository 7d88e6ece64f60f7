// The keyed workload as actors.
import { actor, f32, startSilo, u32, type Contract } from 'gpu-actors';
import type { Setting } from './row.js';

export function sensorsKeyedBy<Key extends Contract['key']>(key: Key) {
  const Sensor = actor('Sensor', {
    key,
    state: { count: u32, mean: f32, variance: f32, peak: f32 },
    messages: { observe: { args: { value: f32 }, returns: f32 } },
  });
  return Sensor.implement({
    observe({ state }, { value }) {
      const delta = value - state.mean;
      const score = Math.abs(delta) / Math.sqrt(state.variance + 1e-6);
      state.count++;
      state.mean += 0.05 * delta;
      state.variance = 0.95 * (state.variance + 0.05 * delta * delta);
      state.peak = Math.max(state.peak, value);
      return score;
    },
  });
}

/** A silo of sensors, which stops when the row ends. */
export async function startSensors<Key extends Contract['key']>(key: Key, setting: Setting, start = startSilo) {
  const sensors = sensorsKeyedBy(key);
  const silo = await start({ actors: [sensors], device: setting.device });
  setting.defer(() => silo.stop());
  return { silo, Sensor: sensors.type };
}
