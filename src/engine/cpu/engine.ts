import { Captures } from '../../compiler/source/closure.js';
import type { CpuBackend } from '../../device/backend.js';
import { WorkOrder } from '../../device/work-order.js';
import type { Engine } from '../engine.js';
import type { Plan } from '../plan.js';
import { Scratch } from '../scratch.js';
import { StoreSet } from '../store-set.js';
import { CPU_BULK_SIZES, CpuBulkRun } from './bulk.js';
import { CpuCalls } from './calls.js';
import { bulkRoutine, callsRoutine } from './kernels.js';

export function createCpuEngine(backend: CpuBackend, plan: Plan, sizes = CPU_BULK_SIZES): Engine {
  const captures = new Captures();
  const serveCalls = callsRoutine(plan, captures);
  const bulkRoutines = plan.methods.map((method) => method && bulkRoutine(method, captures));
  const order = new WorkOrder(backend);
  const stores = new StoreSet(plan, order, serveCalls);
  const calls = new CpuCalls(backend, order, plan, stores, serveCalls);
  const scratch = new Scratch(backend);
  return {
    runCalls: (batch) => calls.run(batch),
    callError: (failure, method) => stores.callError(failure, method),
    async runBulk(call) {
      const { id, type } = call.method;
      return new CpuBulkRun(call, {
        backend,
        order,
        scratch,
        sizes,
        store: stores.of(type),
        routine: bulkRoutines[id]!,
      }).run();
    },
    async close() {},
  };
}
