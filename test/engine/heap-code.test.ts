import { actor, list, map, struct, u32 } from 'gpu-actors';
import { expect, test } from 'vitest';
import { emitPtx } from '../../src/compiler/emit/ptx.js';
import { analysePlan } from '../../src/engine/analysis.js';
import { bulkSource } from '../../src/engine/code/row-source.js';
import { rowRoutines } from '../../src/engine/gpu/row-kernels.js';
import { makePlan } from '../../src/engine/plan.js';
import { behaviourOf } from '../../src/schema/actor.js';

test('collections of integers use no f64 on a GPU, where that is slow', () => {
  const Queue = actor('Queue', {
    key: u32,
    state: { items: list(struct({ id: u32, size: u32 })), sizes: map(u32, u32) },
    messages: { put: { args: { id: u32 } } },
  });
  const queues = Queue.implement({
    put({ state }, { id }) {
      state.items.push({ id, size: state.items.shift()?.size ?? 1 });
      if (!state.sizes.delete(id)) state.sizes.set(id, 1);
      if (id === 13) throw new Error('unlucky');
    },
  });
  const analysis = analysePlan(makePlan([behaviourOf(queues)], 0, {}, () => true, [{ hasDrawn: false }]));
  const { machine } = rowRoutines(analysis, bulkSource(analysis, analysis.plan.methods[1]), 64).turns;
  expect(emitPtx(machine).match(/^\s*[a-z].*\.f64.*/gm)).toBeNull();
});
