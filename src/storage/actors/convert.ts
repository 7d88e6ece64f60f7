import { decoderOf, encoderOf } from '../../schema/codec.js';
import { describe } from '../../schema/describe.js';
import { GpuActorsError } from '../../schema/errors.js';
import { boundsOf, typeName, type ScalarShape, type Shape } from '../../schema/shape.js';
import { STORAGE } from '../../schema/storage.js';

export const isSameShape = (a: Shape, b: Shape): boolean => JSON.stringify(a) === JSON.stringify(b);

export const upgradeFailed = (problem: string, cause?: unknown): GpuActorsError =>
  new GpuActorsError('UPGRADE_FAILED', `${problem} What is stored has not been changed.`, { cause });

export const viewOf = (bytes: ArrayBufferView): DataView =>
  new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);

/** Rewrites a packed record. */
export type Converter = (target: DataView, to: number, source: DataView, from: number) => void;

/** Matches fields by name and elements by position. What is new is zero, and what has no place is dropped. */
export function converterOf(before: Shape, after: Shape, what: string): Converter {
  const [decode, fit, encode] = [decoderOf(before), fitterOf(before, after, what), encoderOf(after, what)];
  return (target, to, source, from) => encode(target, to, fit(decode(source, from)));
}

type Fitter = (value: unknown) => unknown;

function fitterOf(before: Shape | undefined, after: Shape, what: string): Fitter {
  if (before && before.kind !== after.kind) {
    throw upgradeFailed(
      `${what} is stored as ${typeName(before)}, which cannot become ${typeName(after)}. Give the new field another name.`,
    );
  }
  if (after.kind === 'struct') {
    const old = (before as typeof after | undefined)?.fields ?? {};
    const fields = Object.entries(after.fields).map(
      ([name, shape]) =>
        [name, fitterOf(Object.hasOwn(old, name) ? old[name] : undefined, shape, `${what}.${name}`)] as const,
    );
    return (value) => {
      const fitted: Record<string, unknown> = {};
      for (const [name, fit] of fields) fitted[name] = fit((value as Record<string, unknown> | undefined)?.[name]);
      return fitted;
    };
  }
  if (after.kind === 'array') {
    const old = before as typeof after | undefined;
    const [fit, zero] = [fitterOf(old?.of, after.of, `${what}[…]`), fitterOf(undefined, after.of, what)(undefined)];
    return (value) =>
      Array.from({ length: after.length! }, (_, i) => (i < (old?.length ?? 0) ? fit((value as unknown[])[i]) : zero));
  }
  const fit = after.kind === 'text' ? fitText(after.maxBytes) : fitScalar(after);
  const zero = after.kind === 'text' ? '' : fit(0);
  return (value) => {
    const fitted = before ? fit(value) : zero;
    if (fitted !== undefined) return fitted;
    throw upgradeFailed(`${what} is stored as ${describe(value)}, which is not ${typeName(after)}. Use a wider type.`);
  };
}

// These give nothing for a value that does not fit.

const fitText =
  (maxBytes: number): Fitter =>
  (value) =>
    Buffer.byteLength(value as string) <= maxBytes ? value : undefined;

function fitScalar(shape: ScalarShape): Fitter {
  const { kind } = STORAGE[shape.storage];
  const { min, max } = boundsOf(shape) ?? { min: 0, max: 1 };
  if (shape.storage === 'f32' || shape.storage === 'f64') return Number;
  return (given) => {
    const value = typeof given === 'bigint' ? given : Number(given);
    if (!Number.isInteger(Number(value)) || value < min || value > max) return undefined;
    return kind === 'bigint' ? BigInt(value) : kind === 'number' ? Number(value) : Boolean(value);
  };
}
