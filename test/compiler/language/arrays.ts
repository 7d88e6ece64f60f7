import { mix } from './helpers.js';

export function insertionSort(x) {
  const xs = [5, x, 9, 1, x % 3];
  for (let i = 1; i < xs.length; i++) {
    const moving = xs[i];
    let j = i - 1;
    for (; j >= 0 && xs[j] > moving; j--) xs[j + 1] = xs[j];
    xs[j + 1] = moving;
  }
  return mix(...xs);
}

export function typedArraysRound(x) {
  const xs = new Float32Array(2);
  const assigned = (xs[0] = x / 3);
  const copy = new Float64Array(xs);
  xs[0]++;
  return assigned + xs[0] * 10 + copy[0] * 100 + Number(new BigInt64Array([-3n, BigInt(x)])[x % 2]);
}

export function zeroedInEachIteration(x) {
  let total = 0;
  for (let i = 0; i < x; i++) {
    const [small, large] = [new Uint8Array(3), new Uint16Array(40)];
    total += ++small[i % 3] + ++large[i % 2];
  }
  return total;
}

export function matrixProduct(x) {
  const a = [
    [1, x],
    [3, 4],
  ];
  const product = Array.from({ length: 2 }, () => new Array(2).fill(0));
  for (let i = 0; i < 2; i++) {
    for (let j = 0; j < 2; j++) for (let k = 0; k < 2; k++) product[i][j] += a[i][k] * a[k][j];
  }
  return mix(...product[0], ...product[1]);
}

export function fillSharesOneRow(x) {
  const rows = new Array(3).fill(new Array(2).fill(0));
  rows[x % 3][1] = x;
  return rows[0][1];
}

export function swappedTypedBuffers(x) {
  let [from, to] = [new Float64Array(5), new Float64Array(5)];
  const first = from;
  from[0] = 1;
  for (let step = 0; step < x; step++) {
    for (let i = 0; i < from.length; i++) to[i] = from[i] + (i > 0 ? from[i - 1] : 0);
    [from, to] = [to, from];
  }
  return mix(...from, ...first);
}

export function swappedLiteralBuffers(x) {
  let from = [1, 0, 0];
  let to = [0, 0, 0];
  for (let step = 0; step < x; step++) {
    for (let i = 0; i < 3; i++) to[i] = from[i] + from[(i + 1) % 3];
    const spare = from;
    from = to;
    to = spare;
  }
  return mix(...from, ...to);
}

export function slidingWindow(x) {
  let window = [0, 0, 0];
  for (let i = 0; i < x; i++) window = [...window.slice(1), window[0] + i];
  return mix(...window);
}

export function depthFirstSearch(x) {
  const stack = new Int32Array(16);
  const seen = new Array(8).fill(false);
  let [top, order] = [0, 0];
  stack[top++] = x % 8;
  while (top > 0) {
    const node = stack[--top];
    if (seen[node]) continue;
    seen[node] = true;
    order = order * 8 + node;
    for (const next of [(node * 3 + 1) % 8, (node + 2) % 8]) if (!seen[next]) stack[top++] = next;
  }
  return order;
}

export function lengthsChosenAtRunTime(x) {
  let total = 0;
  for (const y of x > 3 ? [1, 2, 3] : x > 1 ? new Uint8Array([9, 8]) : []) total = total * 10 + y;
  return total;
}

export function forOfSeesWrites(x) {
  const xs = [x, 0, 0];
  let i = 0;
  for (const y of xs) if (++i < 3) xs[i] = y + 1;
  return mix(...xs);
}

export function searches(x) {
  const xs = [3, NaN, x, 3, 7];
  const found = [xs.indexOf(3, x - 4), xs.indexOf(NaN), xs.includes(NaN), xs.includes(7, x), xs.at(-1 - (x % 3))];
  const tested = [xs.some((y) => y > 7), xs.every((y, i) => i === 1 || y > 2), xs.findIndex((y) => y > 4)];
  return mix(...found, ...tested, xs.find((y) => y > 7) ?? -1);
}

export function changesInPlace(x) {
  const xs = new Int16Array(6).fill(x, 1, -2);
  xs.set([7, 8], x % 5);
  xs.fill(-1, x);
  xs.forEach((y, i, all) => (all[i] = y + i));
  return mix(...xs.reverse(), ...[1, x, 3, 4].reverse());
}

export function makesNewArrays(x) {
  const squares = Array(4)
    .fill(x)
    .map((y, i) => (y + i) ** 2);
  const tail = squares.slice(-3, 3);
  tail[0]++;
  const listed = [...Array.from(Array(2), (_, i) => i + x), ...Array.from({ length: 1, 0: 5 }), ...Array.of(x)];
  return mix(
    ...squares,
    ...tail,
    ...listed,
    squares.reduce((a, b) => a - b),
  );
}
