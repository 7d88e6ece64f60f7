import { seededRandom } from '../../compiler/math/samples.js';

const ODD_VALUES = [
  ...[null, undefined, true, false, 0, -1, 0.5, 1, 2, 1e9, 2 ** 53, NaN, 1n, [], {}, [[]], new Uint8Array(3)],
  ...['', '$', '__proto__', 'constructor', 'length', 'u32', 'f64', 'array', 'struct', 'function', 'builtin', 'strings'],
];

/** A deep copy. It is many times as fast as `structuredClone`. */
export function copyOf(value) {
  if (typeof value !== 'object' || value === null) return value;
  if (ArrayBuffer.isView(value)) return value.slice();
  const copy = Array.isArray(value) ? [] : {};
  for (const name of Object.keys(value)) copy[name] = copyOf(value[name]);
  return copy;
}

/** Seeded changes to bytes, text and trees. `planted` are values and pieces of text that are worth trying. */
export function mutator(seed: number, planted = { values: [], words: [] }) {
  const random = seededRandom(seed);
  const below = (count) => Math.floor(random() * count);
  const pick = (items) => items[below(items.length)];

  function bytes(original) {
    const [at, copy] = [below(original.length), Buffer.from(original)];
    return pick([
      () => copy.fill(below(256), at, Math.min(at + 1, copy.length)),
      () => copy.fill(pick([...'0123456789-"[]{},']), at, Math.min(at + 1, copy.length)),
      () => copy.subarray(0, at),
      () => Buffer.concat([copy.subarray(0, at), copy.subarray(below(copy.length))]),
    ])();
  }

  function text(original) {
    const words = original.split(/\b/);
    words.splice(below(words.length), below(2), pick(below(2) ? words : [...planted.words, '']));
    return words.join('');
  }

  function slotsOf(tree, slots = []) {
    if (typeof tree !== 'object' || tree === null || ArrayBuffer.isView(tree)) return slots;
    for (const name of Object.keys(tree)) {
      slots.push([tree, name]);
      slotsOf(tree[name], slots);
    }
    return slots;
  }

  /** Changes a tree in place, and gives it back. */
  function tree(root) {
    const slots = slotsOf(root);
    if (slots.length === 0) return root;
    const [[parent, name], [donor, donated]] = [pick(slots), pick(slots)];
    const sources = slots.filter(([, field]) => field === 'source').filter(([node]) => typeof node.source === 'string');
    pick([
      () => (parent[name] = copyOf(pick(ODD_VALUES))),
      () => (parent[name] = copyOf(donor[donated])),
      () => (Array.isArray(parent) ? parent.splice(Number(name), 1) : delete parent[name]),
      () => Object.assign(parent, copyOf(pick(planted.values))),
      ...(sources.length > 0 ? [() => ((node) => (node.source = text(node.source)))(pick(sources)[0])] : []),
    ])();
    return root;
  }

  return { below, pick, bytes, tree };
}

/** What `action` gives, or the code of its error. Any other kind of error would be a crash. */
export function outcomeOf(action, input) {
  // Most inputs are refused, and the long stacks that vitest asks for would be much of the cost.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 3;
  try {
    return { value: action() };
  } catch (error) {
    if (error.name === 'GpuActorsError') return { code: error.code };
    const shown = JSON.stringify(input, (_, v) => (typeof v === 'bigint' ? `${v}n` : v));
    throw new Error(`This input crashed it: ${shown}`, { cause: error });
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}
