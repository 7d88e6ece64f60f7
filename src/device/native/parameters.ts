import { layoutOf } from '../../schema/layout.js';
import { invalidSchema, typeName, type Shape, type StructShape } from '../../schema/shape.js';
import type { Storage } from '../../schema/storage.js';
import type { NativeSource } from '../backend.js';

type Parameter = NativeSource['parameters'][number];

export interface Signature extends Required<Pick<NativeSource, 'parameters' | 'signature'>> {
  /** Where each parameter lies among the arguments of a run, which have the lengths of arrays too. */
  readonly positions: readonly number[];
  /** The path of each leaf of each array. */
  readonly arrays: readonly (readonly string[])[];
}

const BY_VALUE: Partial<Record<Storage, Parameter>> = {
  i32: 'i32',
  u32: 'i32',
  i64: 'i64',
  u64: 'i64',
  f32: 'f32',
  f64: 'f64',
};

/** What native code is passed: a value for each number, and a pointer for each field of each array's elements. */
export function signatureOf(declared: StructShape): Signature {
  const found: { path: string[]; storage: Storage; type: Parameter; position: number }[] = [];
  let position = 0;
  function add(shape: Shape, path: string[]): void {
    if (shape.kind === 'struct') {
      for (const [name, field] of Object.entries(shape.fields)) add(field, [...path, name]);
    } else if (shape.kind === 'array' && !layoutOf(shape).leaves.some((leaf) => leaf.encoded)) {
      for (const { path: rest, scalar } of layoutOf(shape).leaves) {
        found.push({ path: [...path, ...rest], storage: scalar.storage, type: 'pointer', position: position++ });
      }
      if (shape.length === undefined) position++;
    } else if (shape.kind === 'scalar' && BY_VALUE[shape.storage]) {
      found.push({ path, storage: shape.storage, type: BY_VALUE[shape.storage]!, position: position++ });
    } else {
      const remedy = 'Use numbers of 32 or 64 bits, and arrays that hold no text, oneOf, uuid or optional.';
      throw invalidSchema(`Native code cannot take params.${path.join('.')}, which is ${typeName(shape)}. ${remedy}`);
    }
  }
  add(declared, []);
  return {
    parameters: found.map(({ type }) => type),
    signature: found.map(({ path, storage }) => ({ name: path.join('.'), storage })),
    positions: found.map((parameter) => parameter.position),
    arrays: found.filter(({ type }) => type === 'pointer').map(({ path }) => path),
  };
}
