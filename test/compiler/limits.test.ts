import { array, f64, kernel } from 'gpu-actors';
import { serialize } from 'node:v8';
import { describe, expect, test } from 'vitest';
import { definitionOf } from '../../src/device/kernel.js';
import { deviceFor, expectAgreement } from './language/harness.js';

const device = deviceFor('cpu');

const lines = (count, line) => Array.from({ length: count }, (_, i) => line(i)).join('\n');
const program = (source) => new Function('x', source);
const routineOf = (f) => definitionOf(kernel({ xs: array(f64) }, (i, { xs }) => (xs[i] = f(xs[i])))).routine();
const error = (code, pattern) => expect.objectContaining({ code, message: expect.stringMatching(pattern) });

const elseIfs = (count) => program(`${lines(count, (i) => `if (x === ${i}) x = ${i * i}; else`)} x = 0; return x;`);
const cases = (count) => program(`switch (x) { ${lines(count, (i) => `case ${i}: x *= ${i}; break;`)} } return x;`);

/** Each loop gives a variable a form that its body has not allowed for, and so is compiled twice. */
const staleLoops = (depth) =>
  program(`let total = 0;
    ${lines(depth, (i) => `let p${i} = null; for (let i = 0; i < Math.min(x, 2); i++) { total += p${i}?.i ?? 1; p${i} = { i };`)}
    ${'}'.repeat(depth)} return total;`);

describe('is refused', () => {
  const TOO_LARGE = error('LIMIT_EXCEEDED', /too large to compile.*from fewer places/);
  const TOO_DEEP = error('LIMIT_EXCEEDED', /nested too deeply/);
  const fibonacci = (n) => (n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2));
  const [long, sparse] = [new Float64Array(9e6), new Array(4e9)];
  const objects = Array.from({ length: 2000 }, (_, i) => ({ name: `#${i}` }));

  test.each([
    ['inlining that doubles at each level', () => fibonacci(40), TOO_LARGE],
    ['recursion with no bound', fibonacci, error('COMPILE_ERROR', /Calls nest over 48 deep/)],
    ['loops that are compiled twice, nested deep', staleLoops(30), TOO_LARGE],
    ['a long chain of else if', elseIfs(700), TOO_DEEP],
    ['a long switch', cases(700), TOO_DEEP],
    ['a switch that overflows the stack', cases(20_000), TOO_DEEP],
    ['a huge typed array', (x) => new Float64Array(2 ** 40)[x], error('COMPILE_ERROR', /local arrays here need/)],
    ['a huge filled array', (x) => new Array(1e9).fill(0)[x], error('COMPILE_ERROR', /local arrays here need/)],
    ['a huge list', (x) => Array.from({ length: 1e9 })[x], error('COMPILE_ERROR', /only 1024/)],
    ['a huge table', (x) => long[x], error('COMPILE_ERROR', /constant arrays here need 72000000 bytes/)],
    ['a huge sparse table', (x) => sparse[x], error('COMPILE_ERROR', /constant arrays here need/)],
    ['a long list of text', (x) => objects[x].name.length, error('COMPILE_ERROR', /2000 elements, and only 1024/)],
  ])('%s', (_, f, expected) => expect(() => routineOf(f)).toThrow(expected));
});

describe('stays in proportion', () => {
  const sizeOf = (f) => serialize(routineOf(f).machine.body).length;

  test('deep code within the limits', async () => {
    const loops = program(
      `let total = 0; ${lines(40, () => 'for (let i = 0; i < x && i < 1; i++) {')} total++; ${'}'.repeat(40)} return total;`,
    );
    await expectAgreement(await device(), { elseIfs: elseIfs(300), cases: cases(500), loops, stale: staleLoops(6) });
  });

  test('the code for a captured table, whatever its length', () => {
    const lookUpIn = (length) => {
      const table = Array.from({ length }, (_, i) => ({ row: [i / 2, i / 3] }));
      return (x) => table[x].row[x & 1];
    };
    expect(sizeOf(lookUpIn(50_000))).toBeLessThan(1.1 * sizeOf(lookUpIn(50)));
  });

  test('a captured table, however often it is used', () => {
    const table = new Float64Array(1000);
    expect(routineOf((x) => table[x] + table[x + 1]).machine.constants.length).toBe(table.byteLength);
  });

  test('captured data that is cyclic or shares its parts', async () => {
    const ring = [];
    for (let i = 0; i < 40; i++) ring.push({ ring, i });
    const cube = [0, 0, 0, 0, 0].reduce((inner) => new Array(200).fill(inner), 7);
    await expectAgreement(await device(), { ring: (x) => ring[x].ring[x + 1].i, cube: (x) => cube[x][x][x][x][x] });
  });

  test('local memory, when a loop is compiled twice', () => {
    const { localBytes } = routineOf((x) => {
      let last = null;
      for (let i = 0; i < x; i++) last = { v: new Float64Array(4000)[last?.v ?? i] };
      return last.v;
    }).machine;
    expect(localBytes).toBe(32_000);
  });
});
