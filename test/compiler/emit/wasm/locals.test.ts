import fc from 'fast-check';
import { expect, test } from 'vitest';
import { at, block, i32, jump, kernel, op, phase, register, repeat, store, when } from './build.js';
import { disassemble, run } from './run.js';

const countLocals = (source) =>
  Math.max(
    ...disassemble(source)
      .match(/\(local [^)]*/g)
      .map((line) => line.split(' ').length - 1),
  );

test('a kernel with more registers than V8 allows locals needs only a few', () => {
  const STEPS = 20_000;
  const total = register('i32');
  const step = (_, index) => {
    const [odd, isOdd, term] = ['i32', 'bool', 'i32'].map(register);
    return [
      op(odd, 'and', total, i32(1)),
      op(isOdd, 'ne', odd, i32(0)),
      index % 2
        ? when(isOdd, [op(term, 'move', i32(3))], [op(term, 'move', i32(5))])
        : block((done) => [op(term, 'move', i32(3)), when(isOdd, [jump(done)]), op(term, 'move', i32(5))]),
      op(total, 'add', total, term),
    ];
  };
  const body = phase(
    op(total, 'move', i32(0)),
    repeat(i32(2), () => Array.from({ length: STEPS }, step)),
    store(at(0, 'i32'), total),
  );
  const large = kernel(['pointer'], [body]);
  expect(countLocals(large)).toBeLessThan(10);
  expect(run(large, [new Int32Array(1)])[0]).toBe(STEPS * 8);
});

test('a value survives to a later iteration than the one that assigned it', () => {
  const [first, kept, noise] = ['bool', 'i32', 'i32'].map(register);
  const body = repeat(i32(2), (index) => [
    op(first, 'eq', index, i32(0)),
    when(first, [op(kept, 'move', i32(7))], [store(at(0, 'i32'), kept)]),
    op(noise, 'move', i32(99)),
    store(at(0, 'i32', i32(4)), noise),
  ]);
  expect([...run(kernel(['pointer'], [phase(body)]), [new Int32Array(2)])]).toEqual([7, 99]);
});

/** A random body over i32 registers. It may read any register that the text before it assigns, on whatever path. */
function randomBody(random, known, labels, depth) {
  const pick = (items) => items[random(items.length)];
  const nested = (more = labels) => randomBody(random, known, more, depth + 1);
  function statement() {
    const choice = random(depth < 3 ? 9 : 5);
    const [a, b] = [pick(known.slice(-4)), pick(known)];
    if (choice < 4) {
      const out = choice === 0 ? pick(known) : register('i32');
      known.push(out);
      return [op(out, pick(['add', 'sub', 'xor']), a, choice === 1 ? i32(random(1000)) : b)];
    }
    if (choice === 4) return [store(at(0, 'i32', i32(random(16) * 4)), b)];
    if (choice === 5) return repeat(i32(3), () => nested());
    if (choice === 6) return [block((label) => nested([...labels, label]))];
    const condition = register('bool');
    const branches = choice === 7 && labels.length > 0 ? [[jump(pick(labels))]] : [nested(), nested()];
    return [op(condition, 'ltS', a, b), when(condition, ...branches)];
  }
  return Array.from({ length: 1 + random(4) }, statement).flat();
}

/** The words that a body stores, or nothing if it reads a register before assigning it. */
function interpret(body) {
  const values = new Map();
  const words = new Int32Array(16);
  let valid = true;
  const read = (operand) => {
    valid &&= !('id' in operand) || values.has(operand.id);
    return values.get(operand.id) ?? operand.value ?? 0;
  };
  const compute = (name, a, b) => ({ move: a, add: a + b, sub: a - b, xor: a ^ b, ltS: a < b, ltU: a < b })[name] | 0;
  /** Gives the label of a jump that leaves the instructions. */
  function execute(instructions) {
    for (const it of instructions) {
      let target;
      if (it.kind === 'op') values.set(it.out.id, compute(it.op, ...it.args.map(read)));
      else if (it.kind === 'store') words[it.address.offset.value / 4] = read(it.value);
      else if (it.kind === 'if') target = execute(read(it.condition) ? it.then : it.else);
      else if (it.kind === 'jump') target = it.label;
      else {
        do target = execute(it.body);
        while (it.kind === 'loop' && target === it.label);
        if (target === it.label) target = undefined;
      }
      if (target !== undefined) return target;
    }
  }
  execute(body);
  return valid ? words : undefined;
}

test('random programs give what they give with a variable for each register', () => {
  const property = fc.property(fc.noShrink(fc.infiniteStream(fc.noBias(fc.nat()))), (stream) => {
    const random = (bound) => stream.next().value % bound;
    const known = [register('i32'), register('i32')];
    const start = known.map((out) => op(out, 'move', i32(random(1000))));
    const body = [...start, ...repeat(i32(3), () => randomBody(random, known, [], 0))];
    body.push(...known.slice(-4).map((value, index) => store(at(0, 'i32', i32(index * 4)), value)));
    const expected = interpret(body);
    fc.pre(expected !== undefined);
    for (const groupSize of [1, 2]) {
      expect(run(kernel(['pointer'], [phase(body)], { groupSize }), [new Int32Array(16)])).toEqual(expected);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
