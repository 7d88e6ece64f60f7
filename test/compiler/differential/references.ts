// Random programs that take references into a state, assign whole structs and arrays in it, and use the references again.

import { array, f64, struct } from 'gpu-actors';
import fc from 'fast-check';

const Point = struct({ x: f64, y: f64 });
const Row = array(f64, 2);
const Box = struct({ inner: Point, xs: Row });
export const State = struct({
  at: Point,
  box: Box,
  xs: Row,
  ps: array(Point, 2),
  boxes: array(Box, 2),
  rows: array(Row, 2),
});

export const pick = (...texts) => fc.constantFrom(...texts);
export const code = (parts, ...holes) => fc.tuple(...holes).map((values) => String.raw(parts, ...values));
export const weighted = (...options) => fc.oneof(...options.map(([weight, arbitrary]) => ({ weight, arbitrary })));

const index = pick('0', '1', 't & 1', 'x & 1');
const boxSlot = fc.oneof(pick('s.box'), code`s.boxes[${index}]`);
const box = fc.oneof(boxSlot, pick('b', 'b', 'held.box'));
const pointSlot = fc.oneof(pick('s.at'), code`s.ps[${index}]`, code`ps[${index}]`, code`${box}.inner`);
const point = fc.oneof(pointSlot, pick('p', 'q', 'v', 'first()'));
const rowSlot = fc.oneof(pick('s.xs'), code`s.rows[${index}]`, code`${box}.xs`);
const row = fc.oneof(rowSlot, pick('r'));
const number = fc.oneof(pick('t', 'x', 'n++'), code`${point}.x`, code`${point}.y`, code`${row}[${index}]`);
const condition = fc.oneof(pick('x & 2', 't & 2'), code`${number} % 3 === 0`);

const newPoint = fc.oneof(code`{ x: n++, y: ${number} }`, code`{ ...${point} }`);
const newRow = fc.oneof(code`[${number}, n++]`, code`[...${row}]`);
const newBox = code`{ inner: ${newPoint}, xs: ${newRow} }`;
const assignment = weighted(
  [4, code`${pointSlot} = ${newPoint}`],
  [2, code`${rowSlot} = ${newRow}`],
  [2, code`${boxSlot} = ${newBox}`],
  [1, code`s.ps = [${newPoint}, ${newPoint}]`],
  [1, code`s.boxes = [${newBox}, ${newBox}]`],
  [1, code`s.rows = [${newRow}, ${newRow}]`],
);
const simple = weighted(
  [8, code`${assignment};`],
  [4, code`note(${number});`],
  [4, code`${point}.x = (${number} + 1) % 50;`],
  [2, code`${row}[${index}] += 3;`],
  [2, code`v = ${condition} ? ${point} : ${point};`],
  [1, code`held.box = ${box};`],
  [1, code`${point}.y = (${assignment}, n++);`],
  [2, code`{ const kept = ${point}; ${assignment}; kept.y++; note(kept.x + kept.y); }`],
  // JavaScript shares these objects with their places.
  [1, code`{ const o = ${newPoint}; ${pointSlot} = o; ${pick('', 'p.x++;', 's.at.x++;', 's.at = o;')} note(o.x); }`],
);

function block(depth, jumps) {
  const kinds = [
    [8, simple],
    [1, code`if (${condition}) ${pick(...jumps)};`],
  ];
  if (depth > 0) {
    const [inner, looped] = [block(depth - 1, jumps), block(depth - 1, [...jumps, 'break', 'continue'])];
    kinds.push(
      [2, code`if (${condition}) { ${inner} } else { ${inner} }`],
      [2, code`for (let i = 0; i < x % 4; i++) { ${looped} }`],
      [1, code`for (const q of s.ps) { ${looped} note(q.x); }`],
      [2, code`((p, b) => { ${block(depth - 1, ['return'])} note(p.y + b.inner.x); })(${point}, ${box});`],
    );
  }
  return fc.array(weighted(...kinds), { minLength: 1, maxLength: 3 }).map((statements) => statements.join('\n'));
}

/** The source of a function of a `State` and a small whole number. It gives a digest of all that it has seen. */
export const referenceProgram = code`(s, x) => {
  let [t, n] = [0, 1];
  const note = (y) => (t = (t * 31 + y) % 10007);
  const everything = (visit) => {
    for (const p of [s.at, s.box.inner, ...s.ps, s.boxes[0].inner, s.boxes[1].inner]) visit(p, 'x'), visit(p, 'y');
    for (const r of [s.xs, s.box.xs, ...s.rows, s.boxes[0].xs, s.boxes[1].xs]) visit(r, 0), visit(r, 1);
  };
  everything((o, key) => (o[key] = n++));
  const { ps } = s, b = ${boxSlot}, held = { box: ${boxSlot} }, p = ${pointSlot}, q = ${pointSlot}, r = ${rowSlot};
  const first = () => p;
  let v = ${pointSlot};
  body: { ${block(2, ['break body'])} ${block(1, ['break body'])} }
  note(${number}), note(${pick('p.x', 'q.x', 'v.x', 'r[0]', 'b.inner.x', 'held.box.xs[1]')});
  everything((o, key) => note(o[key]));
  return t;
}`;
