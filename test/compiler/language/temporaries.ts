import { mix } from './helpers.js';

const digest = (xs) => xs.reduce((hash, x) => mix(hash, x), xs.length);

export function breadthFirstSearch(x) {
  const queue = [x % 9];
  for (const node of queue)
    for (const next of [(node * 2) % 9, (node + 3) % 9]) if (!queue.includes(next)) queue.push(next);
  return digest(queue);
}

export function readBeforeAnyPush(x) {
  const window = [];
  let total = 0;
  for (let i = 0; i < x; i++) {
    if (window.length > 2) total += window.shift() * window.findLast((y) => y >= 0);
    window.push(i);
  }
  return total;
}

export function objectsStayInOrder(x) {
  const orders = [{ id: 9, side: 'sell', size: 0n }];
  for (let id = 0; id < x; id++) orders.push({ id, side: id % 3 ? 'buy' : 'sell', size: BigInt(1 - (id % 4)) });
  orders.sort((a, b) => Number(a.size - b.size));
  return digest(orders.map(({ id, side }) => (side === 'buy' ? id : -id)));
}

export function elementsKeepTheirIdentity(x) {
  const [a, b] = [{ n: 1 }, { n: x }];
  const both = [a];
  both.unshift(b);
  both.toSorted((p, q) => p.n - q.n)[0].n += 10;
  return mix(a.n, b.n, both.indexOf(a), both.pop() === a);
}

export function lengthsFromRunTime(x) {
  const [typed, filled] = [new Uint8Array(x), new Array(x % 3).fill(7)];
  filled.push(...Array.from({ length: x % 4 }, (_, i) => i));
  return mix(typed.length, digest([1, ...filled, 2]), Math.min(99, ...filled));
}

export function indicesAndEntries(x) {
  let total = mix(...[x, x].keys(), digest([...Array(x).keys()]));
  for (const [i, y] of new Float32Array([2, x, 4]).entries()) total = mix(total, i * y);
  return total;
}
