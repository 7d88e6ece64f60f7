// JavaScript source that does what an encoder or a decoder does, for values that are made of scalars alone.

import { layoutOf } from './layout.js';
import { boundsOf, type ScalarShape, type Shape } from './shape.js';
import { STORAGE, type Storage } from './storage.js';

const SETTERS = { 1: 'setInt8', 2: 'setInt16', 4: 'setInt32', 8: 'setBigInt64' };

const GETTERS: Record<Storage, string> = {
  ...{ bool: 'Uint8', i8: 'Int8', u8: 'Uint8', i16: 'Int16', u16: 'Uint16', i32: 'Int32', u32: 'Uint32' },
  ...{ i64: 'BigInt64', u64: 'BigUint64', f32: 'Float32', f64: 'Float64' },
};

/** An expression for the element `index` of the leaf that starts at `base + at` in `view`. */
export function loadOf(storage: Storage, at: number): string {
  const load = `view.get${GETTERS[storage]}(base + ${at} + ${STORAGE[storage].bytes} * index, true)`;
  return storage === 'bool' ? `${load} !== 0` : load;
}

function storeOf(shape: ScalarShape, value: string, at: number, refusal: string): string {
  const { kind, bytes } = STORAGE[shape.storage];
  const bounds = boundsOf(shape);
  const suffix = kind === 'bigint' ? 'n' : '';
  const tests = [
    bounds && kind === 'number' ? `Number.isInteger(${value})` : `typeof ${value} === '${kind}'`,
    ...(bounds ? [`${value} >= ${bounds.min}${suffix}`, `${value} <= ${bounds.max}${suffix}`] : []),
  ];
  const setter = kind === 'number' && !bounds ? `setFloat${8 * bytes}` : SETTERS[bytes];
  const stored = kind === 'boolean' ? `${value} ? 1 : 0` : value;
  return `if (!(${tests.join(' && ')})) ${refusal} view.${setter}(offset + ${at}, ${stored}, true);`;
}

/**
 * Statements that check the variable `name`, and store it in `view` from `offset + at` on. They run `refusal` if it is
 * not of its type. It gives nothing for a type that has an array or a text. A field's name appears only as a string literal.
 */
export function storesOf(shape: Shape, name: string, at: number, refusal: string): string | undefined {
  const leaves = layoutOf(shape).leaves.values();
  let variables = 0;
  function visit(part: Shape, value: string): string | undefined {
    if (part.kind === 'scalar') return storeOf(part, value, at + leaves.next().value!.offset, refusal);
    if (part.kind !== 'struct') return undefined;
    const fields = Object.entries(part.fields).map(([field, type]) => {
      const variable = `${name}${variables++}`;
      const stores = visit(type, variable);
      return stores === undefined ? undefined : `const ${variable} = ${value}[${JSON.stringify(field)}]; ${stores}`;
    });
    if (fields.includes(undefined)) return undefined;
    const isObject = `if (typeof ${value} !== 'object' || ${value} === null) ${refusal}`;
    return fields.length === 0 ? '' : [isObject, ...fields].join('\n');
  }
  return visit(shape, name);
}
