import { actor, f64, Grain, startSilo, u32 } from 'gpu-actors';
import { expect, onTestFinished, test, vi } from 'vitest';
import { RecentReplies } from '../../src/actors/recent-replies.js';
import { systemClock } from '../../src/base/clock.js';

/** Has each shard keep only its newest block of replies. */
function keepFewReplies() {
  const stores = new Map<RecentReplies, RecentReplies>();
  for (const method of ['get', 'set'] as const) {
    const real = RecentReplies.prototype[method];
    const spy = vi.spyOn(RecentReplies.prototype, method).mockImplementation(function (...args) {
      if (!stores.has(this)) stores.set(this, new RecentReplies(systemClock, { keys: 1000, replyBytes: 0 }));
      return Reflect.apply(real, stores.get(this), args);
    });
    onTestFinished(() => spy.mockRestore());
  }
}

const Till = actor('Till', {
  key: u32,
  state: { total: f64 },
  messages: { add: { returns: f64 }, spread: {}, refuse: {} },
});
const tills = Till.implement({
  add: ({ state }) => ++state.total,
  spread({ send }) {
    for (let key = 0; key < 16; key++) send(Till, key).refuse();
  },
  refuse() {
    throw new Error('closed');
  },
});

test("a retry whose reply has gone is told so under its own key, whichever shard has the key's claim", async () => {
  keepFewReplies();
  await using silo = await startSilo({ actors: [tills], devices: ['cpu'], shards: 2 });
  const names = Array.from({ length: 8 }, (_, i) => `sale-${i}`);
  const sell = (idempotencyKey) => silo.get(Till, 0, { idempotencyKey }).spread();
  await Promise.all(names.map(sell));
  await silo.many(Till, new Uint32Array(150_000), { idempotencyKey: 'large' }).add();
  const errors = await Promise.all(names.map((name) => sell(name).catch((error) => error)));
  expect(errors.map(({ code, message }) => [code, /idempotencyKey '(.*?)'/.exec(message)?.[1]])).toEqual(
    names.map((name) => ['REPLY_FORGOTTEN', name]),
  );
});

test('a keyed call that is made as a stop runs out of time rejects with STOPPED', async () => {
  let begin;
  const begun = new Promise((resolve) => (begin = resolve));
  class Stuck extends Grain {
    static readonly id = 'Stuck';
    async wait() {
      await new Promise(begin);
    }
  }
  const silo = await startSilo({ actors: [tills, Stuck], devices: ['cpu'], shards: 2 });
  const retry = silo
    .get(Stuck, 0)
    .wait()
    .catch(() => silo.get(Till, 0, { idempotencyKey: 'late' }).add())
    .catch((error) => error);
  await begun;
  await silo.stop({ timeoutMs: 0 });
  expect(await retry).toMatchObject({ code: 'STOPPED' });
});
