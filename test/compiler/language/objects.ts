import { mix } from './helpers.js';

export function aliases(x) {
  const a = { v: 1 };
  const b = a;
  const holder = { a, list: [a] };
  b.v += x;
  holder.list[0].v *= 2;
  const copy = { ...a, w: 1 };
  copy.v++;
  return mix(a.v, holder.a.v, copy.v, a === b, a === copy);
}

export function chosenAtRunTime(x) {
  const [a, b] = [{ v: 1 }, { v: 2 }];
  let chosen = a;
  if (x > 3) chosen = b;
  chosen.v += 10;
  b.v += 100;
  return mix(a.v, b.v, chosen.v, chosen === a);
}

export function alternatesInALoop(x) {
  const [a, b] = [{ v: 1 }, { v: 2 }];
  let current = a;
  for (let i = 0; i < x; i++) {
    current.v += i;
    current = current === a ? b : a;
  }
  return mix(a.v, b.v, current.v);
}

export function bestSoFar(x) {
  let best = null;
  for (let i = 0; i < x; i++) {
    const score = (i * 7) % 5;
    if (best === null || score > best.score) best = { score, at: { i } };
  }
  return best ? mix(best.score, best.at.i) : -1;
}

export function bestIsStillTheSameObject(x) {
  const items = [{ v: 3 }, { v: x }, { v: 5 }];
  let best;
  for (const item of items) if (!best || item.v > best.v) best = item;
  best.v = 0;
  return mix(...items.map((item) => item.v), items.indexOf(best));
}

export function previousIteration(x) {
  let [previous, older, total] = [null, null, 0];
  for (let i = 0; i < x; i++) {
    const current = { v: i * i };
    if (older) total += current.v * 100 + previous.v * 10 + older.v;
    older = previous;
    previous = current;
  }
  return total;
}

export function complexNumbers(x) {
  const add = (a, b) => ({ re: a.re + b.re, im: a.im + b.im });
  const times = (a, b) => ({ re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re });
  const c = { re: -0.5, im: x / 20 };
  let z = { re: 0, im: 0 };
  for (let i = 0; i < x; i++) z = add(times(z, z), c);
  return z.re + z.im;
}

export function keptInAField(x) {
  const tracker = { last: { at: -1 }, count: 0 };
  const slots = [{ v: 0 }, { v: 0 }];
  for (let i = 0; i < x; i++) {
    tracker.count += tracker.last.at;
    tracker.last = { at: i };
    slots[i % 2] = { v: slots[1 - (i % 2)].v + i };
  }
  return mix(tracker.count, tracker.last.at, slots[0].v, slots[1].v);
}

export function freshInEachIteration(x) {
  let total = 0;
  for (let i = 0; i < x; i++) {
    const sum = { v: 0 };
    for (let j = 0; j <= i; j++) sum.v += j;
    total += sum.v;
  }
  return total;
}

export function returnedFromSeveralPlaces(x) {
  const classify = (y) => {
    if (y === 0) return null;
    for (let i = 2; i < y; i++) if (y % i === 0) return { kind: 'composite', factor: i };
    return { kind: 'prime' };
  };
  const [a, b] = [classify(x), classify(x + 2)];
  if (a?.kind === 'composite') a.factor *= 10;
  return mix(a?.factor ?? 0, b.kind === 'prime' ? 1 : b.factor);
}

export function accumulators(x) {
  const xs = [1, x, 3];
  const mutated = xs.reduce((sums, y) => ((sums.total += y), sums), { total: 0 });
  const rebuilt = xs.reduce(({ low, high }, y) => ({ low: Math.min(low, y), high: Math.max(high, y) }), {
    low: 9,
    high: 0,
  });
  return mix(mutated.total, rebuilt.low, rebuilt.high);
}

export function gainsFields(x) {
  const make = () => ({ a: 1 });
  const o = make();
  o.b = x;
  Object.assign(o, { a: 5 }, null, { c: 3 });
  return mix(o.a, o.b, o.c, Object.freeze({ d: x }).d);
}

export function keyChosenAtRunTime(x) {
  const counts = { even: 0, odd: 0 };
  for (let i = 0; i < x; i++) counts[i % 2 ? 'odd' : 'even'] += i;
  return mix(counts.even, counts.odd);
}

export function linkedList(x) {
  const list = { v: 1, next: { v: x, next: { v: 3, next: null } } };
  let total = 0;
  for (let node = list; node; node = node.next) total = total * 10 + node.v++;
  return mix(total, list.next.v);
}
