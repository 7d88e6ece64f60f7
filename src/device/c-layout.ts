import { invalidArgument } from '../base/errors.js';
import { roundUp } from '../schema/layout.js';
import { typeName, type Shape } from '../schema/shape.js';
import { STORAGE } from '../schema/storage.js';

/** A type as a C compiler lays it out: fields in the order declared, each aligned to its own size. */
export interface CLayout {
  readonly bytes: number;
  readonly align: number;
  /** For each leaf, where its values are in a record. */
  readonly offsets: readonly number[][];
}

export function cLayoutOf(shape: Shape): CLayout {
  switch (shape.kind) {
    case 'text':
      throw invalidArgument(`${typeName(shape)} has no form in a file. Read it as array(u8, ${shape.maxBytes}).`);
    case 'oneOf':
    case 'uuid':
    case 'optional':
    case 'key':
    case 'list':
    case 'map':
    case 'set':
      throw invalidArgument(`${typeName(shape)} has no form in a file. Read it as numbers, or as an array of u8.`);
    case 'scalar': {
      const { bytes } = STORAGE[shape.storage];
      return { bytes, align: bytes, offsets: [[0]] };
    }
    case 'array': {
      const { bytes, align, offsets } = cLayoutOf(shape.of);
      const starts = Array.from({ length: shape.length! }, (_, index) => index * bytes);
      const repeated = offsets.map((leaf) => starts.flatMap((start) => leaf.map((offset) => start + offset)));
      return { bytes: bytes * starts.length, align, offsets: repeated };
    }
    case 'struct': {
      let [end, align] = [0, 1];
      const offsets = Object.values(shape.fields).flatMap((type) => {
        const field = cLayoutOf(type);
        const start = roundUp(end, field.align);
        [end, align] = [start + field.bytes, Math.max(align, field.align)];
        return field.offsets.map((leaf) => leaf.map((offset) => start + offset));
      });
      return { bytes: roundUp(end, align), align, offsets };
    }
  }
}
