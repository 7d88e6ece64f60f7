import { array, f32, f64, i32, kernel, openDevice, u32, u64, u8 } from 'gpu-actors';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { walkInstructions } from '../../src/compiler/ir/machine.js';
import { definitionOf } from '../../src/device/kernel.js';
import { DEVICES } from '../support/devices.js';

const machineOf = (params, body, options?) => definitionOf(kernel(params, body, options)).routine().machine;

function instructionsOf(machine) {
  const all = [];
  walkInstructions(machine.body, (instruction) => all.push(instruction));
  return all;
}

/** Its arithmetic on floats, as in "mul f32", with "fast" after any that may be fused. */
const floatArithmetic = (machine) =>
  instructionsOf(machine)
    .filter(({ op, out }) => /^(add|sub|mul|div|sqrt)$/.test(op) && out.type.startsWith('f'))
    .map(({ op, out, fast }) => `${op} ${out.type}${fast ? ' fast' : ''}`);

const usesFloats = (machine) => instructionsOf(machine).some(({ out }) => out?.type.startsWith('f'));

/** The report of a failure is the only atomic access in these kernels. */
const canFail = (machine) => instructionsOf(machine).some(({ kind }) => kind === 'atomic');

const INTEGERS = { n: u32, xs: array(u32), bytes: array(u8, 256), wide: array(u64, 4) };

describe('a check', () => {
  it.each([
    (i, { xs }) => void (i < xs.length && (xs[i] = i)),
    (i, { bytes }) => void (bytes[i & 255] = bytes[bytes[i % 256]] >> 1),
    (i, { bytes }) => void (bytes[Math.min(i, 255)] = Math.max(0, Math.min(bytes[0] * 2 - 9, 255))),
    (i, { bytes, n }) => void (n > 0 && n <= 256 && (bytes[i % n] = 1)),
    (i, { wide, n }) => void (wide[i >>> 30] = BigInt(n) * BigInt(i)),
    (_, { wide }) => void (wide[0] = BigInt.asUintN(64, wide[1] * wide[2] + wide[3])),
    (_, { xs }) => {
      for (let j = 0; j < xs.length; j++) xs[j] = (xs[j] + j) >>> 0;
    },
    (_, { bytes }) => {
      for (let j = 255; j >= 0; j--) bytes[j] = j;
    },
    (i, { xs }) => void (xs.length > 0 && (xs[Math.min(i + 1, xs.length - 1)] = i)),
    (i, { bytes }) => void (i < 256 && bytes[i] > 0 && (bytes[i] = 0)),
    (_, { bytes }) => {
      let count = 0;
      for (let j = 0; j < 255; j++) if (bytes[j] > 0) count++;
      bytes[count] = count;
    },
  ])('is dropped where it cannot fail: %s', (body) => expect(canFail(machineOf(INTEGERS, body))).toBe(false));

  it.each([
    (i, { xs }) => void (i <= xs.length && (xs[i] = i)),
    (i, { xs }) => void (xs[Math.min(i, xs.length - 1)] = i),
    (i, { xs, n }) => void (xs.length > 0 && (xs[Math.min(i, xs.length - (n & 1))] = i)),
    (i, { bytes }) => void (bytes[i % 257] = 0),
    (_, { bytes }) => void bytes[0]++,
    (i, { bytes }) => void ((i < 256 || bytes[0] > 0) && (bytes[i] = 0)),
    (_, { bytes }) => {
      let count = 0;
      for (let j = 0; j < 256; j++) if (bytes[j] > 0) count++;
      bytes[0] = count;
    },
    (i, { bytes, n }) => void (n <= 256 && (bytes[i % n] = 1)),
    (_, { wide }) => void (wide[0] = (wide[1] * wide[2]) >> 64n),
  ])('stays where it can: %s', (body) => expect(canFail(machineOf(INTEGERS, body))).toBe(true));
});

describe('integers stay out of float registers', () => {
  it.each([
    (i, { xs, n }) => {
      let hash = 0;
      for (let j = 0; j < n; j++) for (let k = j; k > 0; k >>>= 1) hash = Math.imul(hash, 31) ^ xs[k];
      xs[i] = hash >>> 0;
    },
    (i, { xs }) => void (xs[i] = xs[i] * 1000 + xs[i + 1] - 1),
    (i, { xs }) => void (xs[i] = Math.floor(i / 10) + (i % 10) + Math.trunc((xs[i] | 0) / 7)),
    (i, { xs, n }) => void (xs[i] = (i / n) | 0),
    (i, { xs, n }) => void (xs[i] = Math.floor((xs[i] + n) / 2) + Math.ceil(n / 10) + Math.floor((i - n) / 3)),
    (i, { xs, n }) => void (xs[i] += xs[i + 1] * n),
    (i, { xs, n }) => {
      for (let j = i; j < xs.length; j += n) xs[j] = 0;
    },
    (i, { xs, n }) => {
      let at = n - 1;
      while (at >= 0 && xs[at] !== i) at--;
      xs[i] = at + 1;
    },
    (i, { xs, n }) => {
      const isBefore = (at) => {
        if (at >= n) return false;
        return xs[at] < i;
      };
      let at = 0;
      while (isBefore(at)) at++;
      xs[i] = at;
    },
    (i, { xs, n }) => {
      let left = n;
      for (let j = 0; left > 0; j = (j + 1) & 7) left -= Math.min(left, xs[j]);
      xs[i] = n - left;
    },
    (i, { xs, bytes }) => {
      let [count, sum, sumOfCounts] = [0, 0, 0];
      for (let j = 0; j < 100; j++) {
        for (const byte of bytes) if (byte === j) count++;
        sum += xs[j];
        sumOfCounts += count;
      }
      xs[i] = sum - sumOfCounts;
    },
  ])('in %s', (body) => expect(usesFloats(machineOf(INTEGERS, body))).toBe(false));

  it('unless a sum could pass 2⁵³, where JavaScript rounds it', () => {
    const total = (i, { xs }) => {
      let sum = 0;
      for (const x of xs) sum += x;
      xs[i] = sum;
    };
    expect(floatArithmetic(machineOf(INTEGERS, total))).toContain('add f64');
  });

  it('or it is past 32 bits and its loop needs it as a float anyway', () => {
    const weighted = (i, { xs, bytes }) => {
      let [sum, mean] = [0, 0];
      for (let j = 0; j < 256; j++) mean += (sum += xs[j]) * 0.001;
      bytes[i] = mean;
    };
    expect(floatArithmetic(machineOf(INTEGERS, weighted)).slice(0, 3)).toEqual(['add f64', 'mul f64', 'add f64']);
  });

  it('and a remainder of integers needs no library function', () => {
    expect(machineOf(INTEGERS, (i, { xs, n }) => void (xs[i] = i % n)).functions).toEqual([]);
  });
});

describe('float arithmetic', () => {
  const singles = { factor: f32, xs: array(f32) };
  const multiplyAdd = (i, { factor, xs }) => void (xs[i] = xs[i] * factor + 0.1);

  it('is one f32 operation where that rounds as JavaScript does', () => {
    expect(floatArithmetic(machineOf(singles, (i, { factor, xs }) => void (xs[i] *= factor)))).toEqual(['mul f32']);
  });

  it.each([
    (i, { factor, xs }) => void (xs[i] = Math.max(xs[i] * factor, 0.1)),
    (i, { factor, xs }) => void (xs[i] = Math.abs(xs[i] - factor)),
    (i, { xs }) => void (xs[i] > 0.1 && (xs[i] = 0)),
  ])('needs no f64 in %s', (body) => {
    expect(instructionsOf(machineOf(singles, body)).map(({ out }) => out?.type)).not.toContain('f64');
  });

  it('is otherwise in f64, and never fused', () => {
    expect(floatArithmetic(machineOf(singles, multiplyAdd))).toEqual(['mul f64', 'add f64']);
  });

  it('follows the data under fastMath', () => {
    const fast = (params) => floatArithmetic(machineOf(params, multiplyAdd, { fastMath: true }));
    expect(fast(singles)).toEqual(['mul f32 fast', 'add f32 fast']);
    expect(fast({ factor: f64, xs: array(f64) })).toEqual(['mul f64 fast', 'add f64 fast']);
  });

  it('keeps a running sum in f32 under fastMath', () => {
    const sum = (i, { xs }) => {
      let total = 0;
      for (let j = 0; j < xs.length; j++) total += xs[j];
      xs[i] = total;
    };
    expect(floatArithmetic(machineOf(singles, sum, { fastMath: true }))).toEqual(['add f32 fast']);
  });

  it('is not fused even under fastMath where a dropped check relies on its rounding', () => {
    // Fused, 255 × 0.1 − 25.5 is above zero, and the index is 26.
    const body = (i, { bytes, xs }) => void (xs[Math.ceil(bytes[i & 255] * 0.1 - 25.5) + 25] = 1);
    const machine = machineOf({ bytes: array(u8, 256), xs: array(u8, 26) }, body, { fastMath: true });
    expect(canFail(machine)).toBe(false);
    expect(floatArithmetic(machine)).toEqual(['mul f64', 'sub f64']);
  });
});

describe.each(DEVICES)('on %s', (name) => {
  let device;
  beforeAll(async () => void (device = await openDevice(name)));
  afterAll(() => device.close());

  it('fastMath rounds each step on f32 data to f32', async () => {
    const results = [];
    for (const fastMath of [false, true]) {
      const xs = Float32Array.of(2 ** 24, 1);
      await device.run(
        kernel({ xs: array(f32) }, (_, { xs }) => void (xs[0] = xs[0] + xs[1] - xs[0]), { fastMath }),
        1,
        { xs },
      );
      results.push(xs[0]);
    }
    expect(results).toEqual([1, 0]);
  });

  it('unchecked wraps integers at 32 bits and in stores, and leaves other arithmetic alone', async () => {
    const params = { a: i32, b: u32, out: array(f64), bytes: array(u8), words: array(u32) };
    const body = (_, { a, b, out, bytes, words }) => {
      out.set([a + 1, a * a, -a - 2, a / 2, a + 0.5, Math.round(b * 0.875), Number(BigInt(b) > -a)]);
      bytes[0] = a;
      words[0] = b + 2;
    };
    const [a, b] = [2 ** 31 - 1, 2 ** 32 - 1];
    const args = { a, b, out: new Float64Array(7), bytes: new Uint8Array(1), words: new Uint32Array(1) };
    await device.run(kernel(params, body, { unchecked: true }), 1, args);
    expect([...args.out]).toEqual([-(2 ** 31), 1, a, a / 2, a + 0.5, Math.round(b * 0.875), 1]);
    expect([...args.bytes, ...args.words]).toEqual([255, 1]);
    expect(canFail(machineOf(params, body, { unchecked: true }))).toBe(false);
  });

  it('a loop can change a boolean that starts as a constant', async () => {
    const xs = Uint8Array.of(0, 7, 0);
    const body = (_, { xs }) => {
      let found = false;
      for (let j = 0; j < xs.length; j++) if (xs[j] === 7) found = true;
      xs[0] = !found ? 1 : 2;
    };
    await device.run(kernel({ xs: array(u8) }, body), 1, { xs });
    expect(xs[0]).toBe(2);
  });
});

describe('the cache', () => {
  const params = { xs: array(f64) };
  const scaling = (factor, options?) => machineOf(params, (i, { xs }) => void (xs[i] *= Number(factor)), options);
  const lookingUp = (table) => machineOf(params, (i, { xs }) => void (xs[i] = table[i]));
  const masking = (mask) => machineOf({ xs: array(u64) }, (i, { xs }) => void (xs[i] &= mask));

  it('gives equal kernels one machine form, whatever their names', () => {
    expect(machineOf(params, (lane, args) => void (args.xs[lane] *= 3), { name: 'Other' })).toBe(scaling(3));
  });

  it('goes by value, not by how V8 holds it', () => {
    const [heldAsDouble] = [3, 0.5].map((x) => Math.sqrt(x * x));
    expect(scaling(heldAsDouble)).toBe(scaling(3));
    expect(scaling(new Float64Array(BigUint64Array.of(0xfff8000000000001n).buffer)[0])).toBe(scaling(NaN));
    expect(lookingUp(Uint8Array.of(9, 1, 2, 9).subarray(1, 3))).toBe(lookingUp(Uint8Array.of(1, 2)));
  });

  it('tells apart captured values, tables, types and options', () => {
    const machines = [
      ...[0, -0, NaN, Infinity, -Infinity, 1, 1 + 2 ** -52].map((factor) => scaling(factor)),
      ...[{ fastMath: true }, { unchecked: true }].map((options) => scaling(1, options)),
      ...[Uint8Array.of(1, 2), Uint8Array.of(1, 3), Int8Array.of(1, 2), Uint8Array.of(1, 2, 0)].map(lookingUp),
      ...[2n ** 60n, 2n ** 60n + 1n].map(masking),
      machineOf({ xs: array(f32) }, (i, { xs }) => void (xs[i] *= 1)),
    ];
    expect(new Set(machines).size).toBe(machines.length);
  });
});
