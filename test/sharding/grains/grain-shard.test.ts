import { Grain } from 'gpu-actors';
import { expect, test, vi } from 'vitest';
import { GrainShard } from '../../../src/sharding/grains/grain-shard.js';
import { SimulatedCluster } from '../../cluster/simulation/cluster.js';
import { gate } from '../../grains/support.js';

test("a handover waits for a grain that another's onDeactivate has woken", async () => {
  const [slow, saved] = [gate(), []];
  class Heir extends Grain {
    static id = 'Heir';
    async wake() {}
    async onDeactivate() {
      if (this.context.key === 'first') await this.context.silo.get(Heir, 'second').wake();
      else await slow;
      await this.context.save();
      saved.push(this.context.key);
    }
  }
  using cluster = new SimulatedCluster();
  using open = vi.spyOn(GrainShard, 'open');
  const silo = await cluster.run(cluster.startSilo({ actors: [Heir], shards: 1 }));
  await cluster.run(silo.get(Heir, 'first').wake());

  const stopped = open.mock.settledResults[0].value.stop();
  // Longer than a handover waits for methods, and within the hook's own deadline.
  await cluster.advance(20_000);
  slow.open();
  await cluster.run(stopped);
  await cluster.advance(1000);
  expect(saved).toEqual(['first', 'second']);
});
