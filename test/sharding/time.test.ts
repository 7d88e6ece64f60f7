import { actor, startSilo, u32 } from 'gpu-actors';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LocalNetwork } from '../../src/sharding/local-network.js';
import { expectRejection } from '../actors/fixtures.js';

const Mill = actor('Mill', {
  key: u32,
  state: { turns: u32, grain: u32 },
  messages: { grind: { args: { steps: u32 }, returns: u32 }, hop: { args: { left: u32 } } },
});
const mills = Mill.implement({
  grind({ state }, { steps }) {
    for (let i = 0; i < steps; i++) state.grain = (Math.imul(state.grain, 31) + i) >>> 0;
    return ++state.turns;
  },
  hop({ state, key, send }, { left }) {
    state.turns++;
    if (left > 0) send(Mill, key + 1).hop({ left: left - 1 });
  },
});
const keys = new Uint32Array(400_000).map((_, i) => i);

async function sharded() {
  const silo = await startSilo({ actors: [mills], devices: ['cpu'], shards: 4 });
  onTestFinished(() => silo.stop());
  return { silo, turns: () => silo.sum(Mill, ({ state }) => state.turns) };
}

function spy(object, method, replacement) {
  const real = object[method];
  const mock = vi.spyOn(object, method).mockImplementation(function (...args) {
    return replacement(real.bind(this), ...args);
  });
  onTestFinished(() => mock.mockRestore());
  return mock;
}

test('a wall clock that leaps at every reading drops no row and no send', async () => {
  const { silo, turns } = await sharded();
  let leaps = 0;
  spy(Date, 'now', (now) => now() + 60_000 * leaps++);
  const { errors } = await silo.many(Mill, keys).grind({ steps: 100 });
  // It crosses between shards more often than a chain may once its caller has given up.
  await silo.get(Mill, 0, { timeoutMs: 100_000 }).hop({ left: 1600 });
  expect([errors, await turns()]).toEqual([[], keys.length + 1601]);
});

test('a call that a shard cuts short is rejected, even if its caller would have waited', async () => {
  const { silo } = await sharded();
  await silo.many(Mill, keys).grind({ steps: 0 });
  spy(LocalNetwork.prototype, 'deliver', (deliver, envelope, onReply) => deliver({ ...envelope, leftMs: 0 }, onReply));
  const steps = 2000;
  await expectRejection(silo.many(Mill, keys).grind({ steps }), 'OUTCOME_UNKNOWN', /deadline/);
  await expectRejection(silo.all(Mill).grind({ steps }), 'OUTCOME_UNKNOWN', /deadline/);
  const slow = silo.count(Mill, ({ state }) => {
    let grain = state.grain;
    for (let i = 0; i < steps; i++) grain = (Math.imul(grain, 31) + i) >>> 0;
    return grain > 0;
  });
  await expectRejection(slow, 'TIMEOUT', /deadline/);
});
