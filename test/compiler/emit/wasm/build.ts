// Shorthand for writing machine kernels by hand.

let nextId = 0;

export const register = (type) => ({ id: nextId++, type });
export const i32 = (value) => ({ type: 'i32', value });
export const i64 = (value) => ({ type: 'i64', value });
export const f64 = (value) => ({ type: 'f64', value });

export const at = (space, storage, offset = i32(0), displacement = 0) => ({ space, offset, displacement, storage });

export const op = (out, name, ...args) => ({ kind: 'op', op: name, out, args });
export const parameter = (out, index) => ({ kind: 'parameter', out, index });
export const load = (out, address, visibility = 'plain') => ({ kind: 'load', out, address, visibility });
export const store = (address, value, visibility = 'plain') => ({ kind: 'store', address, value, visibility });
export const atomic = (out, name, address, ...args) => ({
  kind: 'atomic',
  op: name,
  out,
  address,
  args,
  visibility: 'ordered',
});
export const when = (condition, then, otherwise = []) => ({ kind: 'if', condition, then, else: otherwise });
export const jump = (label) => ({ kind: 'jump', label });
export const phase = (...body) => ({ kind: 'phase', body: body.flat() });
export const barrier = { kind: 'barrier' };

const labelled = (kind) => (makeBody) => {
  const label = nextId++;
  return { kind, label, body: makeBody(label).flat() };
};
export const block = labelled('block');
export const loop = labelled('loop');

/** Runs the body `count` times, and at least once. */
export function repeat(count, makeBody) {
  const [index, more] = [register('i32'), register('bool')];
  return [
    op(index, 'move', i32(0)),
    loop((again) => [
      ...makeBody(index),
      op(index, 'add', index, i32(1)),
      op(more, 'ltU', index, count),
      when(more, [jump(again)]),
    ]),
  ];
}

export const kernel = (parameters, body, rest = {}) => ({
  parameters,
  groupSize: 1,
  sharedBytes: 0,
  localBytes: 0,
  constants: new Uint8Array(0),
  functions: [],
  body: body.flat(),
  ...rest,
});

/** A kernel of one phase, whose body is given the lane's index within the launch and four times that. */
export function forEachLane(parameters, makeBody, rest = {}) {
  const [lane, index, offset] = [register('i32'), register('i32'), register('i32')];
  const start = [
    op(index, 'group'),
    op(index, 'mul', index, i32(rest.groupSize ?? 1)),
    op(lane, 'lane'),
    op(index, 'add', index, lane),
    op(offset, 'shl', index, i32(2)),
  ];
  return kernel(parameters, [phase(start, ...makeBody(index, offset))], rest);
}

/** `(words, factor, term)`: each lane's word becomes `word * factor + term`, so the order of launches shows. */
export function affine(rest = {}) {
  const [word, factor, term] = [register('i32'), register('i32'), register('i32')];
  return forEachLane(
    ['pointer', 'i32', 'i32'],
    (_, offset) => [
      parameter(factor, 1),
      parameter(term, 2),
      load(word, at(0, 'i32', offset)),
      op(word, 'mul', word, factor),
      op(word, 'add', word, term),
      store(at(0, 'i32', offset), word),
    ],
    rest,
  );
}

/** Spins until a word is at least `least`. */
export function spinUntil(address, least, visibility = 'host') {
  const [seen, early] = [register('i32'), register('bool')];
  return loop((again) => [load(seen, address, visibility), op(early, 'ltU', seen, least), when(early, [jump(again)])]);
}
