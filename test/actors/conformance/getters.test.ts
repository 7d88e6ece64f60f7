import { describe, expect, test } from 'vitest';
import { actor, array, dense, u32 } from 'gpu-actors';
import { DEVICES } from '../../support/devices.js';
import { start } from '../../support/silo.js';
import { upTo } from '../fixtures.js';

const Pair = actor('Pair', {
  key: dense(256),
  state: { sum: u32 },
  messages: {
    add: { args: { high: u32, low: u32 }, returns: u32 },
    addLong: { args: { high: u32, low: u32, padding: array(u32, 40) }, returns: u32 },
  },
});
const pairs = Pair.implement({
  add: ({ state }, { high, low }) => (state.sum += 1000 * high + low),
  addLong: ({ state }, { high, low, padding }) => (state.sum += 1000 * high + low + padding[39]),
});
const padding = upTo(40).map(() => 0);

/** Arguments that run `during` once one of them has been read, and not the other. */
const interrupted = (high, low, during) => ({
  high,
  get low() {
    during();
    return low;
  },
  padding,
});

// Records are written on the host, the same way for every device.
describe.each(DEVICES.slice(0, 1))("an argument's getter that calls the silo, on %s", (device) => {
  test('spoils neither call, whatever their kinds', async () => {
    const silo = await start({ actors: [pairs], device });
    const [calls, replies, expectedReplies, sums] = [[], [], [], []];
    const ask = (key, message, args, options) => {
      replies[key] = silo.get(Pair, key, options)[message](args);
      expectedReplies[key] = 1001 * key;
    };
    const outers = [
      (key, message, args) => silo.send(Pair, key)[message](args),
      ask,
      (key, message, args) => ask(key, message, args, { timeoutMs: Infinity }),
    ];
    const inners = [
      ...outers,
      (key, message, args) => (silo.send(Pair, key)[message](args), calls.push(silo.flush())),
      (key, message, args) => calls.push(silo.many(Pair, Uint32Array.of(key))[message](args)),
      // These are enough to make a batch grow, and to have some of it run at once.
      (key, message, args) => {
        silo.send(Pair, key)[message](args);
        for (let i = 0; i < 200; i++) silo.send(Pair, key).addLong({ high: 0, low: 0, padding });
      },
    ];
    const newKey = () => sums.push(1001 * sums.length) - 1;
    for (const message of ['add', 'addLong'])
      for (const outer of outers)
        for (const inner of inners) {
          const [before, own, other] = [newKey(), newKey(), newKey()];
          const call = (make, key) => make(key, message, { high: key, low: key, padding });
          call(outer, before);
          outer(
            own,
            message,
            interrupted(own, own, () => call(inner, other)),
          );
          // An idle silo may run a call at once, by another path.
          if (message === 'add') await Promise.all([silo.flush(), ...calls, ...replies]);
        }
    await Promise.all(calls);
    expect(await Promise.all(replies)).toEqual([...expectedReplies]);
    expect([...(await silo.scan(Pair)).state.sum]).toEqual(sums);
  });

  test('keeps its own call when the outer one is refused', async () => {
    const silo = await start({ actors: [pairs], device });
    const args = (key) => interrupted(9, -1, () => silo.send(Pair, key).add({ high: 0, low: 0 }));
    silo.send(Pair, 1).add({ high: 1, low: 1 });
    expect(() => silo.send(Pair, 8).add(args(2))).toThrow(/args.low is -1/);
    await expect(silo.get(Pair, 9).add(args(3))).rejects.toThrow(/args.low is -1/);
    const { keys, state } = await silo.scan(Pair);
    expect([[...keys], [...state.sum]]).toEqual([
      [1, 2, 3],
      [1001, 0, 0],
    ]);
  });

  test('may stop it: a send then throws, and a call settles', async () => {
    const stopping = (silo) => interrupted(1, 1, () => void silo.stop());
    const first = await start({ actors: [pairs], device });
    expect(() => first.send(Pair, 1).add(stopping(first))).toThrow(expect.objectContaining({ code: 'STOPPED' }));
    const second = await start({ actors: [pairs], device });
    const outcome = await second
      .get(Pair, 1)
      .add(stopping(second))
      .catch(({ code }) => code);
    expect([1001, 'STOPPED']).toContain(outcome);
  });
});
