import { actor, dense, f64, u32, u64 } from 'gpu-actors';
import { describe, expect, test, vi } from 'vitest';
import { DEVICES, localTest } from '../../support/devices.js';
import { start } from '../../support/silo.js';
import { upTo } from '../fixtures.js';

const Cell = actor('Cell', {
  key: dense(40),
  state: { n: f64, id: u64, kind: u32 },
  messages: { set: { args: { n: f64, id: u64 } } },
});
const cells = Cell.implement({
  set({ key, state }, { n, id }) {
    [state.n, state.id, state.kind] = [n, id, key % 3];
  },
});
const ACTORS = upTo(30, (key) => ({ key, state: { n: key / 2 - 4, id: BigInt(key) << 59n, kind: key % 3 } }));

async function startCells(device) {
  const silo = await start({ actors: [cells], device });
  await Promise.all(ACTORS.map(({ key, state }) => silo.get(Cell, key).set({ n: state.n, id: state.id })));
  const expectCount = async (where) => {
    const expected = ACTORS.filter(where).length;
    expect(await silo.count(Cell, where)).toBe(expected);
  };
  return { silo, expectCount };
}

describe.each(DEVICES)('on %s', (device) => {
  test('captured numbers are those of the moment of the call, wherever they are kept', async () => {
    const { silo } = await startCells(device);
    let [least, id] = [0, 0n];
    const [limits, range] = [{ inner: { most: 0 } }, [0]];
    const isLow = (n) => n <= limits.inner.most;
    const filters = [
      ({ state }) => state.n > least && isLow(state.n),
      ({ state }) => state.id >= id,
      ({ state }) => state.n < range[0],
    ];
    const [answers, expected] = [[], []];
    const ids = [0n, 1n << 60n, -5n, 17n << 59n, 2n ** 64n - 1n, -(2n ** 63n)];
    for (const [i, n] of [1, 2.5, -0, NaN, -Infinity, 3].entries()) {
      [least, limits.inner, range[0], id] = [n, { most: 2 * i }, n, ids[i]];
      answers.push(...filters.map((where) => silo.count(Cell, where)));
      expected.push(...filters.map((where) => ACTORS.filter(where).length));
    }
    expect(await Promise.all(answers)).toEqual(expected);
  });

  localTest('a captured number that has changed loads no program', async () => {
    const { silo } = await startCells(device);
    const scaled = (factor, settings, id) =>
      silo.top(Cell, 1, ({ state }) => Math.abs(state.n * factor), {
        where: ({ state }) => state.n < settings.below && state.id !== id,
      });
    expect((await scaled(2, { below: 9 }, 0n)).values[0]).toBe(17);
    const loads = vi.spyOn(silo.backend, 'load');
    expect((await scaled(0.5, { below: 6.25 }, 1n)).values[0]).toBe(3);
    expect((await scaled(-1, { below: 0 }, 0n)).values[0]).toBe(3.5);
    expect(loads).not.toHaveBeenCalled();
  });

  test('functions with one source differ by whatever else they capture', async () => {
    const { silo, expectCount } = await startCells(device);
    const through = (helper) => (actor) => helper(actor.state.n) > 2;
    const times = (factor) => (n) => n * factor;
    for (const helper of [Math.abs, Math.sqrt, times(1), times(-1), (n) => n + 3, Math.abs])
      await expectCount(through(helper));

    const optional =
      (least) =>
      ({ state }) =>
        least === undefined || least === true || state.n > least;
    for (const least of [undefined, 3, true, 4n, false, undefined, 5]) await expectCount(optional(least));

    const same =
      (a, b) =>
      ({ state }) =>
        a === b ? state.n > a.n : state.n < b.n;
    const one = { n: 1 };
    for (const other of [one, { n: 1 }, one, { n: 2 }]) await expectCount(same(one, other));

    const merged =
      (options) =>
      ({ state }) =>
        state.n > { least: 0, ...options }.least;
    for (const options of [{}, { least: 5 }, { other: 5 }, Object.create({ least: 5 })])
      await expectCount(merged(options));

    const above =
      (least) =>
      ({ state }) =>
        Number(state.n > least);
    const both = above(0);
    expect(await silo.sum(Cell, both, { where: both })).toBe(21);
    expect(await silo.sum(Cell, above(5), { where: above(0) })).toBe(11);
    expect(await silo.sum(Cell, above(0), { where: above(9) })).toBe(3);
  });

  test('a captured number may still decide what is compiled', async () => {
    const { silo, expectCount } = await startCells(device);
    const padded =
      (length) =>
      ({ state }) =>
        new Float64Array(length).length > state.n;
    for (const length of [2, 7, 2]) await expectCount(padded(length));
    const below =
      (bits) =>
      ({ state }) =>
        state.id < (1n << bits) >> 8n;
    for (const bits of [61n, 70n, 69n]) await expectCount(below(bits));
    const either = (wide) => silo.sum(Cell, ({ state }) => (wide > 0 ? BigInt(state.kind) : state.kind));
    expect([await either(1), await either(0), await either(2)]).toEqual([30n, 30, 30n]);
  });

  test('a query that has run is refused once what it captures cannot be compiled', async () => {
    const { silo } = await startCells(device);
    const countAbove = (settings) => silo.count(Cell, ({ state }) => state.n > settings.least);
    let reads = 0;
    const counting = {
      get least() {
        return reads++;
      },
    };
    expect(await countAbove({ least: 9 })).toBe(3);
    await expect(countAbove(counting)).rejects.toMatchObject({ code: 'COMPILE_ERROR' });
    await expect(countAbove({ least: {} })).rejects.toMatchObject({ code: 'COMPILE_ERROR' });
    expect(await countAbove({ least: 10 })).toBe(1);
  });
});
