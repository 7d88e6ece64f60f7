import fc from 'fast-check';
import { actor, array, bool, dense, f32, f64, i16, i32, i64, i8, struct, text, u32, u64, u8 } from 'gpu-actors';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { openBackend } from '../../src/device/open.js';
import { WorkOrder } from '../../src/device/work-order.js';
import { makePlan } from '../../src/engine/plan.js';
import { liveKeys } from '../../src/engine/query/select.js';
import { MAX_PROGRAMS } from '../../src/engine/query/workspace.js';
import { storedKeys } from '../../src/engine/store/stored-keys.js';
import { behaviourOf } from '../../src/schema/actor.js';
import { encoderOf } from '../../src/schema/codec.js';
import { assembleColumn } from '../../src/schema/columns.js';
import { signatureOf } from '../../src/schema/contract.js';
import { layoutOf } from '../../src/schema/layout.js';
import { structShape } from '../../src/schema/shape.js';
import { columnClass } from '../../src/schema/storage.js';
import { PortClient } from '../../src/actors/client.js';
import { findingsOf, resultOf } from '../../src/actors/queries.js';
import { systemClock } from '../../src/base/clock.js';
import { QueryPass } from '../../src/engine/query/query-pass.js';
import { NO_TELEMETRY } from '../../src/telemetry/telemetry.js';
import { ENGINE_DEVICES } from '../support/devices.js';
import { leaveOut } from '../support/left-out.js';
import { IS_FULL, ONLY_IN_FULL, thinned } from '../support/sizes.js';

const sample = (arbitrary, numRuns, seed = 1) => fc.sample(fc.noBias(arbitrary), { seed, numRuns });
const ascending = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
const isNaN = (value) => value !== value;

const types = new Map();

/** One plan for equal contracts, so that their kernels are translated once. */
function typeFor(contract) {
  const Type = actor('Thing', { ...contract, messages: {} });
  const behaviour = behaviourOf(Type.implement({}));
  const signature = signatureOf(behaviour.actor);
  if (!types.has(signature)) types.set(signature, { Type, type: makePlan([behaviour], 0, {}, () => true).types[0] });
  return types.get(signature);
}

/** A type whose slots are laid out by hand. A hashed one has a vacant slot after every other actor. */
async function populate(device, contract, actors, { segments = 1, chunkRows } = {}) {
  const { backend } = await openBackend(device);
  onTestFinished(() => backend.close());
  const { Type, type } = typeFor(contract);
  const order = new WorkOrder(backend);
  const encodeSlot = encoderOf(type.slot, 'slot');
  const encodeKey = encoderOf(type.actor.key, 'key');
  const lifeOffset = layoutOf(type.slot).leaves.find(({ path }) => path[0] === 'life').offset;
  const blankKey = Array(type.keyBits.length).fill(type.keyBits.of === u64 ? 0n : 0);

  const pages = Array.from({ length: segments }, (_, page) => {
    const own = actors.filter((_, i) => i % segments === page);
    const count = type.hashed ? own.length * 2 + 1 : contract.key.count;
    const view = new DataView(new ArrayBuffer(count * type.slotBytes));
    own.forEach(({ key, state, removed }, i) => {
      const base = (type.hashed ? i + (i >> 1) : key) * type.slotBytes;
      encodeSlot(view, base, { key: blankKey, life: 1 + (i % 2), state });
      if (type.hashed) {
        encodeKey(view, base + type.keyOffset, key);
        new Uint32Array(view.buffer).set(storedKeys(type, view, [base + type.keyOffset]), (base + type.keyOffset) / 4);
      }
      if (removed) view.setUint8(base + lifeOffset, 0);
    });
    return { count, bytes: new Uint8Array(view.buffer) };
  });
  // Every page goes to the same memory, so one that is used too late shows.
  const slots = backend.allocate(pages[0].bytes.length).address;
  const population = {
    type,
    order,
    tables: { argument: () => ({}) },
    async *segments() {
      for (const { count, bytes } of pages) {
        await order.run((queue) => queue.write(slots, bytes));
        yield { slots, count };
      }
    },
  };
  let idle = Promise.resolve();
  // A port that runs queries on these pages, in chunks of the size asked for.
  const port = {
    layoutOf: () => ({ type }),
    endBatch() {},
    submit(query, call) {
      const [pass, cancellation] = [new QueryPass(type, query.label, query.functions), new AbortController()];
      call.onCancel = () => cancellation.abort();
      idle = idle
        .then(() => findingsOf(query, { population, pass, signal: cancellation.signal, chunkRows }))
        .then((findings) => resultOf(query, findings))
        .then(call.resolve, call.reject);
    },
  };
  const living = actors.filter(({ removed }) => !removed).sort((a, b) => ascending(a.key, b.key));
  return {
    Type,
    backend,
    population,
    living,
    silo: new PortClient({ port, clock: systemClock, telemetry: NO_TELEMETRY }),
  };
}

/** What `scan` gives for these actors, worked out plainly. */
function columnsOf({ key, state }, actors, fields = Object.keys(state)) {
  const column = (shape, values) => {
    if (shape.kind === 'array') return column(shape.of, values.flat());
    if (shape.kind === 'text') return values;
    if (shape.kind === 'scalar') return columnClass(shape.storage).from(values);
    const part = (name) => values.map((value) => value[name]);
    return Object.fromEntries(Object.entries(shape.fields).map(([name, field]) => [name, column(field, part(name))]));
  };
  const chosen = structShape(Object.fromEntries(fields.map((name) => [name, state[name]])), 'state');
  const [keys, states] = [actors.map((each) => each.key), actors.map((each) => each.state)];
  return { keys: column(key, keys), state: column(chosen, states) };
}

const ranked = (living, by) =>
  living.toSorted((a, b) => isNaN(by(a)) - isNaN(by(b)) || ascending(by(b), by(a)) || ascending(a.key, b.key));

const STATE = {
  level: f32,
  on: bool,
  debt: i64,
  recent: array(i16, 3),
  place: struct({ x: f64, path: array(struct({ turn: u8, at: u64 }), 2) }),
};
const exactly = (length, element) => fc.array(element, { minLength: length, maxLength: length });
const STATES = fc.record({
  level: fc.constantFrom(0, -0, 1.5, -2, 7, NaN, Infinity),
  on: fc.boolean(),
  debt: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  recent: exactly(3, fc.integer({ min: -32768, max: 32767 })),
  place: fc.record({
    x: fc.double({ noNaN: true }),
    path: exactly(2, fc.record({ turn: fc.nat(255), at: fc.bigInt(0n, 2n ** 64n - 1n) })),
  }),
});

const KEYS = [
  ['dense', dense(4500), fc.nat(4499), [0, 4499], { chunkRows: 4200 }],
  ['i8', i8, fc.integer({ min: -128, max: 127 }), [0, -128, 127], {}],
  ['u32', u32, fc.nat(2 ** 32 - 1), [0, 2 ** 32 - 1], {}],
  ['i32', i32, fc.integer(), [0, -1], { chunkRows: 200 }],
  ['u64', u64, fc.bigInt(0n, 2n ** 64n - 1n), [0n, 2n ** 64n - 1n], { segments: 2 }],
  ['i64', i64, fc.bigInt(-70_000n, 70_000n), [0n, -(2n ** 63n), 2n ** 63n - 1n], { segments: 3 }],
  ['text', text(10), fc.stringMatching(/^(user-)?[a-c]{0,5}$/), ['', 'zzzzzzzzzz'], { segments: 2 }],
];

const numbered = (values) => values.map((value, key) => ({ key, state: { value } }));
const valueOf = ({ state }) => state.value;

describe.each(ENGINE_DEVICES)('on %s', (device) => {
  describe.each(thinned(device, device === 'opencl' ? [6] : [0, 5, 6], KEYS))(
    'with %s keys',
    (_, key, keys, edges, layout) => {
      const contract = { key, state: STATE };
      const distinct = [...new Set([...sample(keys, 600), ...edges])];
      const states = sample(STATES, distinct.length);
      const actors = distinct.map((key, i) => ({ key, state: states[i], removed: i % 11 === 5 && i < 500 }));
      const [, outcast] = edges;
      const where = ({ key, state }) => key !== outcast && (state.on || state.recent[1] > 9000);

      test('scan, count and liveKeys give the actors that exist, in key order', async () => {
        const { silo, Type, living, population } = await populate(device, contract, actors, layout);
        const passing = living.filter(where);
        expect(await silo.scan(Type)).toEqual(columnsOf(contract, living));
        expect(assembleColumn(key, [await liveKeys(population)])).toEqual(columnsOf(contract, living).keys);
        expect([await silo.count(Type), await silo.count(Type, where)]).toEqual([living.length, passing.length]);
        for (const limit of [0, 3, passing.length - 1, Infinity]) {
          const fields = ['recent', 'on'];
          expect(await silo.scan(Type, where, { limit, fields })).toEqual(
            columnsOf(contract, passing.slice(0, limit), fields),
          );
        }
      });

      test('top breaks ties by key, and sum, min and max see every segment', async () => {
        const { silo, Type, living } = await populate(device, contract, actors, layout);
        const debt = ({ state }) => state.debt;
        for (const [k, by, Values, filter] of [
          [5, () => 1, Float64Array],
          [300, ({ state }) => state.level, Float64Array],
          [1000, ({ state }) => state.level, Float64Array, where],
          [9, ({ state }) => state.place.x, Float64Array, where],
          [320, debt, BigInt64Array],
          [7, ({ state }) => state.debt >> 30n, BigInt64Array],
          [7, ({ state }) => state.debt >> 60n, BigInt64Array],
        ]) {
          const best = ranked(living.filter(filter ?? Boolean), by).slice(0, k);
          expect(await silo.top(Type, k, by, { where: filter, fields: ['debt'] })).toEqual({
            ...columnsOf(contract, best, ['debt']),
            values: Values.from(best, by),
          });
        }
        const debts = living.filter(where).map(debt).sort(ascending);
        const answers = await Promise.all(['sum', 'min', 'max'].map((query) => silo[query](Type, debt, { where })));
        expect(answers).toEqual([debts.reduce((a, b) => a + b), debts[0], debts.at(-1)]);
      });
    },
  );

  test('a limit picks the first among long keys that start alike, and among values that rise with the slot', async () => {
    const contract = { key: text(90), state: { value: u32 } };
    const actors = Array.from({ length: 700 }, (_, value) => ({
      key: `${'x'.repeat(value % 5 ? 70 : 34)}y${(value * 7919) % 1000}`,
      state: { value },
    }));
    const { silo, Type, living } = await populate(device, contract, actors, { chunkRows: 800 });
    for (const limit of [1, 10]) {
      expect(await silo.scan(Type, undefined, { limit })).toEqual(columnsOf(contract, living.slice(0, limit)));
      expect(await silo.top(Type, limit, valueOf)).toMatchObject(
        columnsOf(contract, actors.toReversed().slice(0, limit)),
      );
    }
  });

  test('a type with no actors, or no state, has empty answers of the right kinds', async () => {
    const contract = { key: u64, state: STATE };
    const { silo, Type, population } = await populate(device, contract, []);
    expect(await silo.scan(Type)).toEqual(columnsOf(contract, []));
    expect(await liveKeys(population)).toEqual(new BigUint64Array());
    expect(await silo.top(Type, 3, ({ key }) => key)).toEqual({
      ...columnsOf(contract, []),
      values: new BigInt64Array(),
    });
    expect(await silo.count(Type)).toBe(0);
    expect(await silo.sum(Type, ({ state }) => state.level)).toBe(0);
    expect(await silo.sum(Type, ({ state }) => state.debt)).toBe(0n);
    expect(await silo.min(Type, ({ state }) => state.level)).toBeUndefined();
    expect(await silo.max(Type, ({ state }) => state.debt)).toBeUndefined();

    const bare = await populate(
      device,
      { key: dense(9), state: {} },
      [2, 7].map((key) => ({ key, state: {} })),
    );
    expect(await bare.silo.scan(bare.Type, ({ key }) => key > 2)).toEqual({ keys: Uint32Array.of(7), state: {} });
  });

  test('sums are exact and rounded once, and min and max are those of Math', async () => {
    const [MAX, MIN] = [Number.MAX_VALUE, Number.MIN_VALUE];
    const doubles = sample(fc.double({ noNaN: true, noDefaultInfinity: true }), 400);
    const cases = [
      [[1e100, 1, -1e100], 1],
      [Array(10).fill(0.1), 1],
      [[2 ** 53, 1], 2 ** 53],
      [[2 ** 53, 1, MIN], 2 ** 53 + 2],
      [[-(2 ** 53), -3], -(2 ** 53) - 4],
      [[MAX, MAX, -MAX], MAX],
      [[MAX, 2 ** 970], Infinity],
      [[MAX, 2 ** 970, -MIN], MAX],
      [[MIN, MIN, 2 ** -1022], 2 ** -1022 + 2 * MIN],
      [[-MIN], -MIN],
      [[0, -0], 0],
      [[-0], 0],
      [[-Infinity, MAX], -Infinity],
      [[Infinity, 1], Infinity],
      [[Infinity, -Infinity], NaN],
      [[1, NaN, Infinity], NaN],
      [[...doubles, Math.PI, ...doubles.map((value) => -value)], Math.PI],
      ...doubles.slice(0, 8).map((value) => [[value, value / 3], value + value / 3]),
    ];
    const actors = cases
      .flatMap(([values], set) => values.map((value) => ({ value, set })))
      .map((state, key) => ({ key, state }));
    for (const [set, [values, sum]] of cases.entries()) {
      const own = actors.filter(({ state }) => state.set === set);
      const { silo, Type } = await populate(device, { key: u32, state: { value: f64 } }, own);
      const answers = await Promise.all(['sum', 'min', 'max'].map((query) => silo[query](Type, valueOf)));
      expect(answers).toEqual([sum, Math.min(...values), Math.max(...values)]);
    }
  });

  test('bigints may span both i64 and u64, and booleans count as 0 or 1', async () => {
    const values = [2n ** 64n - 1n, 5n, 2n ** 64n - 2n, 0n];
    const { silo, Type } = await populate(device, { key: dense(4), state: { value: u64 } }, numbered(values));
    const spanning = ({ state }) => (state.value === 5n ? -(2n ** 63n) : state.value);
    expect(await silo.sum(Type, spanning)).toBe(2n ** 65n - 3n - 2n ** 63n);
    expect([await silo.min(Type, spanning), await silo.max(Type, spanning)]).toEqual([-(2n ** 63n), values[0]]);
    expect((await silo.top(Type, 3, spanning)).values).toEqual(BigUint64Array.of(values[0], values[2], 0n));
    await expect(silo.top(Type, 4, spanning)).rejects.toMatchObject({ code: 'VALUE_OUT_OF_RANGE' });
    expect(await silo.sum(Type, ({ state }) => state.value > 0n)).toBe(3);
    expect(await silo.sum(Type, ({ key }) => key > 1 && key / 2)).toBe(2.5);
    expect(await silo.min(Type, ({ key }) => key > 0)).toBe(0);
  });

  test('a function that fails rejects with the error of the lowest key, and the next query works', async () => {
    const contract = { key: dense(600), state: { value: u64, list: array(u8, 2) } };
    const actors = Array.from({ length: 600 }, (_, key) => ({ key, state: { value: 2n ** 63n, list: [1, 2] } }));
    const { silo, Type } = await populate(device, contract, actors, { chunkRows: 300 });
    const picky = ({ key, state }) => {
      if (key === 400) throw new Error('no');
      return state.list[key > 400 ? key : 0] > 0;
    };
    await expect(silo.scan(Type, picky, { limit: 1 })).rejects.toMatchObject({
      code: 'HANDLER_THREW',
      reason: 'no',
      message: expect.stringMatching(/^scan\(Thing\) threw: no \(key 400, .*queries\.test\.ts:\d+:\d+\)$/),
    });
    for (const [of, code] of [
      [({ key, state }) => state.list[key], 'INDEX_OUT_OF_RANGE'],
      [({ state }) => state.value * 2n, 'VALUE_OUT_OF_RANGE'],
      [() => 2n ** 70n, 'VALUE_OUT_OF_RANGE'],
      [({ key }) => (key > 5 ? key : undefined), 'VALUE_OUT_OF_RANGE'],
      [({ key }) => (key > 5 ? 1n : 1), 'VALUE_OUT_OF_RANGE'],
      [({ state }) => state.list, 'VALUE_OUT_OF_RANGE'],
      [({ state }) => (state.value = 1n), 'COMPILE_ERROR'],
      [({ state }) => state.list[0]++, 'COMPILE_ERROR'],
    ]) {
      await expect(silo.sum(Type, of), String(of)).rejects.toMatchObject({ code });
    }
    expect(await silo.sum(Type, ({ key, state }) => state.list[key], { where: ({ key }) => key < 2 })).toBe(3);
  });

  // This builds dozens of programs, and what it tests lies above the back ends.
  const unlessSlow = device !== 'cpu' && !IS_FULL ? (name) => leaveOut(name, ONLY_IN_FULL) : test;

  unlessSlow('captured values are read at the call, and old programs are released', async () => {
    const { silo, Type, backend } = await populate(device, { key: u32, state: { value: u8 } }, numbered([10, 20, 30]));
    const load = backend.load.bind(backend);
    const releases = [];
    const loads = vi.spyOn(backend, 'load').mockImplementation((kernel) => {
      const program = load(kernel);
      releases.push(vi.spyOn(program, 'release'));
      return program;
    });
    // An array that is indexed at run time is compiled in.
    const thresholds = [0, 0];
    const above = ({ state }) => state.value > thresholds[state.value & 1];
    const counts = [];
    for (let threshold = 0; threshold < MAX_PROGRAMS + 8; threshold++) {
      thresholds.fill(threshold);
      counts.push(silo.count(Type, above));
    }
    expect(await Promise.all(counts)).toEqual(counts.map((_, at) => [10, 20, 30].filter((value) => value > at).length));
    expect(releases.filter(({ mock }) => mock.calls.length === 0)).toHaveLength(MAX_PROGRAMS);

    loads.mockClear();
    await silo.count(Type, above);
    expect(loads).not.toHaveBeenCalled();
  });

  test('only the chosen fields of the chosen actors are copied back, even if all values tie', async () => {
    const actors = sample(fc.nat(255), 3000).map((value, i) => ({ key: 7 * (3000 - i), state: { value, more: 1 } }));
    const { silo, Type, population } = await populate(device, { key: u32, state: { value: u8, more: f64 } }, actors);
    let reads;
    await population.order.run((queue) => void (reads = vi.spyOn(queue, 'read')));
    const { keys } = await silo.top(Type, 2, ({ state }) => state.more, { fields: ['value'] });
    expect(keys).toEqual(Uint32Array.of(7, 14));
    expect(await silo.scan(Type, undefined, { limit: 2, fields: [] })).toEqual({ keys, state: {} });
    expect(Math.max(...reads.mock.calls.map(([target]) => target.length))).toBeLessThan(actors.length);
  });
});

describe('on the CPU alone', () => {
  test('a loop that never ends is an error, and is not run for every actor', async () => {
    const contract = { key: u32, state: { value: u8 } };
    const { silo, Type } = await populate('cpu', contract, numbered(Array(50_000).fill(1)));
    const endless = ({ state }) => {
      while (state.value > 0);
      return true;
    };
    await expect(silo.count(Type, endless)).rejects.toMatchObject({
      code: 'STEP_BUDGET_EXCEEDED',
      message: expect.not.stringContaining('implement()'),
    });
  });

  test.each([[5_000_000], [10_000]])('one that is given up stops, at %i steps for each actor', async (steps) => {
    const contract = { key: dense(100_000), state: { value: u8 } };
    const { silo, Type, population } = await populate('cpu', contract, numbered(Array(100_000).fill(1)));
    const slow = ({ key }) => {
      let x = key;
      for (let i = 0; i < steps; i++) x = Math.sin(x) + Math.exp(Math.cos(x)) + Math.atan(x) + Math.cbrt(x);
      return x;
    };
    const stopping = new AbortController();
    const { run } = population.order;
    let runs = 0;
    // The first run fills the slots, and the second is the only chunk.
    vi.spyOn(population.order, 'run').mockImplementation((work) =>
      run.call(population.order, (queue) => (++runs === 2 && stopping.abort(), work(queue))),
    );
    await expect(silo.max(Type, slow, { signal: stopping.signal })).rejects.toMatchObject({ code: 'ABORTED' });
    expect(await silo.count(Type, ({ key }) => key % 2 === 0)).toBe(50_000);
  });

  test('a large query runs on the workers, and gives its memory back', async () => {
    const values = Array.from({ length: 1_200_000 }, (_, key) => (key * 7919) % 251);
    const contract = { key: dense(values.length), state: { value: u8 } };
    const { silo, Type, backend } = await populate('cpu', contract, numbered(values));
    const before = backend.allocatedBytes;
    expect(await silo.sum(Type, valueOf)).toBe(values.reduce((a, b) => a + b));
    const { keys } = await silo.top(Type, 200_000, valueOf, { fields: [] });
    const best = Uint32Array.from(values.keys()).sort((a, b) => values[b] - values[a] || a - b);
    expect(keys.length).toBe(200_000);
    expect(keys.findIndex((key, row) => key !== best[row])).toBe(-1);
    expect(backend.allocatedBytes - before).toBeLessThan(values.length * 8);
  });

  test('bad arguments reject and say what to pass', async () => {
    const { silo, Type } = await populate('cpu', { key: u32, state: { value: u8 } }, numbered([1]));
    for (const [call, problem] of [
      [silo.scan(Type, { limit: 1 }), '`where` is'],
      [silo.scan(Type, async () => true), 'not async'],
      [silo.scan(Type, undefined, { limit: -1 }), 'limit is -1'],
      [silo.scan(Type, undefined, { fields: 'value' }), 'fields is'],
      [silo.scan(Type, undefined, { fields: ['toString'] }), 'no field'],
      [silo.count(Type, undefined, null), 'the options are null'],
      [silo.sum(Type), '`of` is undefined'],
      [silo.min(Type, valueOf, { were: valueOf }), 'no option'],
      [silo.max(Type, valueOf, { timeoutMs: '1' }), 'timeoutMs'],
      [silo.top(Type, 1.5, valueOf), 'k is 1.5'],
      [silo.top(Type, NaN, valueOf), 'k is NaN'],
    ].map(([call, problem]) => [call.catch((error) => error), problem])) {
      expect(await call).toMatchObject({ code: 'INVALID_ARGUMENT', message: expect.stringContaining(problem) });
    }
  });
});
