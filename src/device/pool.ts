import { requireCount } from '../schema/columns.js';
import type { BlockPool } from './block-pool.js';
import { checkOptions } from './options.js';
import type { MemoryPool, PoolLimits } from './pool-types.js';
import type { WorkOrder } from './work-order.js';

const requireBytes = (value: unknown, what: string): number =>
  value === Infinity ? value : requireCount(value, what, Number.MAX_SAFE_INTEGER);

export function checkPoolLimits(limits: Partial<PoolLimits>): Partial<PoolLimits> {
  const { limitBytes, maxIdleBytes } = checkOptions(limits, ['limitBytes', 'maxIdleBytes'], 'The pool');
  if (limitBytes !== undefined) requireBytes(limitBytes, 'limitBytes');
  if (maxIdleBytes !== undefined) requireBytes(maxIdleBytes, 'maxIdleBytes');
  return { limitBytes, maxIdleBytes };
}

/** The public face of a device's pool. */
export function poolOf(order: WorkOrder): MemoryPool {
  const open = (): BlockPool => {
    order.requireOpen();
    return order.pool;
  };
  return Object.freeze<MemoryPool>({
    stats: async () => open().stats(),
    allocations: async () => open().allocations(),
    trim: async (keepBytes = 0) => open().trim(requireBytes(keepBytes, 'keepBytes')),
    configure: async (limits) => open().configure(checkPoolLimits(limits)),
  });
}
