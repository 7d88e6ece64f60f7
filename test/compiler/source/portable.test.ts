import { actor, array, dense, f32, f64, kernel, startSilo, struct, text, u32, u64 } from 'gpu-actors';
import { describe, expect, test } from 'vitest';
import { compileTime } from '../../../src/compiler/intrinsics.js';
import { sourceOf } from '../../../src/compiler/source/parse.js';
import { BUILTINS } from '../../../src/compiler/source/portable/builtins.js';
import { toPortable } from '../../../src/compiler/source/portable/export.js';
import { fromPortable, PORTABLE_LIMITS } from '../../../src/compiler/source/portable/import.js';
import { stubContentsOf } from '../../../src/compiler/source/portable/stubs.js';
import { definitionOf } from '../../../src/device/kernel.js';
import { portableQuery } from '../../../src/engine/query/portable.js';
import { actorShapeOf } from '../../../src/schema/actor.js';
import { reviveActor } from '../../../src/schema/revive.js';
import * as lookups from '../language/lookups.js';
import * as programs from '../language/programs.js';
import * as temporaries from '../language/temporaries.js';

const groups = { ...programs, lookups, temporaries };
const PARAMS = { xs: array(f64) };

function portableOf(body) {
  const { code, captures } = definitionOf(kernel(PARAMS, body)).origin;
  return structuredClone(toPortable([code.fn], captures));
}

const machineOf = (body) => definitionOf(kernel(PARAMS, body)).routine().machine;
const written = (source, scope = [], ...nodes) => ({
  functions: [{ node: 0 }],
  nodes: [{ kind: 'function', source, scope }, ...nodes],
});
const codeOf = (action) => {
  try {
    return void action();
  } catch (error) {
    return error.code ?? error;
  }
};

/** Equal kernels share one machine form. */
function expectSameCode(body) {
  expect(machineOf(fromPortable(portableOf(body))[0]) === machineOf(body)).toBe(true);
}

test.each(Object.keys(groups))('%s compile to the same code after the journey', (group) => {
  const functions = Object.values(groups[group]);
  expectSameCode((i, { xs }) => (xs[i] = functions[i](xs[i])));
});

test('so do instances, symbols, cycles and tables of rows', () => {
  class Gain {
    static base = 3;
    factor = 2;
    get double() {
      return 2 * this.factor;
    }
    apply(x) {
      return x * this.double + Gain.base;
    }
  }
  const [gain, FAST] = [new Gain(), Symbol()];
  const loop = { mode: FAST, size: 4 };
  loop.self = loop;
  const rows = [[{ a: 1, b: 2 }], [{ a: 3, b: 4 }]];
  expectSameCode((i, { xs }) => {
    const copy = { ...gain };
    xs[i] = gain.apply(xs[i]) + (copy.double ?? 7) + (loop.self.self.mode === FAST ? loop.size : 0) + rows[i][0].b;
  });
});

test('only what the compiler read is sent', () => {
  const config = { gain: 2, debug: false, password: 'secret one' };
  const other = 'secret two';
  const sent = portableOf((i, { xs }) => (xs[i] *= config.debug ? other.length : config.gain));
  expect(JSON.stringify(sent)).toContain('["gain",2]');
  expect(JSON.stringify(sent)).not.toContain('secret');
});

test("a query's functions run in a silo that has only their data", async () => {
  const Cell = actor('Cell', { key: dense(9), state: { n: u32 }, messages: { set: { args: { n: u32 } } } });
  const cells = Cell.implement({ set: ({ state }, { n }) => void (state.n = n) });
  await using silo = await startSilo({ actors: [cells], device: 'cpu' });
  await silo.many(Cell, Uint32Array.of(1, 2, 3)).set({ n: Uint32Array.of(10, 20, 30) });
  const [least, weights] = [15, Float32Array.of(0, 1, 2, 3)];
  const functions = { where: ({ state }) => state.n > least, value: ({ key, state }) => state.n * weights[key] };
  const [where, value] = fromPortable(structuredClone(portableQuery(actorShapeOf(Cell), 'sum', functions)));
  expect(await silo.sum(Cell, value, { where })).toBe(130);
  expect(codeOf(where)).toBe('UNSUPPORTED');
});

test('a contract comes back as it was', () => {
  const shape = actorShapeOf(
    actor('Full', {
      key: text(8),
      state: { at: struct({ xy: array(f32, 2) }), n: u64 },
      messages: { a: {}, b: { args: { k: dense(3) }, returns: array(text(4), 2), readonly: true } },
      tables: { weights: array(f32) },
      events: { moved: { by: f64 } },
      version: 3,
    }),
  );
  const json = JSON.stringify(shape);
  expect(JSON.stringify(actorShapeOf(reviveActor(JSON.parse(json))))).toBe(json);
});

describe('from a sender that is not trusted', () => {
  test.each([
    ['no object', null],
    ['a link past the end', { functions: [{ node: 1 }], nodes: [] }],
    ['a link by name', written('() => x', [['x', { node: 'length' }]])],
    ['an object in place of a link', written('() => x', [['x', { a: 1 }]])],
    ['a root that is no function', { functions: [{ node: 0 }], nodes: [{ kind: 'symbol' }] }],
    ['an intrinsic', written('() => f()', [['f', { node: 1 }]], { kind: 'builtin', name: 'compileTime' })],
    ['eval', written('() => f()', [['f', { node: 1 }]], { kind: 'builtin', name: 'eval' })],
    ['a statement', written('process.exit()')],
    ['source that closes its wrapper', written('() => 1){} //')],
    ['two classes', written('class {}, b = class {}')],
    ['a fact of the wrong type', written('() => 1', [], { kind: 'object', facts: [['keys', 1]] })],
    [
      'a name that is no text',
      written(
        '() => 1',
        [],
        { kind: 'object', facts: [['keys', { node: 2 }]] },
        { kind: 'list', items: [{ node: 1 }] },
      ),
    ],
    ['an unknown fact', written('() => 1', [], { kind: 'object', facts: [['constructor', 1]] })],
    ['two methods', written('a() {}, b() {}')],
  ])('%s is refused', (_, portable) => expect(codeOf(() => fromPortable(portable))).toBe('INVALID_ARGUMENT'));

  test.each([
    ['source', written(`() => 1${' '.repeat(PORTABLE_LIMITS.sourceCharacters)}`)],
    ['nesting', written(`() => ${'('.repeat(1e5)}1${')'.repeat(1e5)}`)],
    ['nodes', { functions: [], nodes: new Array(PORTABLE_LIMITS.nodes + 1) }],
    ['values', { functions: [], nodes: [{ kind: 'list', items: new Float64Array(PORTABLE_LIMITS.values + 1) }] }],
  ])('too much %s is refused', (_, portable) => expect(codeOf(() => fromPortable(portable))).toBe('LIMIT_EXCEEDED'));

  test.each(['process.pid', 'globalThis.x', 'Math.PI', '"".constructor.constructor("x")()', 'E.prepareStackTrace(1)'])(
    '%s does not compile',
    (expression) => {
      const error = { kind: 'builtin', name: 'Error' };
      const [body] = fromPortable(written(`(i, { xs }) => (xs[i] = ${expression})`, [['E', { node: 1 }]], error));
      expect(codeOf(() => machineOf(body))).toBe('COMPILE_ERROR');
    },
  );

  test("no chain of fields leads to one of this process's functions that has source", () => {
    const Empty = actor('Empty', { key: u32, state: {}, messages: {} });
    const nodes = [
      ...Array.from(BUILTINS.keys(), (name) => ({ kind: 'builtin', name })),
      { kind: 'object' },
      { kind: 'symbol' },
      { kind: 'type', type: struct({ a: array(f32, 2) }) },
      { kind: 'actor', actor: actorShapeOf(Empty) },
    ];
    const scope = nodes.map((_, i) => [`v${i}`, { node: i + 1 }]);
    const [fn] = fromPortable(written('() => {}', scope, ...nodes));
    const reached = new Set([fn, 'text', ...Object.values(stubContentsOf(fn).scope)]);
    for (const value of reached) {
      for (let holder = Object(value); holder; holder = Object.getPrototypeOf(holder)) {
        for (const name of Object.getOwnPropertyNames(holder))
          codeOf(() => Object(value[name]) === value[name] && reached.add(value[name]));
      }
    }
    const withSource = [...reached].filter(
      (value) => typeof value === 'function' && !stubContentsOf(value) && !sourceOf(value).includes('[native code]'),
    );
    expect(reached).toContain(Function);
    expect(withSource).toEqual([]);
    expect([...BUILTINS.values()]).not.toContain(compileTime);
  });
});
