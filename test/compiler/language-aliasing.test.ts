import fc from 'fast-check';
import { describe, test } from 'vitest';
import { DEVICES } from '../support/devices.js';
import { deviceFor, expectAgreement } from './language/harness.js';

// Random programs over two sorts of object, so that all of them compile. Those in `r…` are made once, and are changed
// through any alias. Those in `v…` are made anywhere, may be null, and never change.

const pick = (...texts) => fc.constantFrom(...texts);
const code = (parts, ...holes) => fc.tuple(...holes).map((values) => String.raw(parts, ...values));

const index = pick('0', '1', 't & 1', 'x & 1');
const refSlot = fc.oneof(pick('r0', 'r1', 'box.ref'), code`refs[${index}]`);
const valueSlot = fc.oneof(pick('v0', 'v1', 'box.value'), code`values[${index}]`);
const ref = fc.oneof(refSlot, pick('a', 'b', 'c', 'current()', '(v0?.ref ?? c)'));
const number = fc.oneof(
  pick('t', 'x', 'n', '3', 'n++', 'bump()', 'read()'),
  code`${ref}.n`,
  code`${ref}.xs[${index}]`,
  code`(${valueSlot}?.n ?? 5)`,
  code`(${valueSlot}?.pair?.[${index}] ?? 6)`,
);
const condition = fc.oneof(code`(${number} + x) % 3 === 0`, code`${ref} === ${ref}`, valueSlot, pick('x & 2', 'true'));
const value = fc.oneof(
  valueSlot,
  pick('null', 'firstMultiple()'),
  code`{ n: ${number} + 1, ref: ${ref} }`,
  code`{ n: ${number}, pair: [${number}, t] }`,
);
const simple = fc.oneof(
  code`note(${number} + ${number});`,
  code`n = ${number} % 50;`,
  code`${ref}.n = (${number} + 1) % 50;`,
  code`${ref}.xs[${index}] += ${number} % 50;`,
  code`${refSlot} = ${condition} ? ${ref} : ${ref};`,
  code`${valueSlot} ${pick('=', '??=', '&&=')} ${value};`,
  code`[${refSlot}, ${valueSlot}, ${refSlot}] = [${ref}, ${value}, ${ref}];`,
  code`{ const kept = ${valueSlot}; ${valueSlot} = ${value}; note(kept?.n ?? 1); }`,
  code`note((${condition} ? holding(${number}) : holding(${number}))());`,
);

function block(depth, jumps) {
  const kinds = [simple, simple, code`if (${condition}) ${pick(...jumps)};`];
  if (depth > 0) {
    const [inner, looped] = [block(depth - 1, jumps), block(depth - 1, [...jumps, 'break', 'continue'])];
    kinds.push(
      code`if (${condition}) { ${inner} } else { ${inner} }`,
      code`for (let i = 0; i < x % 4; i++) { ${looped} }`,
      code`for (const r of refs) { r.n++; ${looped} }`,
      code`switch (${number} % 3) { case 0: ${inner} case 1: ${inner} break; default: ${inner} }`,
      code`((r1, v1) => { ${block(depth - 1, ['return'])} })(${ref}, ${value});`,
    );
  }
  return fc.array(fc.oneof(...kinds), { minLength: 1, maxLength: 3 }).map((statements) => statements.join('\n'));
}

const program = code`
  const [a, b, c] = [1, 2, 3].map((n) => ({ n, xs: n > 1 ? new Float64Array(2) : [0, 0] }));
  const [refs, values, box] = [[a, b], [null, { n: 4 }], { ref: c, value: null }];
  let [t, n, r0, r1, v0, v1] = [0, 0, a, b, null, { n: 9 }];
  const note = (y) => (t = (t * 31 + y) % 10007);
  const [bump, read, current, holding] = [() => ++r0.n, () => n, () => r0, (y) => () => y];
  const firstMultiple = () => { for (let i = 1; i < 4; i++) if ((t + i) % 4 === 0) return { n: i }; return null; };
  body: { ${block(2, ['break body'])} ${block(2, ['break body'])} }
  for (const r of [a, b, c, r0, r1, box.ref, ...refs]) note(r.n + r.xs[0] + 2 * r.xs[1]);
  for (const v of [v0, v1, box.value, ...values]) note(v?.n ?? 0);
  return note(n);`;

describe.each(DEVICES)('on %s', (name) => {
  const device = deviceFor(name);

  test('random programs that alias objects across branches and loops agree with Node', async () => {
    const agrees = async (source) => expectAgreement(await device(), { random: new Function('x', source) });
    await fc.assert(fc.asyncProperty(program, agrees), { seed: 1, numRuns: name === 'cpu' ? 30 : 6 });
  });
});
