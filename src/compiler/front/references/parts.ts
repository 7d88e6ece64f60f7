// Which structs and arrays lie inside which, as far as that is known while compiling.

import { isAtom, typeName, type StructShape } from '../../../schema/shape.js';
import type { Space } from '../../ir/machine.js';
import type { Leaves, Place, Target } from '../values.js';

/** All the structs or arrays at one path inside a target, such as each `inner` in an array of boxes. */
export interface Part {
  /** The first. Its `index` is the enclosing place's, so they are `count` in a row from `index × count`. */
  readonly target: Target;
  readonly count: number;
  /** The field names that lead to it. Arrays add nothing. */
  readonly path: readonly string[];
}

/** The target itself, and then each struct or array inside it. */
export function partsOf(target: Target, count = 1, path: readonly string[] = []): Part[] {
  const { shape } = target;
  if (isAtom(shape)) return [];
  const own = { target, count, path };
  if (shape.kind === 'array') {
    const array = target as Place;
    const elements = { ...array, shape: shape.of, knownIndices: [...(array.knownIndices ?? []), undefined] };
    return [own, ...partsOf(elements, count * shape.length!, path)];
  }
  const fields = Object.keys(shape.fields).filter((name) => !isAtom(shape.fields[name]));
  return [own, ...fields.flatMap((name) => partsOf(fieldOf(target, name), count, [...path, name]))];
}

function fieldOf(struct: Target, name: string): Target {
  if (struct.is === 'object') return struct.fields.get(name)!.onlyValue as Target;
  return { ...struct, shape: (struct.shape as StructShape).fields[name], leaves: leavesAt(struct.leaves, [name]) };
}

export const leavesAt = (leaves: Leaves, path: readonly string[]): Leaves =>
  path.reduce((tree, name) => (tree as ReadonlyMap<string, Leaves>).get(name)!, leaves);

/** Whether a target has the part's type and memory space. If so, only its position at run time can tell them apart. */
export function resembles({ target }: Part, other: Target): boolean {
  if (target.is === 'object' || other.is === 'object') return target === other;
  const [a, b] = [target.leaves, other.leaves];
  const together = 'space' in a && 'space' in b ? a.space === b.space && a.array === b.array : a === b;
  return together && (target.shape === other.shape || typeName(target.shape) === typeName(other.shape));
}

/** Whether a target may be one of a part's structs or arrays. It is right only once the whole kernel is translated. */
export function mayBeAmong(part: Part, other: Target): boolean {
  if (!resembles(part, other)) return false;
  const { target } = part;
  if (target.is === 'object' || other.is === 'object') return true;
  if (hasOtherIndex(target, other)) return false;
  const originals = originalLeavesOf(target);
  return [...originalLeavesOf(other)].some((leaves) => originals.has(leaves));
}

const hasOtherIndex = ({ knownIndices = [] }: Place, other: Place): boolean =>
  knownIndices.some(
    (index, i) => index !== undefined && (other.knownIndices?.at(i - knownIndices.length) ?? index) !== index,
  );

/** The positions of two pointer parameters, with a space between. A launch may pass the same array for both. */
export type Alias = `${number} ${number}`;

/** The two parameters that would have to be one array for a target to be among a part's, if that can happen. */
export function aliasBetween({ target }: Part, other: Target): Alias | undefined {
  if (target.is === 'object' || other.is === 'object' || hasOtherIndex(target, other)) return undefined;
  const [a, b] = [firstSpaceOf(target.leaves), firstSpaceOf(other.leaves)];
  if (typeof a !== 'number' || typeof b !== 'number' || a === b) return undefined;
  return typeName(target.shape) === typeName(other.shape) ? `${a} ${b}` : undefined;
}

const firstSpaceOf = (leaves?: Leaves): Space | undefined =>
  leaves && ('space' in leaves ? leaves.space : firstSpaceOf([...leaves.values()][0]));

/** The original leaves of all the places that this one may be, looking through the cells that it has passed through. */
function originalLeavesOf(place: Place): Set<Leaves> {
  const reached = new Set([place]);
  // The iterator goes on to what is added.
  for (const { heldFor } of reached) for (const earlier of heldFor ?? []) reached.add(earlier);
  return new Set([...reached].filter(({ heldFor }) => !heldFor).map(({ leaves }) => leaves));
}
