import { mix } from './helpers.js';

export function nested(x) {
  const {
    a,
    b: { c = 5, d: [e, , f = 6, g = 7] = [] },
    ['h']: renamed,
  } = { a: x, b: { c: x > 3 ? undefined : x, d: [1, 2, x] }, h: 9 };
  return mix(a, c, e, f, g, renamed);
}

export function arrayRest(x) {
  const [head, ...tail] = [x, 2, 3];
  const { length, 1: second } = tail;
  return mix(head, ...tail, length, second);
}

export function fibonacci(x) {
  let [a, b] = [0, 1];
  for (let i = 0; i < x; i++) [a, b] = [b, a + b];
  return a;
}

export function swapsElements(x) {
  const [plain, typed] = [[1, 2, 3, 4], new Int32Array([1, 2, 3, 4])];
  const [i, j] = [x % 4, (x * 3 + 1) % 4];
  [plain[i], plain[j]] = [plain[j], plain[i]];
  [typed[i], typed[j]] = [typed[j], typed[i]];
  return mix(...plain, ...typed);
}

export function seesItsOwnAssignments(x) {
  const xs = [x, 100];
  [xs[1], xs[0]] = xs;
  const o = { a: x, b: 100 };
  ({ a: o.b, b: o.a } = o);
  return mix(...xs, o.a, o.b);
}

export function targetComesBeforeDefault(x) {
  let i = 0;
  const xs = [0, 0, 0];
  [xs[i++] = x + i++] = [];
  return mix(...xs, i);
}

export function inParameters(x) {
  const area = ({ w, h = w } = { w: 2 }, [scale] = [1]) => w * h * scale;
  return mix(area(), area({ w: x }), area({ w: x, h: 3 }, [2]));
}

export function inLoops(x) {
  let total = 0;
  const moves = [
    [0, 1],
    [x, -1],
  ];
  for (const [dx, dy] of moves) total = total * 5 + dx - dy;
  for (const { weight = 2, value } of [{ value: x }, { value: 3, weight: x }]) total += weight * value;
  return total;
}

export function severalResults(x) {
  const divide = (a, b) => (b === 0 ? [0, a] : [Math.floor(a / b), a % b]);
  const [quotient, remainder] = divide(17, x);
  return mix(quotient, remainder, ...divide(x, x % 3));
}
