import type { AnyBackend, Memory, Program } from '../../device/backend.js';
import type { Meter } from './meter.js';

/** What a loaded program is taken to cost, beside its constants. */
const PROGRAM_BYTES = 16 << 10;
const MIN_BLOCK_BYTES = 64;

type End = 'free' | 'release';

/** Charges all that a backend hands out to a meter, whether a pool, an engine or a kernel asks for it. */
export function meterBackend(backend: AnyBackend, meter: Meter): AnyBackend {
  const refunds = new Set<() => void>();
  // One kind of allocation may call another, which must not be charged again.
  let isCharging = false;

  /** Charges for what `make` gives, until its `end` method is called. A promise is charged for while it is awaited. */
  function charged<T extends Memory | Program | Promise<Memory>>(bytes: number, end: End, make: () => T): T {
    if (isCharging) return make();
    const refund = (): void => void (refunds.delete(refund) && meter.returnMemory(bytes));
    meter.takeMemory(bytes);
    refunds.add(refund);
    const refundAtEnd = (made: object): object => {
      const release = (made as Record<End, () => void>)[end].bind(made);
      return Object.assign(made, { [end]: () => (refund(), release()) });
    };
    const fail = (error: unknown): never => {
      refund();
      throw error;
    };
    isCharging = true;
    try {
      const made = make();
      return (made instanceof Promise ? made.then(refundAtEnd, fail) : refundAtEnd(made)) as T;
    } catch (error) {
      return fail(error);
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
  const inBackground = backend.allocateInBackground?.bind(backend);
  if (inBackground)
    backend.allocateInBackground = async (kind, bytes) => charged(bytes, 'free', () => inBackground(kind, bytes));
  backend.meterReserves?.((byteLength) => meter.takeReserve(byteLength));
  const [load, close] = [backend.load.bind(backend), backend.close.bind(backend)];
  backend.load = (kernel) => charged(PROGRAM_BYTES + kernel.constants.length, 'release', () => load(kernel));
  backend.close = (options) => close(options).finally(() => refunds.forEach((refund) => refund()));
  return backend;
}
