import { describe, expect, test } from 'vitest';
import { emitPtx } from '../../../../src/compiler/emit/ptx.js';
import { parsePtx } from '../../../support/ptx/index.js';
import { start } from './kernels.js';

/** `%l0`, `%l1` and `%l2` hold the addresses of global, shared and local memory, and `%p0` is true in lane 0. */
const module = (statements, functions = '') => `
  .global .align 16 .b32 table[1] = {7};
  ${functions}
  .visible .entry main(.param .b64 buffer) .maxntid 64 {
    .reg .pred %p<2>;
    .reg .b32 %r<4>;
    .reg .b64 %l<4>;
    .shared .align 16 .b8 shared[8];
    .local .align 16 .b8 local[8];
    ld.param.b64 %l0, [buffer];
    mov.u64 %l1, shared;
    mov.u64 %l2, local;
    setp.eq.b32 %p0, %tid.x, 0;
    ${statements.replace(/([;:]) /g, '$1\n')}
    ret;
  }`;

function run(statements, options = {}) {
  const words = new Int32Array(80);
  expect(start(module(statements, options.functions), [words], { groupSize: 1, ...options }).step(1e6)).toBe(true);
  return words;
}
const SEEDS = Array.from({ length: 24 }, (_, index) => index + 1);

test('a module tells what a launch needs', () => {
  const sizes = { groupSize: 96, sharedBytes: 48, localBytes: 20 };
  const kernel = { ...sizes, parameters: ['pointer', 'f32'], constants: new Uint8Array(), functions: [], body: [] };
  const expected = { parameterSizes: [8, 4], maxGroupSize: 96, sharedBytes: 48, localBytes: 20 };
  expect(parsePtx(emitPtx(kernel))).toMatchObject(expected);
});

test.each([
  [[...Array(511).fill(64), 32, 32], true],
  [[...Array(511).fill(64), 32, 32, 32], false],
  [[32, ...Array(511).fill(64), 32], false],
])('parameters have 4,096 bytes, with their padding (%#)', (sizes, fits) => {
  const formals = sizes.map((bits, index) => `.param .b${bits} p${index}`).join(', ');
  const load = () => parsePtx(`.visible .entry main(${formals}) .maxntid 1 {\nret;\n}`);
  if (fits) expect(load().parameterSizes).toHaveLength(sizes.length);
  else expect(load).toThrow('4100 bytes of parameters');
});

describe('follows the ISA where JavaScript differs', () => {
  test.each([
    ['min.f32 %r0, 0f7fc00000, 0f3f800000', 0x3f800000],
    ['max.f32 %r0, 0f3f800000, 0f7fc00000', 0x3f800000],
    ['div.rn.f32 %r0, 0f00000000, 0f00000000', 0x7fffffff],
    ['cvt.rzi.s32.f32 %r0, 0f7f800000', 0x7fffffff],
    ['cvt.rzi.s32.f32 %r0, 0fff800000', -0x80000000],
    ['cvt.rzi.u32.f32 %r0, 0fbf800000', 0],
    ['cvt.rzi.u32.f32 %r0, 0f4f800000', -1],
    ['cvt.rzi.s32.f32 %r0, 0f7fc00000', 0],
    ['cvt.rzi.s32.f64 %r0, 0d7ff8000000000000', -0x80000000],
    ['shl.b32 %r0, 1, 32', 0],
    ['shr.u32 %r0, -1, 33', 0],
    ['shr.s32 %r0, -8, 32', -1],
  ])('%s', (statement, expected) => {
    expect(run(`${statement}; st.global.s32 [%l0+0], %r0;`)[0]).toBe(expected);
  });

  test.each([
    ['sqrt.rn.f64 %l3, 0dbff0000000000000', 2n ** 63n - 1n],
    ['cvt.rzi.s64.f32 %l3, 0f5f000000', 2n ** 63n - 1n],
    ['cvt.rzi.u64.f32 %l3, 0f7f800000', -1n],
    ['cvt.rzi.u64.f32 %l3, 0f7fc00000', -(2n ** 63n)],
    ['shl.b64 %l3, -1, 65', 0n],
    ['shr.u64 %l3, -1, 64', 0n],
    ['shr.s64 %l3, -8, 97', -1n],
  ])('%s', (statement, expected) => {
    expect(new BigInt64Array(run(`${statement}; st.global.s64 [%l0+0], %l3;`).buffer)[0]).toBe(expected);
  });
});

describe('refuses', () => {
  test.each([
    ['sin.approx.f32 %r0, 0f00000000;', /Unknown instruction at line \d+: sin/],
    ['bar.sync 0;', 'Unknown instruction'],
    ['@%p0 mov.b32 %r0, 1;', 'Unknown instruction'],
    ['atom.relaxed.gpu.local.add.u32 %r0, [%l2+0], 1;', 'Unknown instruction'],
    ['.pragma "nounroll";', 'Unknown directive'],
    ['mov.b32 %r0, %r4;', 'Unknown operand %r4'],
    ['mov.b32 %r4, 0;', 'no declared register'],
    ['bra nowhere;', 'Unknown label'],
    ['again: again:', 'Repeated label'],
    ['call (%r0), missing, ();', 'Unknown function'],
    ['add.s32 %r0, %r0, 1;', /uninitialised register \(group 0, lane 0, line \d+: add/],
    ['mov.b32 %r1, 1; @%p0 bra past; mov.b32 %r0, 1; past: mov.b32 %r2, %r0;', 'uninitialised register'],
    ['@%p1 bra past; past:', 'uninitialised register'],
    ['st.shared.u16 [%l1+0], 1; ld.shared.u32 %r0, [%l1+0];', 'uninitialised byte 2 of shared'],
    ['atom.relaxed.gpu.shared.add.u32 %r0, [%l1+0], 1;', 'uninitialised byte 0 of shared'],
    ['ld.local.u8 %r0, [%l2+7];', 'uninitialised byte 7 of local'],
    ['ld.global.u64 %l3, [%l0+4];', 'Misaligned'],
    ['st.shared.u16 [%l1+1], 0;', 'Misaligned'],
    ['st.global.u8 [%l0+0], 0; st.global.u8 [%l0+320], 0;', 'Unmapped'],
    ['st.shared.u8 [%l1+8], 0;', 'out of bounds at byte 8 of shared'],
    ['add.s64 %l2, %l2, -1; st.local.u8 [%l2+0], 0;', 'out of bounds at byte -1 of local'],
    ['st.local.u8 [%l1+0], 0;', 'out of bounds'],
    ['mov.u64 %l3, table; ld.global.nc.u8 %r0, [%l3+4];', 'out of bounds at byte 4 of constant'],
    ['mov.u64 %l3, table; st.global.u8 [%l3+0], 0;', 'Unmapped'],
    ['rem.u32 %r0, 1, 0;', 'Division by zero'],
    ['div.s64 %l3, 1, 0;', 'Division by zero'],
  ])('%s', (statements, message) => {
    expect(() => run(statements)).toThrow(message);
  });

  test('a group larger than the entry allows', () => {
    expect(() => run('', { groupSize: 65 })).toThrow('.maxntid 64');
  });

  test('the wrong number of parameters', () => {
    expect(() => start(module(''), [])).toThrow('0 bytes do not make 1 parameters');
  });

  test.each([
    ['a register', 'mov.b32 %r0, 1;', 'mov.b32 %r1, %r0;'],
    ['local memory', 'st.local.u8 [%l2+0], 1;', 'ld.local.u8 %r1, [%l2+0];'],
    ['shared memory', 'st.shared.u8 [%l1+0], 1;', 'ld.shared.u8 %r1, [%l1+0];'],
  ])('what an earlier group left in %s', (_, write, read) => {
    const lastReads = `atom.relaxed.gpu.global.add.u32 %r2, [%l0+0], 1; setp.eq.b32 %p1, %r2, 19; @%p1 bra last; ${write} last: ${read}`;
    expect(() => run(lastReads, { groups: 20 })).toThrow('uninitialised');
  });

  test('what an earlier call left in a register', () => {
    const functions = `.func (.reg .b32 %result) maybe(.reg .b32 %skip) {
      .reg .pred %p<1>;
      setp.ne.b32 %p0, %skip, 0;
      @%p0 bra past;
      mov.b32 %result, 1;
      past:
      ret;
    }`;
    expect(() => run('call (%r0), maybe, (0); call (%r0), maybe, (1);', { functions })).toThrow(/uninitialised.*\(1\)/);
  });

  test.each([
    ['a barrier that one lane never reaches', '@%p0 bra past; barrier.sync 0; past:'],
    ['lanes at different barriers', '@%p0 bra other; barrier.sync 0; ret; other: barrier.sync 0;'],
  ])('%s', (_, statements) => {
    expect(() => run(statements, { groupSize: 4 })).toThrow('Divergent barrier');
  });
});

describe('shared memory between barriers', () => {
  const ACCESSES = {
    write: 'st.shared.u8 [%l1+3], 1;',
    read: 'ld.shared.u32 %r0, [%l1+0];',
    atomic: 'atom.relaxed.gpu.shared.add.u32 %r0, [%l1+0], 1;',
    'write beside': 'st.shared.u8 [%l1+4], 1;',
    'read and write': 'ld.shared.u32 %r0, [%l1+0]; st.shared.u8 [%l1+3], 1;',
  };
  const pair = (first, second, between, seed) => () =>
    run(
      `@!%p0 bra ready; st.shared.u64 [%l1+0], 0; ready: barrier.sync 0;
      @!%p0 bra one; ${ACCESSES[first]} one: ${between}
      @%p0 bra two; ${ACCESSES[second]} two:`,
      { groupSize: 2, seed },
    );

  test.each([
    ['write', 'write'],
    ['write', 'read'],
    ['write', 'atomic'],
    ['read and write', 'read'],
  ])('%s races with %s in any order, unless a barrier lies between', (first, second) => {
    for (const seed of SEEDS) {
      expect(pair(first, second, '', seed)).toThrow(/Race with .* on byte 3/);
      expect(pair(first, second, 'barrier.sync 0;', seed)).not.toThrow();
    }
  });

  test.each([
    ['read', 'read'],
    ['atomic', 'atomic'],
    ['write beside', 'read and write'],
  ])('%s does not race with %s', (first, second) => {
    for (const seed of SEEDS) expect(pair(first, second, '', seed)).not.toThrow();
  });
});

describe('scheduling', () => {
  const arrivals = (who, options) => {
    const statements = `atom.relaxed.gpu.global.add.u32 %r0, [%l0+0], 4; cvt.u64.u32 %l3, %r0; add.s64 %l3, %l0, %l3; st.global.u32 [%l3+4], ${who};`;
    return [...run(statements, options).subarray(1, 17)];
  };

  test.each([
    ['lanes', '%tid.x', { groupSize: 16 }],
    ['groups', '%ctaid.x', { groups: 16 }],
  ])('the seed decides the order of %s', (_, who, shape) => {
    const order = arrivals(who, { ...shape, seed: 1 });
    expect(order.toSorted((a, b) => a - b)).toEqual([...Array(16).keys()]);
    expect(arrivals(who, { ...shape, seed: 1 })).toEqual(order);
    expect(arrivals(who, { ...shape, seed: 2 })).not.toEqual(order);
  });

  test.each([{ groupSize: 64 }, { groups: 64 }])('a load and a store lose updates in a launch of %o', (shape) => {
    const increment =
      'ld.relaxed.gpu.global.u32 %r0, [%l0+0]; add.s32 %r0, %r0, 1; st.relaxed.gpu.global.u32 [%l0+0], %r0;';
    expect(run(increment, shape)[0]).toBeLessThan(64);
  });

  test('a flag that is raised before its data is written can be seen too early', () => {
    const statements = `@!%p0 bra wait; st.relaxed.gpu.global.u32 [%l0+0], 1; st.global.u32 [%l0+4], 9; ret;
      wait: ld.relaxed.gpu.global.u32 %r0, [%l0+0]; setp.eq.b32 %p1, %r0, 0; @%p1 bra wait;
      ld.global.u32 %r0, [%l0+4]; st.global.u32 [%l0+8], %r0;`;
    expect(new Set(SEEDS.map((seed) => run(statements, { groupSize: 2, seed })[2]))).toEqual(new Set([0, 9]));
  });

  test('memory that the host frees between steps is unmapped', () => {
    const args = [new Int32Array(1)];
    const launch = start(module('spin: ld.global.u32 %r0, [%l0+0]; bra spin;'), args);
    expect(launch.step(1000)).toBe(false);
    args.pop();
    expect(() => launch.step(1000)).toThrow('Unmapped');
  });
});
