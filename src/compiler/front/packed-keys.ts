// Converts between a key as the user's code has it and its packed words. See `schema/key-layout.ts`.

import { keyLayoutOf, type KeyField, type KeyUnit } from '../../schema/key-layout.js';
import { mapFields, typeName, type KeyShape, type Shape } from '../../schema/shape.js';
import { integerBounds } from '../../schema/storage.js';
import { constant, ZERO, type Scalar } from '../ir/typed.js';
import { makeObject } from './cell.js';
import { eachPresent } from './choice.js';
import type { Context } from './context.js';
import { getMember } from './members.js';
import { highHalfOf, joinHalves, lowHalfOf } from './prelude/numbers.js';
import { toStorable, wrap } from './scalars.js';
import { onWords } from './strings.js';
import { toText } from './text.js';
import { describeValue, fromHost, ownKeys, type Text, type Value } from './values.js';

const KEY = { problem: "An actor's key cannot be changed.", remedy: 'Build another, as in { ...key, day: 1 }.' };

/** `((value >>> from) & mask) << to` */
function moved({ ir }: Context, value: Scalar, from: number, mask: number, to: number): Scalar {
  return ir.op('shl', [ir.op('and', [ir.op('ushr', [value, constant(from)]), constant(mask | 0)]), constant(to)]);
}

/** The value as the key that it names, with the checks that its fields need. */
export function toKey(context: Context, value: Value, shape: KeyShape): Text {
  if (value.is === 'text' && value.shape.kind === 'key') return value;
  const { ir } = context;
  const { fields, marks } = keyLayoutOf(shape);
  const words: Scalar[] = marks.map((mark) => constant(mark | 0));
  for (const field of fields) {
    const given = field.path.reduce((object, name) => fieldOf(context, object, name, shape), value);
    unitsOf(context, given, field).forEach((unit, i) => {
      const { flip, pieces } = field.units[i];
      const ordered = flip ? ir.op('xor', [unit, constant(flip | 0)]) : unit;
      for (const { shift, mask, word, at } of pieces)
        words[word] = ir.op('or', [words[word], moved(context, ordered, shift, mask, at)]);
    });
  }
  return { is: 'text', shape, words: words.map((word) => wrap(context, word, 32, false)) };
}

const fieldOf = (context: Context, value: Value, name: string, key: KeyShape): Value =>
  eachPresent(context, value, (object) =>
    ownKeys(object)?.includes(name)
      ? getMember(context, object, fromHost(name))
      : context.error(
          `This needs the key ${typeName(key)}, but gets ${describeValue(object)} with no .${name}.`,
          'Give it every field of that type.',
        ),
  );

function unitsOf(context: Context, value: Value, { shape, units }: KeyField): readonly Scalar[] {
  if (shape.kind !== 'scalar') return toText(context, value, shape).words;
  const scalar = toStorable(context, value, shape);
  return units.length === 1 ? [scalar] : [lowHalfOf, highHalfOf].map((half) => onWords(context, half, scalar));
}

/** A key as its contract declares it. */
export function declaredKey(context: Context, key: Value): Value {
  if (key.is !== 'text' || key.shape.kind !== 'key') return key;
  const { ir } = context;
  const unitOf = ({ flip, pieces }: KeyUnit): Scalar => {
    const bits = pieces.reduce<Scalar>(
      (all, { shift, mask, word, at }) => ir.op('or', [all, moved(context, key.words[word], at, mask, shift)]),
      ZERO.number,
    );
    return flip ? ir.op('xor', [bits, constant(flip | 0)]) : bits;
  };
  const fields = keyLayoutOf(key.shape).fields.values();
  const build = (part: Shape): Value => {
    if (part.kind === 'struct') return { ...makeObject(context, mapFields(part, build)), frozen: KEY };
    const { shape, units, unitBits } = fields.next().value!;
    const words = units.map((unit) => wrap(context, unitOf(unit), unitBits, false));
    if (shape.kind !== 'scalar') return { is: 'text', shape, words };
    const isSigned = integerBounds(shape.storage)!.min < 0;
    if (units.length === 1) return wrap(context, words[0], unitBits, isSigned);
    return wrap(context, onWords(context, joinHalves, ...words), 64, isSigned);
  };
  return build(key.shape.of);
}
