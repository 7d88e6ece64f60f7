// Collections travel packed. One at a time, a long column of them would pass the limits on a frame's JSON and parts.

import { packCollections, unpackCollections, type CollectionColumn } from '../../schema/collection-column.js';
import { maxOf } from '../../schema/collections.js';
import { strideOf } from '../../schema/layout.js';
import { reviveShape } from '../../schema/revive.js';
import { hasPart, isCollection, type CollectionShape, type Shape } from '../../schema/shape.js';
import { protocolError, type Fields } from './definitions.js';

/** Stands for a column of collections, or for its only row. The other end decodes it to the form that users see. */
export class PackedCollections {
  readonly shape: CollectionShape;
  readonly column: CollectionColumn;
  readonly form: 'column' | 'value';

  constructor(shape: CollectionShape, column: CollectionColumn, form: PackedCollections['form']) {
    this.shape = shape;
    this.column = column;
    this.form = form;
  }
}

/** Gives a checked column or value with its collections packed. A struct may lack some of its fields. */
export function withPacked(shape: Shape | undefined, given: unknown, form: PackedCollections['form']): unknown {
  if (!shape || given === undefined || !hasPart(shape, isCollection)) return given;
  if (isCollection(shape))
    return new PackedCollections(shape, packCollections(shape, form === 'value' ? [given] : given, 'A column'), form);
  const fields = shape.kind === 'struct' ? shape.fields : {};
  return Object.fromEntries(
    Object.entries(given as Fields).map(([name, field]) => [name, withPacked(fields[name], field, form)]),
  );
}

/** Decodes packed collections, and trusts none of it. With no `lengths`, the entries are those of one collection. */
export function unpacked(type: unknown, entries: Uint8Array, lengths: Uint32Array | undefined): object {
  const shape = reviveShape(type);
  if (!isCollection(shape)) throw protocolError('The type of packed collections is not a list, a map or a set');
  const column = { entries, lengths: lengths ?? Uint32Array.of(entries.length / strideOf(shape)) };
  const count = column.lengths.reduce((sum, length) => sum + length, 0);
  if (count * strideOf(shape) !== entries.length || column.lengths.some((length) => length > maxOf(shape)))
    throw protocolError('The lengths of packed collections do not fit their entries or their type');
  const rows = unpackCollections(shape, column);
  return lengths ? rows : rows[0];
}
