// How a device array is seen as rows of another type: fields by name, and elements regrouped into rows of any width.

import { invalidArgument } from '../base/errors.js';
import { layoutOf } from '../schema/layout.js';
import { typeName, type Shape } from '../schema/shape.js';
import { columnClass } from '../schema/storage.js';

export interface TypedRows {
  readonly shape: Shape;
  readonly length: number;
}

export interface RowMatch {
  /** For each leaf of the wanted type, which of the array's own it is. */
  readonly leaves: readonly number[];
  readonly rows: number;
}

/** Matches an array's leaves to those of `shape`. Both must use the same kinds of typed array. */
export function matchRows(array: TypedRows, shape: Shape, what: string): RowMatch {
  if (shape.kind === 'key')
    throw invalidArgument(
      `${what} is a device array, but keys of ${typeName(shape)} are packed on the host. Pass an ordinary column.`,
    );
  const [own, wanted] = [layoutOf(array.shape).leaves, layoutOf(shape).leaves];
  const leaves = wanted.map(({ path, scalar, encoded }) =>
    own.findIndex(
      (leaf) =>
        JSON.stringify(leaf.path) === JSON.stringify(path) &&
        columnClass(leaf.scalar.storage) === columnClass(scalar.storage) &&
        JSON.stringify(leaf.encoded) === JSON.stringify(encoded),
    ),
  );
  // A leaf that is missing gives NaN.
  const [rows = array.length, ...others] = wanted.map(({ count }, i) => (array.length * own[leaves[i]]?.count) / count);
  if (Number.isInteger(rows) && others.every((other) => other === rows)) return { leaves, rows };
  throw invalidArgument(
    `${what} holds ${array.length} × ${typeName(array.shape)}, not rows of ${typeName(shape)}. Allocate it with that type.`,
  );
}

/** Throws unless every value of the source's type is one of the target's, since a copy does not check values. */
export function requireFit(source: Shape, { leaves }: RowMatch, target: Shape): void {
  const own = layoutOf(source).leaves;
  const fits = layoutOf(target).leaves.every(
    ({ scalar }, i) => (own[leaves[i]].scalar.count ?? Infinity) <= (scalar.count ?? Infinity),
  );
  if (fits) return;
  throw invalidArgument(
    `The source holds ${typeName(source)}, which may not fit ${typeName(target)}. Read it, and write that.`,
  );
}
