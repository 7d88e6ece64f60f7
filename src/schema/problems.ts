// The checks that fail for a value, each worded with that value and its bound.

import { describe } from '../base/describe.js';
import type { Problem } from '../base/run-failure.js';
import { maxOf } from './collections.js';
import { boundsOf, typeName, type CollectionShape, type ScalarShape, type Shape } from './shape.js';
import { STORAGE } from './storage.js';

const isWhole = (value: unknown): boolean => typeof value !== 'number' || Number.isInteger(value);

/** An object may stand for a value that is not known. */
const isOfOtherKind = (value: unknown, { storage }: ScalarShape): boolean =>
  typeof value !== 'object' && typeof value !== STORAGE[storage].kind;

/** `array` is the source that names it, if the index is written in brackets after that. */
export function outsideArray(index: unknown, length: unknown, array?: string): Problem {
  const bound = `the length is ${describe(length)}`;
  const text = isWhole(index) ? bound : `an index is a whole number, and ${bound}`;
  return {
    code: 'INDEX_OUT_OF_RANGE',
    ...(array
      ? { at: `${array}[${describe(index)}]`, text }
      : { text: `the index is ${describe(index)}, but ${text}` }),
    remedy: isWhole(index) ? 'Test the index against it first.' : 'Round or test the index first.',
  };
}

export function doesNotFit(value: unknown, shape: Shape): Problem {
  const [code, shown, type] = ['VALUE_OUT_OF_RANGE' as const, describe(value), typeName(shape)];
  const bounds = shape.kind === 'scalar' && !isOfOtherKind(value, shape) && boundsOf(shape);
  if (bounds) {
    const text = `${shown} does not fit ${type}, which holds whole numbers from ${bounds.min} to ${bounds.max}`;
    return { code, text, remedy: 'Use a wider type, or round, clamp or wrap the value first.' };
  }
  if (shape.kind === 'text') {
    const text = `${shown} does not fit ${type}, which holds ${shape.maxBytes} bytes of UTF-8`;
    return { code, text, remedy: 'Use a longer type.' };
  }
  const remedy = shape.kind === 'oneOf' ? 'Use one of those names.' : 'Convert the value, or change the type.';
  return { code, text: `${shown} is not ${type}`, remedy };
}

export const overMax = (size: unknown, shape: CollectionShape): Problem => ({
  code: 'LIMIT_EXCEEDED',
  text: `${typeName(shape)} would have ${describe(size)} elements, and holds ${maxOf(shape)}`,
  remedy: shape.max === undefined ? 'Spread them over several actors.' : 'Remove some first, or raise its max.',
});

export const otherLength = (length: unknown, expected: unknown): Problem => ({
  code: 'INDEX_OUT_OF_RANGE',
  text: `an array of length ${describe(length)} is stored where the length is ${describe(expected)}`,
  remedy: 'Make the lengths equal.',
});

export const badNewLength = (length: unknown, present: unknown): Problem => ({
  code: 'INDEX_OUT_OF_RANGE',
  text: `the new length, ${describe(length)}, is not a whole number from 0 to ${describe(present)}`,
  remedy: 'Check it first. A greater length would leave holes, so add elements with push.',
});

export const overCapacity = (length: unknown, capacity: number): Problem => ({
  code: 'INDEX_OUT_OF_RANGE',
  text: `the length, ${describe(length)}, is not a whole number up to ${capacity}, which is the most that this temporary array can hold`,
  remedy: 'Keep fewer elements, or use a typed array of fixed length and a count.',
});

export const tooManyArguments = (count: unknown, most: number): Problem => ({
  code: 'INDEX_OUT_OF_RANGE',
  text: `a call has ${describe(count)} arguments, and may have ${most}`,
  remedy: 'Write a loop.',
});

export const inheritedKey = (key: unknown): Problem => ({
  code: 'INDEX_OUT_OF_RANGE',
  text: `the key ${describe(key)} is a name that all objects inherit`,
  remedy: 'Test it with Object.hasOwn first, or use a Map.',
});

/** `operands` are one bigint, or two with their operator between them. */
export const past64Bits = (...[left, operator, right]: unknown[]): Problem => ({
  code: 'VALUE_OUT_OF_RANGE',
  text: `a bigint is past 64 bits, being ${describe(left)}${operator ? ` ${operator as string} ${describe(right)}` : ''}`,
  remedy: 'Wrap it with BigInt.asIntN or asUintN.',
});

export const dividedByZero = (dividend: unknown): Problem => ({
  code: 'VALUE_OUT_OF_RANGE',
  text: `a bigint is divided by zero, in ${describe(dividend)} / 0n`,
  remedy: 'Test the divisor first.',
});

export const negativeExponent = (exponent: unknown): Problem => ({
  code: 'VALUE_OUT_OF_RANGE',
  text: `a bigint has a negative exponent, ${describe(exponent)}`,
  remedy: 'Test it first.',
});

export const noBigint = (value: unknown): Problem => ({
  code: 'VALUE_OUT_OF_RANGE',
  text: `BigInt() needs a whole number within 64 bits, but gets ${describe(value)}`,
  remedy: 'Round or clamp it first.',
});

export const missingElement = (index: unknown, length: unknown): Problem => ({
  code: 'UNDEFINED_VALUE',
  text: `a value is undefined, since the list has no element ${describe(index)}: the length is ${describe(length)}`,
  remedy: 'Test the index or the value first.',
});

export const missingKey = (key: unknown): Problem => ({
  code: 'UNDEFINED_VALUE',
  text: `a value is undefined, since the Map has no key ${describe(key)}`,
  remedy: 'Test it with has() first, or give a default with `??`.',
});
