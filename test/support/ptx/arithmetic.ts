// What each instruction that touches only registers does, by the PTX ISA.
import type { Lane, Operation } from './lane.js';

const WORD = 2 ** 32;

function set64({ s32 }: Lane, d: number, low: number, high: number): void {
  s32[d] = low;
  s32[d + 1] = high;
}

// The ISA leaves a NaN result's bits open. These are what no CPU makes, so that code which stores one as it is shows.
function setF32(r: Lane, d: number, value: number): void {
  if (value === value) r.f32[d] = value;
  else r.s32[d] = 0x7fffffff;
}
function setF64(r: Lane, d: number, value: number): void {
  if (value === value) r.f64[d >> 1] = value;
  else set64(r, d, -1, 0x7fffffff);
}

/** The high word of the unsigned product. The rounding error of the double is far below half a word. */
const highProduct = (a: number, b: number) => Math.round(((a >>> 0) * (b >>> 0) - (Math.imul(a, b) >>> 0)) / WORD);

function popcount(word: number): number {
  let count = 0;
  for (; word !== 0; word &= word - 1) count++;
  return count;
}

/** Has the sign of a - b. `highA` and `highB` are the high words, read as signed or unsigned. */
const compare64 = ({ s32 }: Lane, a: number, b: number, highA: number, highB: number) =>
  highA - highB || (s32[a] >>> 0) - (s32[b] >>> 0);
const compareS64 = (r: Lane, a: number, b: number) => compare64(r, a, b, r.s32[a + 1], r.s32[b + 1]);
const compareU64 = (r: Lane, a: number, b: number) => compare64(r, a, b, r.s32[a + 1] >>> 0, r.s32[b + 1] >>> 0);

/** Counts past the width act as the width. `fill` is the word that comes in from the top. */
function shiftRight64(r: Lane, d: number, a: number, count: number, fill: number): void {
  const low = count < 32 ? r.s32[a] : count < 64 ? r.s32[a + 1] : fill;
  const high = count < 32 ? r.s32[a + 1] : fill;
  if (count % 32 === 0) set64(r, d, low, high);
  else set64(r, d, (low >>> count) | (high << -count), (high >>> count) | (fill << -count));
}

/** The ISA gives division by zero no particular result. */
function divisor<T extends number | bigint>(value: T): T {
  if (!value) throw new Error('Division by zero');
  return value;
}
const u64 = (r: Lane, a: number) => BigInt.asUintN(64, r.s64[a >> 1]);

/** The low bits fold into one sticky bit where a double would round them, so that rounding to f32 happens once. */
const stickyDouble = (low: number, high: number) =>
  high * WORD + ((Math.abs(high) >= 2 ** 21 && low & 0x7ff ? (low & ~0x7ff) | 0x800 : low) >>> 0);

const EXACT: Record<string, Operation> = {
  'mov.b32 mov.u32 mov.f32 mov.pred cvt.u32.u64': ({ s32 }, d, a) => (s32[d] = s32[a]),
  'mov.b64 mov.u64 mov.f64 cvta.to.global.u64': (r, d, a) => set64(r, d, r.s32[a], r.s32[a + 1]),
  'selp.b32 selp.f32': ({ s32 }, d, a, b, c) => (s32[d] = s32[s32[c] ? a : b]),
  'selp.b64 selp.f64': (r, d, a, b, c) => set64(r, d, r.s32[r.s32[c] ? a : b], r.s32[(r.s32[c] ? a : b) + 1]),

  'and.pred': ({ s32 }, d, a, b) => (s32[d] = s32[a] && s32[b]),
  'or.pred': ({ s32 }, d, a, b) => (s32[d] = s32[a] || s32[b]),
  'xor.pred': ({ s32 }, d, a, b) => (s32[d] = +(!s32[a] !== !s32[b])),
  'not.pred': ({ s32 }, d, a) => (s32[d] = +!s32[a]),

  'add.s32': ({ s32 }, d, a, b) => (s32[d] = (s32[a] + s32[b]) | 0),
  'sub.s32': ({ s32 }, d, a, b) => (s32[d] = (s32[a] - s32[b]) | 0),
  'mul.lo.s32': ({ s32 }, d, a, b) => (s32[d] = Math.imul(s32[a], s32[b])),
  'div.s32': ({ s32 }, d, a, b) => (s32[d] = s32[a] / divisor(s32[b])),
  'div.u32': ({ s32 }, d, a, b) => (s32[d] = (s32[a] >>> 0) / divisor(s32[b] >>> 0)),
  'rem.s32': ({ s32 }, d, a, b) => (s32[d] = s32[a] % divisor(s32[b])),
  'rem.u32': ({ s32 }, d, a, b) => (s32[d] = (s32[a] >>> 0) % divisor(s32[b] >>> 0)),
  'and.b32': ({ s32 }, d, a, b) => (s32[d] = s32[a] & s32[b]),
  'or.b32': ({ s32 }, d, a, b) => (s32[d] = s32[a] | s32[b]),
  'xor.b32': ({ s32 }, d, a, b) => (s32[d] = s32[a] ^ s32[b]),
  'not.b32': ({ s32 }, d, a) => (s32[d] = ~s32[a]),
  'shl.b32': ({ s32 }, d, a, b) => (s32[d] = s32[b] >>> 5 ? 0 : s32[a] << s32[b]),
  'shr.u32': ({ s32 }, d, a, b) => (s32[d] = s32[b] >>> 5 ? 0 : (s32[a] >>> s32[b]) | 0),
  'shr.s32': ({ s32 }, d, a, b) => (s32[d] = s32[a] >> (s32[b] >>> 5 ? 31 : s32[b])),
  'clz.b32': ({ s32 }, d, a) => (s32[d] = Math.clz32(s32[a])),
  'popc.b32': ({ s32 }, d, a) => (s32[d] = popcount(s32[a])),
  'setp.eq.b32': ({ s32 }, d, a, b) => (s32[d] = s32[a] === s32[b] ? 1 : 0),
  'setp.ne.b32': ({ s32 }, d, a, b) => (s32[d] = s32[a] !== s32[b] ? 1 : 0),
  'setp.lt.s32': ({ s32 }, d, a, b) => (s32[d] = s32[a] < s32[b] ? 1 : 0),
  'setp.le.s32': ({ s32 }, d, a, b) => (s32[d] = s32[a] <= s32[b] ? 1 : 0),
  'setp.lt.u32': ({ s32 }, d, a, b) => (s32[d] = s32[a] >>> 0 < s32[b] >>> 0 ? 1 : 0),
  'setp.le.u32': ({ s32 }, d, a, b) => (s32[d] = s32[a] >>> 0 <= s32[b] >>> 0 ? 1 : 0),

  'add.s64': (r, d, a, b) => {
    const { s32 } = r;
    const low = (s32[a] + s32[b]) | 0;
    set64(r, d, low, (s32[a + 1] + s32[b + 1] + (low >>> 0 < s32[a] >>> 0 ? 1 : 0)) | 0);
  },
  'sub.s64': (r, d, a, b) => {
    const { s32 } = r;
    set64(r, d, (s32[a] - s32[b]) | 0, (s32[a + 1] - s32[b + 1] - (s32[a] >>> 0 < s32[b] >>> 0 ? 1 : 0)) | 0);
  },
  'mul.lo.s64': (r, d, a, b) => {
    const { s32 } = r;
    const cross = Math.imul(s32[a], s32[b + 1]) + Math.imul(s32[a + 1], s32[b]);
    set64(r, d, Math.imul(s32[a], s32[b]), (highProduct(s32[a], s32[b]) + cross) | 0);
  },
  'mul.wide.u32': (r, d, a, b) => set64(r, d, Math.imul(r.s32[a], r.s32[b]), highProduct(r.s32[a], r.s32[b])),
  'mul.hi.u64': (r, d, a, b) => (r.s64[d >> 1] = (u64(r, a) * u64(r, b)) >> 64n),
  'div.s64': ({ s64 }, d, a, b) => (s64[d >> 1] = s64[a >> 1] / divisor(s64[b >> 1])),
  'rem.s64': ({ s64 }, d, a, b) => (s64[d >> 1] = s64[a >> 1] % divisor(s64[b >> 1])),
  'div.u64': (r, d, a, b) => (r.s64[d >> 1] = u64(r, a) / divisor(u64(r, b))),
  'rem.u64': (r, d, a, b) => (r.s64[d >> 1] = u64(r, a) % divisor(u64(r, b))),
  'and.b64': (r, d, a, b) => set64(r, d, r.s32[a] & r.s32[b], r.s32[a + 1] & r.s32[b + 1]),
  'or.b64': (r, d, a, b) => set64(r, d, r.s32[a] | r.s32[b], r.s32[a + 1] | r.s32[b + 1]),
  'xor.b64': (r, d, a, b) => set64(r, d, r.s32[a] ^ r.s32[b], r.s32[a + 1] ^ r.s32[b + 1]),
  'not.b64': (r, d, a) => set64(r, d, ~r.s32[a], ~r.s32[a + 1]),
  'shl.b64': (r, d, a, b) => {
    const count = r.s32[b] >>> 0;
    const low = count < 32 ? r.s32[a] : 0;
    const high = count < 32 ? r.s32[a + 1] : count < 64 ? r.s32[a] : 0;
    set64(r, d, low << count, count % 32 === 0 ? high : (high << count) | (low >>> -count));
  },
  'shr.u64': (r, d, a, b) => shiftRight64(r, d, a, r.s32[b] >>> 0, 0),
  'shr.s64': (r, d, a, b) => shiftRight64(r, d, a, r.s32[b] >>> 0, r.s32[a + 1] >> 31),
  'setp.eq.b64': (r, d, a, b) => (r.s32[d] = +(compareS64(r, a, b) === 0)),
  'setp.ne.b64': (r, d, a, b) => (r.s32[d] = +(compareS64(r, a, b) !== 0)),
  'setp.lt.s64': (r, d, a, b) => (r.s32[d] = +(compareS64(r, a, b) < 0)),
  'setp.le.s64': (r, d, a, b) => (r.s32[d] = +(compareS64(r, a, b) <= 0)),
  'setp.lt.u64': (r, d, a, b) => (r.s32[d] = +(compareU64(r, a, b) < 0)),
  'setp.le.u64': (r, d, a, b) => (r.s32[d] = +(compareU64(r, a, b) <= 0)),

  'cvt.s64.s32': (r, d, a) => set64(r, d, r.s32[a], r.s32[a] >> 31),
  'cvt.u64.u32': (r, d, a) => set64(r, d, r.s32[a], 0),
  'cvt.f64.f32': (r, d, a) => setF64(r, d, r.f32[a]),
  'cvt.rn.f32.f64': (r, d, a) => setF32(r, d, r.f64[a >> 1]),
  'cvt.rn.f32.s32': (r, d, a) => setF32(r, d, r.s32[a]),
  'cvt.rn.f32.u32': (r, d, a) => setF32(r, d, r.s32[a] >>> 0),
  'cvt.rn.f32.s64': (r, d, a) => setF32(r, d, stickyDouble(r.s32[a], r.s32[a + 1])),
  'cvt.rn.f32.u64': (r, d, a) => setF32(r, d, stickyDouble(r.s32[a], r.s32[a + 1] >>> 0)),
  'cvt.rn.f64.s32': (r, d, a) => setF64(r, d, r.s32[a]),
  'cvt.rn.f64.u32': (r, d, a) => setF64(r, d, r.s32[a] >>> 0),
  'cvt.rn.f64.s64': (r, d, a) => setF64(r, d, r.s32[a + 1] * WORD + (r.s32[a] >>> 0)),
  'cvt.rn.f64.u64': (r, d, a) => setF64(r, d, (r.s32[a + 1] >>> 0) * WORD + (r.s32[a] >>> 0)),
};

/**
 * `#` stands for f32 and f64. A double holds enough bits that rounding these results again to f32 is harmless. Forms
 * that may be fused or approximated give the exact result, which is one of those that they allow.
 */
const FLOAT: Record<string, (a: number, b: number) => number> = {
  'add.rn.# add.#': (a, b) => a + b,
  'sub.rn.# sub.#': (a, b) => a - b,
  'mul.rn.# mul.#': (a, b) => a * b,
  'div.rn.#': (a, b) => a / b,
  'sqrt.rn.#': Math.sqrt,
  'neg.#': (a) => -a,
  'abs.#': Math.abs,
  'cvt.rmi.#.#': Math.floor,
  'cvt.rpi.#.#': Math.ceil,
  'cvt.rzi.#.#': Math.trunc,
  'min.#': (a, b) => (a !== a ? b : b !== b ? a : Math.min(a, b)),
  'max.#': (a, b) => (a !== a ? b : b !== b ? a : Math.max(a, b)),
};

const FLOAT_TESTS: Record<string, (a: number, b: number) => boolean> = {
  eq: (a, b) => a === b,
  neu: (a, b) => a !== b,
  lt: (a, b) => a < b,
  le: (a, b) => a <= b,
  nan: (a, b) => a !== a || b !== b,
};

/** Converts with saturation. NaN gives 0 from f32 to 32 bits, and otherwise the top bit alone. */
function floatToInteger(from: 'f32' | 'f64', signed: boolean, bits: 32 | 64): Operation {
  const least = signed ? -(2 ** (bits - 1)) : 0;
  const limit = least + 2 ** bits;
  const ofNaN = from === 'f32' && bits === 32 ? 0 : 2 ** (bits - 1);
  return (r, d, a) => {
    const input = from === 'f32' ? r.f32[a] : r.f64[a >> 1];
    const value = input === input ? Math.max(Math.trunc(input), least) : ofNaN;
    if (input >= limit) set64(r, d, bits === 32 ? limit - 1 : -1, limit / WORD - 1);
    else set64(r, d, value | 0, Math.floor(value / WORD));
  };
}

export const ARITHMETIC = new Map<string, Operation>();

function define(opcodes: string, operation: Operation): void {
  for (const opcode of opcodes.split(' ')) ARITHMETIC.set(opcode, operation);
}

for (const [opcodes, operation] of Object.entries(EXACT)) define(opcodes, operation);
for (const [opcodes, compute] of Object.entries(FLOAT)) {
  define(opcodes.replaceAll('#', 'f32'), (r, d, a, b) => setF32(r, d, compute(r.f32[a], r.f32[b])));
  define(opcodes.replaceAll('#', 'f64'), (r, d, a, b) => setF64(r, d, compute(r.f64[a >> 1], r.f64[b >> 1])));
}
// The product is exact in a double, so this is wrong only where rounding twice differs from rounding once.
define('fma.rn.f32', (r, d, a, b, c) => setF32(r, d, r.f32[a] * r.f32[b] + r.f32[c]));
const flushed = (value: number) => (Math.abs(value) < 2 ** -126 ? 0 * value : value);
define('div.approx.ftz.f32', (r, d, a, b) => setF32(r, d, flushed(flushed(r.f32[a]) / flushed(r.f32[b]))));
define('add.ftz.f32', (r, d, a, b) => setF32(r, d, flushed(Math.fround(flushed(r.f32[a]) + flushed(r.f32[b])))));
define('sqrt.approx.f32', ARITHMETIC.get('sqrt.rn.f32')!);
for (const [name, holds] of Object.entries(FLOAT_TESTS)) {
  define(`setp.${name}.f32`, (r, d, a, b) => (r.s32[d] = +holds(r.f32[a], r.f32[b])));
  define(`setp.${name}.f64`, (r, d, a, b) => (r.s32[d] = +holds(r.f64[a >> 1], r.f64[b >> 1])));
}
for (const from of ['f32', 'f64'] as const) {
  for (const bits of [32, 64] as const) {
    define(`cvt.rzi.s${bits}.${from}`, floatToInteger(from, true, bits));
    define(`cvt.rzi.u${bits}.${from}`, floatToInteger(from, false, bits));
  }
}
