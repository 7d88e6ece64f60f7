// Random programs that take references into lists and a map, add, move and remove entries, and use the references again.

import { array, f64, list, map, struct, u8 } from 'gpu-actors';
import fc from 'fast-check';
import { code, pick, weighted } from './references.js';

const Item = struct({ id: f64, pair: array(f64, 2) });
export const RANDOM_STATE = { as: list(Item), bs: list(Item), byKey: map(u8, Item) };
export const emptyRandomState = () => ({ as: [], bs: [], byKey: new Map() });

const small = pick('0', '1', '2', 't % 3', 'x % 4');
const anyList = pick('s.as', 's.as', 's.as', 's.bs', 'either');
const entry = weighted([3, code`${anyList}[${small}]`], [1, code`${anyList}.at(-1)`], [2, code`s.byKey.get(${small})`]);
const removed = fc.oneof(code`${anyList}.shift()`, code`${anyList}.pop()`, code`first(${anyList}.splice(${small}, 1))`);
const item = weighted([3, pick('p', 'q')], [1, entry]);
const number = fc.oneof(
  pick('n++', 't'),
  code`(${item}?.id ?? 1)`,
  code`(${item}?.pair[1] ?? 2)`,
  pick('(pair?.[0] ?? 3)'),
);
const condition = fc.oneof(pick('x & 1', 'x & 2', 't & 1'), code`${number} % 2 === 0`);
const newItem = code`{ id: n++, pair: [${number}, n++] }`;

const change = weighted(
  [3, code`${anyList}.push(${newItem})`],
  [3, code`${anyList}.unshift(${newItem})`],
  [3, code`${anyList}.splice(${small}, ${pick('0', '1')}, ${newItem})`],
  [6, removed],
  [2, code`s.as.length > 1 && (s.as[${pick('0', '1', 't & 1')}] = ${newItem})`],
  [1, code`s.as[Math.min(${small}, s.as.length)] = ${newItem}`],
  [1, code`s.as.length > 0 && (s.as[0].pair = [n++, n++])`],
  [3, code`s.byKey.set(${small}, ${newItem})`],
  [2, code`s.byKey.delete(${small})`],
);
const simple = weighted(
  [8, code`${change};`],
  [2, code`note(${number});`],
  [3, code`bump(${item});`],
  [1, pick('if (pair) pair[0] += 7;')],
  [3, code`{ const kept = ${fc.oneof(entry, removed)}; ${change}; bump(kept); }`],
  // JavaScript shares these objects with their places.
  [1, code`{ const kept = ${fc.oneof(entry, removed)}; if (kept) ${anyList}.push(kept); }`],
);

function block(depth) {
  const kinds = [[6, simple]];
  if (depth > 0) {
    const inner = block(depth - 1);
    kinds.push(
      [1, code`if (${condition}) { ${inner} } else { ${inner} }`],
      [1, code`for (let i = 0; i < x % 4; i++) { ${inner} }`],
      [
        1,
        code`{ let i = 0; for (const q of ${pick('s.as', 's.byKey.values()')}) { ${inner} bump(q); if (++i > 3) break; } }`,
      ],
    );
  }
  return fc.array(weighted(...kinds), { minLength: 1, maxLength: 3 }).map((statements) => statements.join('\n'));
}

const program = code`({ state: s }, { x }) => {
  let [t, n] = [x, 100 * x];
  const note = (y) => (t = (t * 31 + y) % 10007);
  const bump = (o) => o && note(++o.id + o.pair[1]++);
  const first = ([o]) => o;
  while (s.as.length < x % 5) s.as.push({ id: n++, pair: [n++, n++] });
  s.byKey.set(x % 4, { id: n++, pair: [n++, n++] });
  const either = x & 4 ? s.as : s.bs, p = ${entry}, q = ${entry}, pair = ${entry}?.pair;
  ${block(1)}
  bump(p), note(${number});
  if (x % 7 === 6) throw new Error('undone');
  return t;
}`;

/** The source of a handler whose argument `x` is a small whole number. It gives a digest of all that it has seen. */
export const randomCollectionProgram = (seed) => fc.sample(fc.noBias(program), { seed, numRuns: 1 })[0];
