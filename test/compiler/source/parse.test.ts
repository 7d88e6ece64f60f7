import { runInThisContext } from 'node:vm';
import { expect, test } from 'vitest';
import { parseFunction } from '../../../src/compiler/source/parse.js';

const evaluate = (code) => runInThisContext(`(${code})`);
const bodyOf = ({ text, node }) => text.slice(node.body.start, node.body.end);

test.each([
  ['x => x + 1', 'x + 1'],
  ['async (x) => { await x }', '{ await x }'],
  ['function (x) { return x }', '{ return x }'],
  ['function* () { yield 1 }', '{ yield 1 }'],
  ['function (a, a) { with (a) return 010 }', '{ with (a) return 010 }'],
  ['function () { "use strict"; return 1 }', '{ "use strict"; return 1 }'],
  ['(await, yield) => await + yield', 'await + yield'],
  ['(function () { return () => new.target })()', 'new.target'],
  ['{ m() { return () => super.x } }.m()', 'super.x'],
  ['{ add(x) { return 010 } }.add', '{ return 010 }'],
  ['{ "a b"(x) { return x } }["a b"]', '{ return x }'],
  ['{ 7(x) { return x } }[7]', '{ return x }'],
  ['{ ["a" + "b"](x) { return x } }.ab', '{ return x }'],
  ['{ function(x) { return x } }.function', '{ return x }'],
  ['{ class(x) { return x } }.class', '{ return x }'],
  ['{ async(x) { return x } }.async', '{ return x }'],
  ['Object.getOwnPropertyDescriptor({ get a() { return 1 } }, "a").get', '{ return 1 }'],
  ['class { static m() { return super.m() } }.m', '{ return super.m() }'],
  ['new (class { #n; m(o) { return #n in o && this.#n } })().m', '{ return #n in o && this.#n }'],
  ['new (class { #m() { return 1 } m = this.#m })().m', '{ return 1 }'],
  ['new Function("a", "return a // note")', '{\nreturn a // note\n}'],
])('reads %s', (code, body) => {
  const fn = evaluate(code);
  const parsed = parseFunction(fn);
  expect(parsed.fn).toBe(fn);
  expect(bodyOf(parsed)).toBe(body);
  expect(parsed.node.id?.name).toBe(code.startsWith('new Function') ? 'anonymous' : undefined);
});

test('a named function keeps its name, whatever its toString says', () => {
  const fn = Object.assign(evaluate('function twice(x) { return 2 * x }'), { toString: () => 'other' });
  expect(parseFunction(fn).node.id.name).toBe('twice');
});

test.each([
  'Math.sin',
  '(() => 1).bind(null)',
  'new Proxy(() => 1, {})',
  'class {}',
  'class A extends Object { m() {} }',
  'Object.getOwnPropertyDescriptor(Map.prototype, "size").get',
])('gives nothing for %s', (code) => {
  expect(parseFunction(evaluate(code))).toBeUndefined();
});

test('closures of one source share a tree and keep their own function', () => {
  const [a, b] = [1, 2].map((factor) => (x) => x * factor);
  expect(parseFunction(a).node).toBe(parseFunction(b).node);
  expect(parseFunction(b).fn).toBe(b);
});

test.each([
  ['long', `() => "${'x'.repeat(1 << 20)}"`, /characters of source/],
  ['deep', `(x) => x${' + x'.repeat(100_000)}`, /nested too deeply/],
])('refuses source that is too %s', (_, code, message) => {
  const fn = evaluate(code);
  expect(() => parseFunction(fn)).toThrow(
    expect.objectContaining({ code: 'LIMIT_EXCEEDED', message: expect.stringMatching(message) }),
  );
});
