import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { actor, dense, startSilo, u32 } from 'gpu-actors';
import { DEVICES } from '../../support/devices.js';
import { expectRejection } from '../fixtures.js';

const Till = actor('Till', {
  key: dense(1000),
  state: { total: u32 },
  messages: { add: { args: { amount: u32 }, returns: u32 } },
});
const tills = Till.implement({ add: ({ state }, { amount }) => (state.total += amount) });
const ONE = { amount: 1 };

describe.each(DEVICES.slice(0, 1))('an idempotency key on %s', (device) => {
  let silo;
  beforeAll(async () => void (silo = await startSilo({ actors: [tills], device })));
  afterAll(() => silo.stop());
  const totalOf = () => silo.sum(Till, ({ state }) => state.total);

  test('gives each retry the first answer, among calls that keep their order', async () => {
    const add = (idempotencyKey) => silo.get(Till, 900, { idempotencyKey }).add(ONE);
    const plain = () => silo.get(Till, 900).add(ONE);
    expect(await Promise.all([add('a'), plain(), add('b'), add('a'), plain(), add('b')])).toEqual([1, 2, 3, 1, 4, 3]);
  });

  test('refuses any other call, whichever actors that is for, and runs none of it', async () => {
    const options = { idempotencyKey: 'payment' };
    await silo.get(Till, 0, options).add(ONE);
    const before = await totalOf();
    const keys = Uint32Array.from({ length: 12 }, (_, i) => i + 1);
    const others = [
      ...Array.from(keys, (key) => () => silo.get(Till, key, options).add(ONE)),
      () => silo.get(Till, 0, options).add({ amount: 2 }),
      () => silo.many(Till, keys, options).add(ONE),
      () => silo.all(Till, options).add(ONE),
    ];
    for (const other of others) await expectRejection(other(), 'INVALID_ARGUMENT', 'idempotencyKey');
    expect(await totalOf()).toBe(before);
  });

  test('is not used up by a call that is refused', async () => {
    const add = (key) => silo.many(Till, Uint32Array.of(key), { idempotencyKey: 'mended' }).add(ONE);
    await expectRejection(add(1000), 'INVALID_ARGUMENT');
    expect([...(await add(999)).values]).toEqual([1]);
  });

  test('goes by the inputs that the call ran with, which an earlier call may have been writing', async () => {
    const [keys, amount] = [Uint32Array.of(500, 501, 502), new Uint32Array(3)];
    const add = () => silo.many(Till, keys, { idempotencyKey: 'chained' }).add({ amount });
    const [, first] = await Promise.all([silo.many(Till, keys).add({ amount: 7 }, { into: amount }), add()]);
    expect([[...first.values], [...(await add()).values]]).toEqual([Array(3).fill(14), Array(3).fill(14)]);
  });
});
