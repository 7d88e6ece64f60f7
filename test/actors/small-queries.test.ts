// Queries about few actors on the CPU, which run on the calling thread.
import fc from 'fast-check';
import { actor, f64, i64, u32 } from 'gpu-actors';
import { expect, test, vi } from 'vitest';
import { start } from '../support/silo.js';
import { upTo } from './fixtures.js';

const Cell = actor('Cell', {
  key: u32,
  state: { n: f64, big: i64 },
  messages: { set: { args: { n: f64, big: i64 } }, leave: {} },
});
const cells = Cell.implement({
  set: ({ state }, { n, big }) => void ([state.n, state.big] = [n, big]),
  leave: ({ remove }) => remove(),
});

async function fill(silo, numbers, bigints = numbers.map(() => 0n)) {
  await silo.all(Cell).leave();
  await silo
    .many(Cell, Uint32Array.from(numbers.keys()))
    .set({ n: Float64Array.from(numbers), big: BigInt64Array.from(bigints) });
}

/** Makes a function too long for the calling thread. */
function dawdle(key) {
  let sum = 0;
  for (let i = 0; i < 500_000; i++) sum += key;
  return sum >= 0;
}

test('they give the same answers as on the workers', async () => {
  const silo = await start({ actors: [cells], device: 'cpu' });
  const [MAX, MIN] = [Number.MAX_VALUE, Number.MIN_VALUE];
  const number = fc.oneof(fc.double(), fc.float(), fc.constantFrom(0, -0, 0.1, 1, 2 ** 53, MAX, -MAX, MIN, -Infinity));
  const lists = fc.sample(fc.array(fc.tuple(number, fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n))), {
    seed: 1,
    numRuns: 40,
  });
  const hard = [
    [],
    [0, -0],
    [-0],
    [2 ** 53, 1],
    [2 ** 53, 1, MIN],
    [MAX, MAX, -MAX],
    [1e100, 1, -1e100],
    Array(10).fill(0.1),
    [-Infinity],
  ];
  for (const list of [...lists, ...hard.map((numbers) => numbers.map((n) => [n, -1n]))]) {
    await fill(
      silo,
      list.map(([n]) => n),
      list.map(([, big]) => big),
    );
    const answers = (where) =>
      Promise.all([
        silo.count(Cell, where),
        silo.scan(Cell, where),
        silo.scan(Cell, where, { limit: 2, fields: ['big'] }),
        silo.top(Cell, 3, ({ state }) => state.n, { where }),
        silo.top(Cell, 0, ({ state }) => state.n, { where }),
        silo.top(Cell, 5, ({ state }) => state.big, { where }),
        ...['sum', 'min', 'max'].flatMap((query) =>
          [({ state }) => state.n, ({ state }) => state.big].map((of) => silo[query](Cell, of, { where })),
        ),
      ]);
    expect(await answers(({ key }) => key !== 3)).toEqual(await answers(({ key }) => dawdle(key) && key !== 3));
  }
});

test('they follow a table that grows, and only those that are long or fail use a queue', async () => {
  const silo = await start({ actors: [cells], device: 'cpu' });
  const sumAbove = (least) => silo.sum(Cell, ({ state }) => state.n, { where: ({ key }) => key > least });
  await fill(silo, [1, 2, 3]);
  expect(await sumAbove(0)).toBe(5);
  await fill(silo, upTo(5000));
  const launches = vi.spyOn(Object.getPrototypeOf(silo.backend.createQueue()), 'launch');
  try {
    expect([await sumAbove(4997), await silo.count(Cell)]).toEqual([9997, 5000]);
    expect(launches).not.toHaveBeenCalled();
    expect(await silo.count(Cell, ({ key }) => key === 77 && dawdle(key))).toBe(1);
    expect(launches).toHaveBeenCalled();
  } finally {
    launches.mockRestore();
  }
  await expect(silo.max(Cell, ({ key }) => [1, 2][key])).rejects.toMatchObject({ code: 'INDEX_OUT_OF_RANGE' });
  expect(await sumAbove(4998)).toBe(4999);
});

test('a query sees a captured Map, Set or object as it is at each call', async () => {
  const silo = await start({ actors: [cells], device: 'cpu' });
  await fill(silo, [1, 2, 3]);
  const [weights, chosen, row] = [new Map([[1, 10]]), new Set([1, 2]), { n: 1 }];
  const [bonus, rows] = [{ 2: 100 }, new Map([[1, row]])];
  const values = [
    ({ state }) => (chosen.has(state.n) ? (weights.get(state.n) ?? 0) + (bonus[state.n] ?? 0) : 0),
    ({ state }) => rows.get(state.n)?.n ?? 0,
  ];
  for (const change of [
    () => {},
    () => {},
    () => weights.set(1, 20),
    () => chosen.delete(1) && chosen.add(3),
    () => (bonus[3] = 1000),
    () => (bonus[2] = 7),
    () => row.n++,
  ]) {
    change();
    for (const value of values) {
      expect(await silo.sum(Cell, value)).toBe([1, 2, 3].reduce((sum, n) => sum + value({ state: { n } }), 0));
    }
  }
});
