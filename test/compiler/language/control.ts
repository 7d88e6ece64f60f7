/* eslint-disable no-fallthrough, no-var, no-case-declarations, no-duplicate-case, @typescript-eslint/no-unused-expressions */
import { mix } from './helpers.js';

export function labels(x) {
  let total = 0;
  outer: for (let i = 0; i < 5; i++) {
    inner: for (let j = 0; j < 5; j++) {
      if (j > i) continue outer;
      if (i * j > x) break outer;
      if (j === 1) continue inner;
      total += i + j;
    }
    total *= 2;
  }
  block: {
    if (x & 1) break block;
    total++;
  }
  return total;
}

export function switchFallsThrough(x) {
  let total = 0;
  switch (x) {
    case 0:
      total += 1;
    case 1:
      total += 10;
      break;
    default:
      total += 100;
    case 3:
    case 4:
      const extra = x * 2;
      total += extra;
      break;
    case 5:
      return -1;
  }
  return total;
}

export function switchTestsInOrder(x) {
  let calls = 0;
  switch (x) {
    case calls++:
    case calls++:
      return calls;
    case (calls += 2):
      return -calls;
  }
  switch (true) {
    case x > 10:
      return 50;
    case x > 5:
      return 60;
  }
  return calls * 10;
}

export function stateMachineOnText(x) {
  let [state, total] = ['idle', 0];
  for (let i = 0; i < x; i++) {
    switch (state) {
      case 'idle':
        state = 'busy';
        continue;
      case 'busy':
        if (i % 3 === 0) state = 'done';
        break;
      case 'done':
        state = 'idle';
        total += 10;
    }
    total++;
  }
  return mix(total, state === 'busy');
}

export function doWhileTestsAfterContinue(x) {
  let [i, total] = [0, 0];
  do {
    if (i % 2) continue;
    total += i;
  } while (++i < x);
  return total;
}

export function collatz(x) {
  let steps = 0;
  for (x++; ; steps++) {
    if (x === 1) return steps;
    x = x % 2 ? 3 * x + 1 : x / 2;
  }
}

export function inclusiveAndDescendingBounds(x) {
  let total = 0;
  for (let i = 0, j = x; i <= j; i++, j--) total += i * j;
  while (x--) total += x;
  return mix(total, x);
}

export function shadowing(x) {
  let y = x;
  {
    const x = y + 1;
    for (let y = 0; y < x; y++) {
      const x = y;
      if (x > 2) break;
    }
    y += x;
  }
  return mix(x, y);
}

export function hoistedVar(x) {
  const before = late === undefined;
  for (var i = 0; i < x; i++) {
    var previous;
    var late = (previous ?? 100) + i;
    previous = i;
  }
  for (var last of [1, x]);
  return mix(before, i, late ?? -1, last);
}

export function letStartsAfreshEachIteration(x) {
  let total = 0;
  for (let i = 0; i < x; i++) {
    let seen;
    if (i % 2 === 0) seen = i;
    total += seen ?? 100;
  }
  return total;
}

export function assignedOnEveryPath(x) {
  let y;
  if (x > 3) y = x;
  else y = -x;
  return y * y + y;
}

export function formsFromLaterInTheLoop(x) {
  let [a, b, c, total] = [undefined, undefined, undefined, 0];
  for (let i = 0; i < x; i++) {
    for (let j = 0; j < 2; j++) total += c === undefined ? 1 : c === true ? 10 : 100;
    c = b;
    b = a;
    a = i % 2 ? i : true;
  }
  return total;
}

export function lastWriteBeforeABreak(x) {
  let y = 1;
  found: {
    y = 2;
    if (x < 2) break found;
    y = 3;
    if (x < 4) break found;
    y = 4;
  }
  let z = 1;
  while (z < x) z *= 3;
  return mix(y, z);
}

export function shortCircuits(x) {
  let calls = 0;
  const count = (value) => (calls++, value);
  x > 2 && count(1);
  x > 4 || count(1);
  const picked = (x && count(x - 1)) || count(9);
  const table = [5, 6, 7];
  return mix(calls, picked, x < 3 && table[x] > 5, x >= 3 || table[x] === 5);
}

export function logicalAssignment(x) {
  let [a, b, c] = [x, x, x > 2 ? null : x];
  const o = { n: x % 2, m: undefined };
  a &&= 10;
  b ||= 20;
  c ??= 30;
  o.n ||= 40;
  o.m ??= x;
  return mix(a, b, c, o.n, o.m);
}

export function optionalChains(x) {
  let calls = 0;
  const o = x > 2 ? { inner: x > 5 ? { v: x } : null, list: [1, 2], twice: (y) => 2 * y } : undefined;
  return mix(o?.inner?.v ?? -1, o?.list[calls++] ?? -2, o?.twice?.(x) ?? -3, o?.absent?.(calls++) ?? -4, calls);
}

export function operandsInOrder(x) {
  let i = x % 2;
  const xs = [1, 2, 3, 4, 5];
  xs[i++] = xs[i++] + i;
  xs[i] += (xs[i] = 50) + i++;
  let y = x;
  y += y++ * (y = 3);
  return mix(...xs, i, y);
}

export function typeofAndVoid(x) {
  const v = x > 4 ? 1n : x > 2 ? true : x > 0 ? x : void x;
  return mix(...['bigint', 'boolean', 'number', 'undefined'].map((name) => typeof v === name));
}

export function wideConstantInALoop(x) {
  const limits = { modulus: 2n ** 64n };
  let total = 0;
  for (let i = 0; i < x; i++) total += Number(limits.modulus >> 60n);
  return total;
}

export function throwThatIsNotReached(x) {
  if (x < 0) throw new RangeError('negative');
  return x;
}
