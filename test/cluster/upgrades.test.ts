import { actor, Grain, startSilo, u32, u8 } from 'gpu-actors';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ActorShard } from '../../src/sharding/actors/actor-shard.js';
import { GpuActorsError } from '../../src/base/errors.js';
import { codeOf, gate } from '../grains/support.js';
import { expectRejection, upTo } from '../actors/fixtures.js';
import { temporaryFolder } from '../support/folder.js';
import { cluster, shortenHandover, soon } from './support.js';

const KEYS = Uint32Array.from(upTo(40));
const messages = { set: { args: { n: u32 } }, get: { returns: u32 } };
const handlers = { set: ({ state }, { n }) => void (state.n = n), get: ({ state }) => state.n };
const typeOf = (name, version, n) => actor(name, { version, key: u32, state: { n }, messages });
const [Wide, Narrow] = [typeOf('Level', 1, u32), typeOf('Level', 2, u8)];
const [wide, narrow] = [Wide, Narrow].map((Type) => Type.implement(handlers));
const levelsOf = async (silo, Type = Wide) => [...(await silo.many(Type, KEYS).get()).values];

/** One actor has a value that the narrow type cannot hold. Between them, the keys try the first shard and a later one. */
async function fill(silo, misfit) {
  const n = KEYS.map((key) => (key === misfit ? 1000 : key));
  await silo.many(Wide, KEYS).set({ n });
  return [...n];
}

test.each([0, 1, 2])('an upgrade that fails for the actor %i leaves a folder of shards as it was', async (misfit) => {
  const where = { storage: temporaryFolder(), devices: ['cpu'], shards: 4 };
  const first = await startSilo({ actors: [wide], ...where });
  const levels = await fill(first, misfit);
  await first.stop();
  await expectRejection(startSilo({ actors: [narrow], ...where }), 'UPGRADE_FAILED', /1000/);
  await using second = await startSilo({ actors: [wide], ...where });
  expect(await levelsOf(second)).toEqual(levels);
});

test('an upgrade that fails for one actor changes no shard of a cluster, whether or not that is running', async () => {
  const { silo } = await cluster([wide]);
  const old = await silo();
  const levels = await fill(old, 7);
  await expectRejection(silo({ actors: [narrow] }), 'UPGRADE_FAILED', /1000/);
  expect(await levelsOf(old)).toEqual(levels);
  await old.stop();
  await expectRejection(silo({ actors: [narrow] }), 'UPGRADE_FAILED', /1000/);

  const again = await silo();
  await again.get(Wide, 7).set({ n: 7 });
  expect(await levelsOf(await silo({ actors: [narrow] }), Narrow)).toEqual([...KEYS]);
});

test("a shard group does not store other groups' versions, and so serves a silo whose other types are outdated", async () => {
  const Steady = typeOf('Steady', 1, u32);
  const steady = Steady.implement(handlers, { device: { kind: 'cpu' } });
  const { silo } = await cluster([steady, wide], { shards: 2 });
  const [old, next] = [await silo(), await silo({ actors: [steady, narrow] })];
  await next.many(Steady, KEYS).set({ n: KEYS });
  await next.stop();
  expect(await levelsOf(old, Steady)).toEqual([...KEYS]);
});

test('a shard that no silo can open fails its own calls at once, and no others', async () => {
  const open = ActorShard.open.bind(ActorShard);
  const spy = vi
    .spyOn(ActorShard, 'open')
    .mockImplementation((parts) =>
      parts.name.endsWith('-1') ? Promise.reject(new GpuActorsError('STORAGE_DAMAGED', 'It is damaged.')) : open(parts),
    );
  onTestFinished(() => spy.mockRestore());
  const warn = vi.fn();
  const only = await (await cluster([wide])).silo({ logger: { debug() {}, info() {}, warn, error() {} } });
  const codes = await Promise.all(upTo(40, (key) => codeOf(only.get(Wide, key).set({ n: 1 }))));
  expect(new Set(codes)).toEqual(new Set([undefined, 'STORAGE_DAMAGED']));
  await expectRejection(only.many(Wide, KEYS).set({ n: 2 }), 'STORAGE_DAMAGED', /damaged/);
  expect(await only.get(Wide, codes.indexOf(undefined)).get()).toBe(1);
  expect(warn).toHaveBeenCalledWith({}, expect.stringMatching(/have no silo.*damaged/));
});

test('a shard whose grains are busy still moves to a silo with a newer class', async () => {
  const [running, over] = [gate(), gate()];
  class Old extends Grain {
    static id = 'Worker';
    async work() {
      running.open();
      await over;
    }
  }
  class New extends Old {
    static id = 'Worker';
    async fresh() {
      return 'fresh';
    }
  }
  const { silo } = await cluster([Old], { shards: 1 });
  const work = codeOf((await silo()).get(Old, 'a').work());
  await running;
  shortenHandover(200);
  const next = await silo({ actors: [New] });
  expect(await next.get(New, 'b').fresh()).toBe('fresh');
  await vi.waitFor(async () => expect(await work).toBe('OUTCOME_UNKNOWN'), soon);
  over.open();
});
