import type { AnyBackend, Memory, Program } from '../../device/backend.js';
import type { Meter } from './meter.js';

/** What a loaded program is taken to cost, beside its constants. */
const PROGRAM_BYTES = 16 << 10;
const MIN_BLOCK_BYTES = 64;

/** Charges all that a backend hands out to a meter, whether a pool, an engine or a kernel asks for it. */
export function meterBackend(backend: AnyBackend, meter: Meter): AnyBackend {
  const refunds = new Set<() => void>();
  // One kind of allocation may call another, which must not be charged again.
  let isCharging = false;

  function charged<T extends Memory | Program>(byteLength: number, end: keyof T, make: () => T): T {
    if (isCharging) return make();
    const refund = (): void => void (refunds.delete(refund) && meter.returnMemory(byteLength));
    meter.takeMemory(byteLength);
    refunds.add(refund);
    isCharging = true;
    try {
      const made = make();
      const release = (made[end] as () => void).bind(made);
      return Object.assign(made, { [end]: () => (refund(), release()) });
    } catch (error) {
      refund();
      throw error;
    } finally {
      isCharging = false;
    }
  }

  for (const name of ['allocate', 'allocateHost', 'allocateShared'] as const) {
    const allocate = backend[name]?.bind(backend);
    if (!allocate) continue;
    const metered = (byteLength: number): Memory =>
      charged<Memory>(Math.max(MIN_BLOCK_BYTES, byteLength), 'free', () => allocate(byteLength));
    Object.assign(backend, { [name]: metered });
  }
  // Removing this makes callers use the metered methods above.
  backend.allocateInBackground = undefined;
  backend.meterReserves?.((byteLength) => meter.takeReserve(byteLength));
  const [load, close] = [backend.load.bind(backend), backend.close.bind(backend)];
  backend.load = (kernel) => charged(PROGRAM_BYTES + kernel.constants.length, 'release', () => load(kernel));
  backend.close = (options) => close(options).finally(() => refunds.forEach((refund) => refund()));
  return backend;
}
