import type { Counters } from '../telemetry/counters.js';
import type { GrainCensus } from '../telemetry/telemetry.js';
import type { Tracer } from '../telemetry/tracer.js';
import type { Call } from './call.js';
import type { Host } from './host.js';
import { previewOf } from './preview.js';
import { readSaved } from './saved-state.js';

/** Counts, times and traces a call, up to the moment that its caller is answered. */
export function observe(call: Call, counters: Counters, tracer: Tracer | undefined): void {
  const { type, method, resolve, reject } = call;
  const startMs = performance.now();
  call.traced = tracer?.follow(`${type.id}.${method.name}`, { type: type.id, method: method.name, kind: 'grain' });
  const end = (failure?: { error: unknown }): void => {
    const count = counters.callsTo(type.id, method.name);
    count.calls++;
    if (failure) count.failed++;
    counters.callDuration.grain.recordSince(startMs);
    call.traced?.end(failure);
    call.resolve = resolve;
    call.reject = reject;
  };
  call.resolve = (value) => (end(), resolve(value));
  call.reject = (error) => (end({ error }), reject(error));
}

export const censusOf = (host: Host): GrainCensus => ({
  activeCount(id) {
    let count = 0;
    for (const { activations } of host.catalog.types.get(id)?.mailboxes.values() ?? []) count += activations.length;
    return count;
  },
  async stateOf(id, key) {
    const type = host.catalog.types.get(id);
    const active = type?.mailboxes.get(key)?.activations.find(({ phase }) => phase === 'active');
    if (active) return previewOf(active.grain!.state);
    const saved = type && (await readSaved(host, id, key));
    return saved && previewOf(saved.state);
  },
});
