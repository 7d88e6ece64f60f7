import type { Clock } from '../base/clock.js';
import type { Counters } from '../telemetry/counters.js';
import type { GrainHostView } from '../telemetry/telemetry.js';
import type { Tracer } from '../telemetry/tracer.js';
import { WITHDRAWN, type Call } from './call.js';
import type { Catalog } from './grain-type.js';
import type { Directory } from './mailbox.js';
import { previewOf } from './preview.js';
import type { StateStore } from './saved-state.js';
import type { Failure } from './sender.js';

/** Counts, times and traces a call, up to the moment that its caller is answered. */
export function observe(call: Call, clock: Clock, counters: Counters, tracer: Tracer | undefined): void {
  const { type, method, resolve, reject } = call;
  const startMs = clock.monotonicMs();
  call.traced = tracer?.follow(`${type.id}.${method.name}`, { type: type.id, method: method.name, kind: 'grain' });
  const end = (failure?: Failure): void => {
    const { isExpired } = call;
    if (failure?.error !== WITHDRAWN) counters.addCall(type.id, method.name, failure !== undefined, isExpired);
    if (call.activation || isExpired) counters.callDuration.grain.record((clock.monotonicMs() - startMs) / 1000);
    call.traced?.end(failure);
    call.resolve = resolve;
    call.reject = reject;
  };
  call.resolve = (value) => (end(), resolve(value));
  call.reject = (error) => (end({ error }), reject(error));
}

/** Lets the dashboard count a host's active grains and show their state. */
export const hostViewOf = ({ types }: Catalog, directory: Directory, states: StateStore): GrainHostView => ({
  activeCount(id) {
    let count = 0;
    if (types.has(id))
      for (const { activations } of directory[types.get(id)!.index].values()) count += activations.length;
    return count;
  },
  async stateOf(id, key) {
    const type = types.get(id);
    if (!type) return undefined;
    const active = directory[type.index].get(key)?.activations.find(({ phase }) => phase === 'active');
    const found = active?.grain ?? (await states.read({ type, key }));
    return found && previewOf(found.state);
  },
});
