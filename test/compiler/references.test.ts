import fc from 'fast-check';
import { actor, array, f64, groupKernel, kernel, struct, text, u32 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { draftOf } from '../../src/compiler/intrinsics.js';
import { fromPortable } from '../../src/compiler/source/portable/import.js';
import { definitionOf } from '../../src/device/kernel.js';
import { zeros } from '../engine/reference/values.js';
import { ALL_DEVICES, DEVICES } from '../support/devices.js';
import { start } from '../support/silo.js';
import { referenceProgram, State } from './differential/references.js';
import { deviceFor } from './language/harness.js';
import { testEach } from './slow-cases.js';

const INPUTS = [0, 1, 2, 3, 7];
const ORIGIN = { x: 0, y: 0 };

/** As from another process, so that a compile error does not turn the debugger on to find its line, which is slow. */
const fromSource = (source) =>
  fromPortable({
    functions: [{ node: 0 }],
    nodes: [
      { kind: 'function', source, scope: [['ORIGIN', { node: 1 }]] },
      { kind: 'object', fields: Object.entries(ORIGIN), hidden: [] },
    ],
  })[0];

/** Runs a function of a `State` and a number. A handler has its state's structs in registers, and a kernel in memory. */
function kernelOf(source, inRegisters) {
  const f = fromSource(source);
  return kernel({ states: array(State), xs: array(f64) }, (i, { states, xs }) => {
    xs[i] = f(inRegisters ? draftOf(states[i]) : states[i], xs[i]);
  });
}

async function expectAgreement(device, source, inRegisters) {
  using states = await device.allocate(State, INPUTS.length);
  const xs = Float64Array.from(INPUTS);
  await device.run(kernelOf(source, inRegisters), xs.length, { states, xs });
  const inNode = (x) => new Function('ORIGIN', `return ${source}`)({ ...ORIGIN })(zeros(State), x);
  expect([...xs], source).toEqual(INPUTS.map(inNode));
}

const KEEP_THE_OLD_VALUE = {
  'a struct': 's.at.x = 1; const before = s.at; s.at = { x, y: 0 }; return before.x * 100 + s.at.x;',
  'a swap': `s.ps[0].x = 1; s.ps[1].x = 2; let held;
    for (let i = 0; i < x; i++) { held = s.ps[0]; s.ps[0] = { ...s.ps[1] }; s.ps[1] = { ...held }; }
    return s.ps[0].x * 10 + s.ps[1].x;`,
  'aliases, only if theirs is the element': `const p = s.ps[0], q = s.ps[x & 1], { xs } = s.boxes[1];
    s.ps[(x >> 1) & 1] = { x: 5, y: 0 }; s.boxes[x & 1] = { inner: { ...q }, xs: [3, 4] }; p.x++; xs[0] += 10;
    return q.x + 10 * s.ps[0].x + 100 * s.boxes[1].xs[0] + 10000 * xs[0];`,
  'a part of an old value': `const { box } = s, { inner } = box;
    s.box = { inner: { x: 1, y: 1 }, xs: [1, 1] }; box.inner.x = x; box.inner = { x: 9, y: 9 };
    return inner.x * 100 + box.inner.x * 10 + s.box.inner.x;`,
  'a search': `s.ps[1].y = x; let best = null; for (const p of s.ps) if (!best || p.y > best.y) best = p;
    for (let i = 0; i < 2; i++) s.ps[i] = { x: 0, y: 50 }; return best.y;`,
  'a loop over an array': 's.xs[1] = x; let sum = 0; for (const y of s.xs) { s.xs = [7, 7]; sum += y; } return sum;',
  'the target of an assignment': 's.at.x = ((s.at = { x: 1, y: 0 }), x); return s.at.x;',
};

const HARMLESS = {
  'paths that exclude each other': 'if (x > 2) { s.box.inner = ORIGIN; return 0; } return (s.box.inner.x += x);',
  'another field of a stored object': 'const o = { x, y: 2 }; s.ps[0] = o; s.ps[0].y++; return o.x + s.ps[0].y;',
  'a new object in each iteration': `for (let i = 0; i < 2; i++) { const o = { x, y: i }; s.ps[i] = o; }
    s.ps[0].x++; return s.ps[0].x + s.ps[1].x;`,
  'a choice of structs': 'const p = x & 1 ? s.at : s.box.inner; p.x = 4; return s.at.x;',
};

describe.each(ALL_DEVICES)('on %s', (name) => {
  const device = deviceFor(name);
  const inTurn = (bodies) => `(s, x) => [${bodies.map((body) => `() => { ${body} }`)}].map((f) => f())
    .reduce((sum, y) => (sum * 31 + y) % 1000003)`;

  testEach([true, false], (inRegisters) => !inRegisters && !DEVICES.includes(name))(
    'a reference keeps the old value, with registers: %s',
    async (inRegisters) => {
      await expectAgreement(await device(), inTurn(Object.values(KEEP_THE_OLD_VALUE)), inRegisters);
    },
  );

  test('a lane keeps the old value of shared memory, and of its own', async () => {
    const Point = struct({ x: f64 });
    const body = (group, { out }) => {
      const [tile, own] = [group.shared(Point, 4), group.perLane(Point)];
      group.each((lane) => {
        const steps = new Float64Array(2);
        for (let i = 0; i < 2; i++) {
          const [p, q] = [tile[lane], own[lane]];
          tile[lane] = { x: p.x + 1 };
          own[lane] = { x: q.x + lane };
          steps[i] = p.x * 10 + q.x;
        }
        out[lane] = steps[0] + steps[1];
      });
    };
    const out = new Float64Array(4);
    await (await device()).run(groupKernel({ out: array(f64) }, body, { groupSize: 4 }), 1, { out });
    expect([...out]).toEqual([10, 11, 12, 13]);
  });
});

describe.each(DEVICES)('on %s', (name) => {
  const device = deviceFor(name);

  // GPU_ACTORS_TEST_PROGRAMS sets the count.
  test('random programs agree with Node, but for a few that are refused', async () => {
    const numRuns = Number(process.env.GPU_ACTORS_TEST_PROGRAMS ?? (name === 'cpu' ? 20 : 2));
    let refused = 0;
    const agrees = (source, inRegisters) =>
      device()
        .then((opened) => expectAgreement(opened, source, inRegisters))
        .catch((error) => {
          if (!/cannot keep the old value|JavaScript would share it, where/.test(error.message)) throw error;
          refused++;
        });
    const seed = name === 'cpu' ? 1 : 2;
    await fc.assert(fc.asyncProperty(referenceProgram, fc.boolean(), agrees), { seed, numRuns, endOnFailure: true });
    expect(refused).toBeLessThanOrEqual(numRuns / 2);
  });
});

test('a turn that fails after moving a reference changes nothing', async () => {
  const Entry = struct({ name: text(8), xs: array(f64, 2) });
  const Log = actor('Log', {
    key: u32,
    state: { last: Entry },
    messages: { put: { args: { name: text(8), x: f64 }, returns: Entry } },
  });
  const logs = Log.implement({
    put({ state }, { name, x }) {
      const before = state.last;
      state.last = { name, xs: [x, before.xs[0]] };
      before.xs[1] = -1;
      if (x < 0) throw new Error('negative');
      return before;
    },
  });
  const log = (await start({ actors: [logs], device: 'cpu' })).get(Log, 1);
  await log.put({ name: 'one', x: 1 });
  await expect(log.put({ name: 'bad', x: -1 })).rejects.toMatchObject({ reason: 'negative' });
  expect(await log.put({ name: 'two', x: 2 })).toEqual({ name: 'one', xs: Float64Array.of(1, -1) });
});

describe.each([true, false])('with registers: %s', (inRegisters) => {
  const compile = (body) => definitionOf(kernelOf(`(s, x) => { ${body} }`, inRegisters)).routine().machine;

  test.each([
    ...Object.values(HARMLESS),
    'const p = s.ps[0]; s.ps[1] = { ...p }; return p.x;',
    'const { xs } = s; s.box.xs = [x, x]; s.rows[0] = [x, x]; return xs[0];',
    'const p = s.at; if (x) s.at = { x, y: x }; else return p.x; return 0;',
    'let p; for (let i = 0; i < x; i++) { p = s.ps[i]; s.ps[1 - i] = { x: p.y, y: p.x }; } return 0;',
  ])('nothing is saved or refused for %s', (body) => expect(compile(body).localBytes).toBe(0));

  test.each([
    [/also captured/, 's.at = ORIGIN; s.at.x++;'],
    [/also captured/, 's.ps.fill({ x, y: 0 }); s.ps[0].x++;'],
    [/also captured/, 'const xs = [x, x]; s.xs = xs; s.box = { inner: { x, y: x }, xs }; s.xs.fill(0);'],
    [/also captured/, 'let o = { x, y: 0 }; while (x--) o = { x, y: o.x }; s.at = o; s.at.y++;'],
    [/may have been changed there/, 'const o = { x, y: 0 }; s.ps[x] = o; s.ps[0].x++; return o.x;'],
    [/cannot keep/, 'const p = s.ps[0]; s.ps.sort((a, b) => a.x - b.x); p.x++;'],
    [/cannot keep/, 'const { inner } = s.boxes[0]; s.boxes.sort((a, b) => a.xs[0] - b.xs[0]); return inner.x;'],
    [/cannot keep/, 'const kept = s.ps.filter((p) => p.x); s.ps[0] = { x, y: x }; return kept[0].x;'],
    [
      /cannot keep/,
      'const kept = []; kept.push(s.ps[0]); s.ps[0] = { x, y: x }; kept.push(s.ps[1]); return kept[0].x;',
    ],
    [/changed there/, 'const o = { x, y: 0 }; s.ps[0] = o; s.ps.sort((a, b) => a.x - b.x); s.ps[1].x++; return o.x;'],
    [
      /changed there/,
      'const xs = s.xs.toSorted((a, b) => a - b).filter((y) => y), ys = [...xs]; s.xs = ys; s.xs[0]++; return ys[0];',
    ],
    [/cannot read the array/, 's.xs.sort((a, b) => s.xs[0] * (a - b));'],
    [/no identity/, 's.at = ORIGIN; if (s.at === ORIGIN) return 1;'],
    [/no identity/, 'const p = s.at; s.at = { x, y: x }; if (p === s.at) return 1;'],
    [/has \.z, but its type does not/, 's.at = { x, y: 0, z: 1 }; return s.at.z ?? 0;'],
    [/cannot keep/, 'let v = s.at; while (x--) { const p = s.ps[0]; s.ps[0] = { x, y: x }; v = p; } return v.x;'],
    [
      /cannot keep/,
      'let v = s.at, w = v; while (x--) { w = v; v = s.at; s.at = { x, y: v.x + w.x }; s.at.y += v.x + w.x; }',
    ],
  ])('%s: %s', (pattern, body) => expect(() => compile(`${body} return 0;`)).toThrow(pattern));
});

test('a reference from outside a phase, or to more than local memory holds, is refused', () => {
  const Point = struct({ x: f64 });
  const acrossPhases = (group, { out }) => {
    const tile = group.shared(Point, 1);
    const first = tile[0];
    group.each(() => (tile[0] = { x: 1 }));
    group.each(() => (out[0] = first.x));
  };
  const ZEROS = new Float64Array(5000);
  const large = (i, { rows, out }) => {
    const before = rows[i];
    rows[i] = ZEROS;
    out[i] = before[0];
  };
  for (const made of [
    groupKernel({ out: array(f64) }, acrossPhases, { groupSize: 1 }),
    kernel({ rows: array(array(f64, 5000)), out: array(f64) }, large),
  ]) {
    expect(definitionOf(made).routine).toThrow(/cannot keep the old value[^]*references\.test\.ts[^]*Keep a copy/);
  }
});

describe.each(DEVICES)('on %s, one array that is passed for two parameters', (name) => {
  const device = deviceFor(name);
  const points = (...xs) => ({ x: Float64Array.from(xs), y: new Float64Array(xs.length) });
  const Points = array(struct({ x: f64, y: f64 }));
  const run = async (body, from, to) => {
    const out = new Float64Array(1);
    const source = `(i, { from, to, out }) => { if (i >= from.length) return; ${body} }`;
    await (
      await device()
    ).run(kernel({ from: Points, to: Points, out: array(f64) }, fromSource(source)), 1, { from, to, out });
    return out[0];
  };

  test.each([
    'const p = from[0]; to[0] = { x: 5, y: 5 }; out[0] = p.x;',
    'const p = i ? to[0] : from[0]; to[i] = { x: 5, y: 5 }; out[0] = p.x;',
    'const o = { x: 1, y: 0 }; to[0] = o; from[0].x++; out[0] = o.x;',
    'to[0] = ORIGIN; out[0] = from[0].x++;',
    'to[0] = { x: 0, y: 0, z: 2 }; out[0] = from[0].z ?? 1;',
  ])('is refused, where two arrays are not, for %s', async (body) => {
    const same = points(1, 2);
    await expect(run(body, same, same)).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringMatching(/at args\.to\.x .* at args\.from\.x, so they cannot be the same array/),
    });
    expect(await run(body, points(1, 2), points(3, 4))).toBe(1);
    expect(await run(body, points(), points())).toBe(0);
  });

  test.each([
    'const p = from[0]; to[0] = { x: p.y, y: p.x }; out[0] = from[0].y;',
    'const p = { ...from[0] }; to[0] = { x: 5, y: 5 }; out[0] = p.x;',
    'const p = from[0]; to[1] = { x: 5, y: 5 }; out[0] = p.x;',
    'to[0] = { x: 0, y: 0 }; out[0] = ++from[0].x;',
  ])('works in place for %s', async (body) => {
    const same = points(1, 2);
    expect(await run(body, same, same)).toBe(1);
  });
});
