import { Grain } from 'gpu-actors';
import { expect, test, vi } from 'vitest';
import { Host } from '../../src/grains/host.js';
import { Grains } from '../../src/grains/hosting.js';
import { NamedStream } from '../../src/grains/streams/stream.js';
import { codeOf, gate, ManualClock, settle } from './support.js';

const silo = { device: { info: { memoryBytes: 1 } } };

test('a subscription that is made while a shard winds down is left for its next owner', async () => {
  const take = vi.fn();
  const news = new NamedStream('news', (action) => action(host.streams), undefined);
  class Subscriber extends Grain {
    static id = 'Subscriber';
    async follow() {
      await this.context.subscribe(news, 'take');
    }
    async take(items) {
      take(items);
    }
  }
  const host = new Host({ classes: [Subscriber], silo, clock: new ManualClock() });
  await host.stopBackgroundCalls();
  await host.references.get(Subscriber, 1).follow();
  await news.publish('late').then(settle);
  await host.stop();
  expect(take).not.toHaveBeenCalled();
  const { end, named } = host.streams.logOf('news');
  expect([end.chunk, Array.from(named.values(), ({ position }) => position.chunk)]).toEqual([1, [0]]);
});

test('a close gives up a transaction that was waiting for the host to load', async () => {
  const grains = new Grains([], undefined);
  await grains.start({ silo, clock: new ManualClock() });
  const outcome = codeOf(grains.transaction([gate]));
  const stopped = grains.stop();
  grains.close();
  await stopped;
  expect(await outcome).toBe('STOPPED');
});
