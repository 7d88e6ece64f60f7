import { seededRandom } from '../../compiler/math/samples.js';

const ODD_VALUES = [
  ...[null, undefined, true, false, 0, -1, 0.5, 1, 2, 1e9, 2 ** 53, NaN, 1n, [], {}, [[]], new Uint8Array(3)],
  ...['', '$', '__proto__', 'constructor', 'length', 'u32', 'f64', 'array', 'struct', 'function', 'builtin', 'strings'],
];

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

  function tree(original) {
    const copy = structuredClone(original);
    const slots = slotsOf(copy);
    if (slots.length === 0) return copy;
    const [[parent, name], [donor, donated]] = [pick(slots), pick(slots)];
    const sources = slots.filter(([, field]) => field === 'source').filter(([node]) => typeof node.source === 'string');
    pick([
      () => (parent[name] = structuredClone(pick(ODD_VALUES))),
      () => (parent[name] = structuredClone(donor[donated])),
      () => (Array.isArray(parent) ? parent.splice(Number(name), 1) : delete parent[name]),
      () => Object.assign(parent, structuredClone(pick(planted.values))),
      ...(sources.length > 0 ? [() => ((node) => (node.source = text(node.source)))(pick(sources)[0])] : []),
    ])();
    return copy;
  }

  return { below, pick, bytes, tree };
}

/** What `action` gives, or the code of its error. Any other kind of error would be a crash. */
export function outcomeOf(action, input) {
  try {
    return { value: action() };
  } catch (error) {
    if (error.name === 'GpuActorsError') return { code: error.code };
    throw new Error(
      `This input crashed it: ${JSON.stringify(input, (_, v) => (typeof v === 'bigint' ? `${v}n` : v))}`,
      {
        cause: error,
      },
    );
  }
}
