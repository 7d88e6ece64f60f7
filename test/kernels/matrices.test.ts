import { determinant, lu, multiply, transpose } from 'gpu-actors/kernels';
import { expect, test } from 'vitest';
import { matrixOf, onEachDevice, plainLu, plainProduct } from './plain.js';

const FLOATS = [Float32Array, Float64Array];
const square = (...data) => ({
  data: Float64Array.from(data),
  rows: Math.sqrt(data.length),
  columns: Math.sqrt(data.length),
});
const diagonal = (...values) => square(...values.flatMap((value, i) => values.map((_, j) => (i === j ? value : 0))));

onEachDevice((on) => {
  test.each(FLOATS)('multiply of %o gives the bits of a plain loop', async (Type) => {
    const sizes = [
      [0, 3, 2],
      [2, 0, 3],
      [3, 17, 130],
      ...(on.isSlow
        ? []
        : [
            [1, 1, 1],
            [64, 64, 64],
            [129, 131, 67],
          ]),
    ];
    for (const [rows, depth, columns] of on.isSlow && Type === Float64Array ? [[129, 2, 1]] : sizes) {
      const [a, b] = [matrixOf(Type, rows, depth, 1), matrixOf(Type, depth, columns, 2)];
      expect(await multiply(on.device, a, b)).toEqual(plainProduct(a, b));
    }
  });

  test('multiply keeps NaN and infinities to their rows and columns, and fastMath stays close', async () => {
    const [a, b] = [square(Infinity, 1, -0, -0), square(1, 2, 3, NaN)];
    expect(await multiply(on.device, a, b)).toEqual(square(Infinity, NaN, 0, NaN));
    const c = matrixOf(Float32Array, 9, 9, 3);
    const { data } = await multiply(on.device, c, c, { fastMath: true });
    expect([...data]).toEqual([...plainProduct(c, c).data].map((value) => expect.closeTo(value, 1)));
  });

  test.each([Float64Array, Int32Array])('transpose of %o', async (Type) => {
    for (const [rows, columns] of [
      [0, 4],
      [1, 1],
      [32, 32],
      [33, 70],
    ]) {
      const matrix = matrixOf(Type, rows, columns, 1);
      const data = matrix.data.map((_, i) => matrix.data[(i % rows) * columns + Math.floor(i / rows)]);
      expect(await transpose(on.device, matrix)).toEqual({ data, rows: columns, columns: rows });
    }
  });

  test.each(FLOATS)('lu of %o gives the bits of plain elimination', async (Type) => {
    for (const size of on.isSlow ? [7] : [0, 1, 7, 150]) {
      const matrix = matrixOf(Type, size, size, size);
      // Whole numbers make pivots tie.
      matrix.data = matrix.data.map((value) => Math.round(value / 10));
      const { factors, permutation } = await lu(on.device, matrix);
      expect({ factors, permutation }).toEqual(plainLu(matrix));
    }
  });

  test.each([
    ['nothing', square(), 1],
    ['a swap', square(0, 1, 1, 0), -1],
    ['a rotation of three', square(0, 2, 0, 0, 0, 3, 4, 0, 0), 24],
    ['dependent rows', square(1, 2, 2, 4), 0],
    ['a zero column', square(-0, 1, 0, 2), 0],
    ['a NaN below a zero', square(0, 1, NaN, 2), NaN],
    ['factors whose running product would overflow', diagonal(2 ** 900, 2 ** 900, 2 ** -1000, 2 ** -799), 2],
    ['too large a product', diagonal(2 ** 900, -(2 ** 900)), -Infinity],
  ])('the determinant of %s', async (_, matrix, expected) => {
    expect(await determinant(on.device, matrix)).toBe(expected);
    expect(await lu(on.device, matrix)).toMatchObject({ determinant: expected, singular: expected === 0 });
  });

  test('device arrays stay on the device, and are unchanged unless they take the result', async () => {
    const { device } = on;
    const host = square(1, 2, 3, 4);
    using data = await device.upload(host.data);
    const matrix = { ...host, data };
    using squared = (await multiply(device, matrix, host)).data;
    expect([...(await squared.read())]).toEqual([7, 10, 15, 22]);
    expect(await determinant(device, matrix)).toBeCloseTo(-2, 14);
    expect(await data.read()).toEqual(host.data);
    await lu(device, matrix, { into: data });
    expect(await data.read()).toEqual(plainLu(host).factors.data);
  });

  test('bad matrices are refused', async () => {
    const { device } = on;
    const wide = matrixOf(Float64Array, 2, 3, 1);
    using data = await device.upload(new Float64Array(4));
    const resident = { data, rows: 2, columns: 2 };
    const flat = (rows, columns) => ({ data: new Float32Array(0), rows, columns });
    const cases = [
      [() => multiply(device, wide, wide), 'a has 3 columns, but b has 2 rows'],
      [() => multiply(device, wide, matrixOf(Float32Array, 3, 2, 1)), 'Pass one of Float64Array,'],
      [() => multiply(device, resident, resident, { into: data }), 'cannot write into'],
      [() => multiply(device, flat(1e5, 0), flat(0, 1e5)), 'the limit is 2147483647'],
      [() => transpose(device, resident, { into: data }), 'cannot write into'],
      [() => transpose(device, { ...wide, rows: 3 }), 'has 6 elements. Pass 9'],
      [() => transpose(device, { ...wide, rows: -2 }), 'matrix.rows is -2'],
      [() => transpose(device, wide.data), 'Pass { data, rows, columns }'],
      [() => lu(device, wide), 'Pass a square one'],
      [() => determinant(device, matrixOf(Int32Array, 2, 2, 1)), 'Float32Array, Float64Array'],
    ];
    for (const [call, text] of cases) await expect(call()).rejects.toThrow(text);
  });
});
