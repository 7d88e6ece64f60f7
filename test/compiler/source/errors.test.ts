import { findNodeAt } from 'acorn-walk';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { runInThisContext } from 'node:vm';
import { expect, test } from 'vitest';
import { compileError, excerptOf } from '../../../src/compiler/source/errors.js';
import { parseFunction } from '../../../src/compiler/source/parse.js';

const FILE = fileURLToPath(import.meta.url);

function siteOf(fn, type) {
  const source = parseFunction(fn);
  return { source, node: findNodeAt(source.node, undefined, undefined, type).node };
}

function placeOf(code) {
  const lines = readFileSync(FILE, 'utf8').split('\n');
  const line = lines.findIndex((text) => text.includes(code));
  return { line: line + 1, place: `${FILE}:${line + 1}:${lines[line].indexOf(code) + 1}` };
}

function helper(size: number): unknown {
  const seen: Set<number> = new Set([size]);
  return seen;
}
const handlers = {
  add(size: number) {
    return [size as number, helper(size)];
  },
};

test('an error gives the problem, the original line, the remedy and the callers', () => {
  const callers = [siteOf(handlers.add, 'CallExpression')];
  const error = compileError(siteOf(helper, 'NewExpression'), 'No sets.', 'Use an array.', callers);
  const { line, place } = placeOf('new Set(');
  expect(error.code).toBe('COMPILE_ERROR');
  expect(error.message.split('\n')).toEqual([
    'No sets.',
    `  in helper (${place})`,
    '',
    `  ${line} | const seen: Set<number> = new Set([size]);`,
    '     |                           ^',
    '',
    'Use an array.',
    `  called from add (${placeOf('helper(size)').place})`,
  ]);
});

test('a call of an import is located, although the test runner rewrites it', () => {
  const read = (path: string) => [path, readFileSync(path)];
  const site = siteOf(read, 'CallExpression');
  expect(compileError(site, 'No.', 'Do not.').message).toContain(placeOf('readFileSync(path)').place);
  expect(excerptOf(site)).toBe('readFileSync(path)');
});

test('a long chain of callers is cut short', () => {
  const site = siteOf(handlers.add, 'CallExpression');
  const { message } = compileError(site, 'No.', 'Do not.', Array(1000).fill(site));
  expect(message.match(/called from/g)).toHaveLength(5);
  expect(message).toMatch(/and 995 more$/);
});

test('a function with no file still gets an excerpt', () => {
  const site = siteOf((0, eval)('(x) => new Map(x)'), 'NewExpression');
  expect(compileError(site, 'No.', 'Do not.').message).toBe(
    'No.\n  in an anonymous function\n\n   | (x) => new Map(x)\n   |        ^\n\nDo not.',
  );
});

test('of two functions with the same source, the right one is located', () => {
  const pair = runInThisContext('[() => new Map(), () => new Map()]', { filename: 'pair.js' });
  const places = pair.map(
    (fn) => /pair.js:\S+(?=\))/.exec(compileError(siteOf(fn, 'NewExpression'), '', '').message)[0],
  );
  expect(places).toEqual(['pair.js:1:8', 'pair.js:1:25']);
});

test.each(['missing.js.map', 'data:application/json;base64,e30=', 'data:application/json,%7B'])(
  'with the unusable source map %s, the place is that of the code that ran',
  (url) => {
    const fn = runInThisContext(`\r\n() => new Map()\n//# ${'source'}MappingURL=${url}`, { filename: '/none/a.js' });
    expect(compileError(siteOf(fn, 'NewExpression'), '', '').message).toContain('/none/a.js:2:7');
  },
);

test('a minified line is trimmed around the caret, and control characters are blanked', () => {
  const filler = 'x++;'.repeat(500);
  const fn = runInThisContext(`x=>{${filler}"\x1b[2J";\tnew Map(x);${filler}}`, { filename: 'min.js' });
  const [, , , code, caret] = compileError(siteOf(fn, 'NewExpression'), 'No.', 'Do not.').message.split('\n');
  expect(code).toMatch(/^ {2}1 \| ….{100}…$/);
  expect(code).toContain('" [2J"; new Map');
  expect(code.slice(caret.indexOf('^'))).toMatch(/^new Map/);
});

test.each([
  ['(0,__vi_import_0__.clamp)(x, __vi_import_1__.LIMIT)', 'clamp(x, LIMIT)'],
  ['(0, math_js_1.clamp)(x, math_js_1.LIMIT)', 'clamp(x, LIMIT)'],
  ['xs[import_math.LIMIT]', 'xs[LIMIT]'],
  ['x ? (cov_1a().b[0][0]++, a) : (cov_1a().b[0][1]++, f(b))', 'x ? a : (f(b))'],
  ['state.window[\n    i + 1\n  ]', 'state.window[ i + 1 ]'],
  [`f(${'x, '.repeat(5000)}x)`, `f(${'x, '.repeat(19)}…`],
])('excerpt %#', (code, excerpt) => {
  const source = parseFunction(runInThisContext(`() => ${code}`));
  expect(excerptOf({ source, node: source.node.body })).toBe(excerpt);
});
