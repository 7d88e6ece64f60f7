import { requireOptions, type Rule } from '../base/options.js';
import type { BlockPool } from './block-pool.js';
import { wholeNumber } from './checks.js';
import type { MemoryPool, PoolLimits } from './pool-types.js';
import type { WorkOrder } from './work-order.js';

const BYTES: Rule = [(value) => value === Infinity || wholeNumber()[0](value), 'a whole number of bytes, or Infinity'];

export function checkPoolLimits(limits: Partial<PoolLimits>): Partial<PoolLimits> {
  const rules = { limitBytes: BYTES, maxIdleBytes: BYTES };
  const { limitBytes, maxIdleBytes } = requireOptions<Partial<PoolLimits>>(limits, 'The pool', rules);
  return { limitBytes, maxIdleBytes };
}

/** The `MemoryPool` that users get as `device.pool`. */
export function poolOf(order: WorkOrder): MemoryPool {
  const open = (): BlockPool => {
    order.requireOpen();
    return order.pool;
  };
  return Object.freeze<MemoryPool>({
    stats: async () => open().stats(),
    allocations: async () => open().allocations(),
    trim: async (keepBytes = 0) => {
      requireOptions({ keepBytes }, 'trim()', { keepBytes: BYTES });
      return open().trim(keepBytes);
    },
    configure: async (limits) => open().configure(checkPoolLimits(limits)),
  });
}
