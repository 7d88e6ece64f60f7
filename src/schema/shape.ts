import { shared } from '../base/copies.js';
import { describe } from '../base/describe.js';
import { GpuActorsError } from '../base/errors.js';
import { integerBounds, type Storage } from './storage.js';
import { typeRemedy } from './type-remedy.js';

/** What a `Type` is at run time. Every shape is validated and frozen when it is made. */
export type Shape = ScalarShape | EncodedShape | StructShape | ArrayShape;

/** The types whose values are encoded as a run of unsigned integers, and so are one leaf whatever they hold. */
export type EncodedShape = StringShape | OptionalShape | KeyShape | CollectionShape;
export type StringShape = TextShape | OneOfShape | UuidShape;

export interface ScalarShape {
  readonly kind: 'scalar';
  readonly storage: Storage;
  /** Set by `dense`: values lie below it. */
  readonly count?: number;
}
export interface TextShape {
  readonly kind: 'text';
  readonly maxBytes: number;
}
/** Stored as one byte: the name's position. */
export interface OneOfShape {
  readonly kind: 'oneOf';
  readonly names: readonly string[];
}
export interface UuidShape {
  readonly kind: 'uuid';
}
/** Stored as a packed record of its value and a flag. It is all zeros if it has no value. */
export interface OptionalShape {
  readonly kind: 'optional';
  readonly of: Shape;
}
/** An actor's key that is neither an integer nor a text, as it is packed: see `key-layout.ts`. Users never make one. */
export interface KeyShape {
  readonly kind: 'key';
  readonly of: OneOfShape | UuidShape | StructShape;
}
/**
 * As a field of a state, a collection is on the heap, and its slot has only a header. Anywhere else it has a `max`, and is
 * flat: its length and then that many entries, in place.
 */
export type CollectionShape = ListShape | MapShape | SetShape;
export interface ListShape {
  readonly kind: 'list';
  readonly of: Shape;
  readonly max?: number;
}
export interface MapShape {
  readonly kind: 'map';
  readonly key: ScalarShape | StringShape;
  readonly of: Shape;
  readonly max?: number;
}
export interface SetShape {
  readonly kind: 'set';
  readonly key: ScalarShape | StringShape;
  readonly max?: number;
}
export interface StructShape {
  readonly kind: 'struct';
  readonly fields: Readonly<Record<string, Shape>>;
}
export interface ArrayShape {
  readonly kind: 'array';
  readonly of: Shape;
  readonly length: number | undefined;
}

const MAX_NESTING = 16;
const MAX_SCALAR_FIELDS = 1024;

const extents = shared('extents', new WeakMap<object, { nesting: number; scalarFields: number }>());

export const invalidSchema = (message: string): GpuActorsError => new GpuActorsError('INVALID_SCHEMA', message);

export const limitExceeded = (message: string): GpuActorsError => new GpuActorsError('LIMIT_EXCEEDED', message);

export function requireNesting(depth: number): void {
  if (depth > MAX_NESTING) throw limitExceeded(`A type may nest ${MAX_NESTING} levels deep. Flatten this one.`);
}

/** Checks the limits of a shape whose parts are already defined, and freezes and registers it. */
export function defineShape<S extends Shape>(shape: S): S {
  const parts = partsOf(shape).map((part) => extents.get(part)!);
  const nesting = 1 + parts.reduce((deepest, part) => Math.max(deepest, part.nesting), 0);
  const scalarFields = isAtom(shape) ? 1 : parts.reduce((sum, part) => sum + part.scalarFields, 0);
  requireNesting(nesting);
  if (scalarFields > MAX_SCALAR_FIELDS) {
    throw limitExceeded(
      `A type may have ${MAX_SCALAR_FIELDS} fields, and this one has ${scalarFields}. Gather like fields in an array.`,
    );
  }
  extents.set(shape, { nesting, scalarFields });
  return Object.freeze(shape);
}

/** Whether a shape's values are read and written whole. */
export const isAtom = (shape: Shape): shape is ScalarShape | EncodedShape =>
  shape.kind !== 'struct' && shape.kind !== 'array';

export const isEncoded = (shape: Shape): shape is EncodedShape => isAtom(shape) && shape.kind !== 'scalar';

export const isString = (shape: Shape): shape is StringShape =>
  shape.kind === 'text' || shape.kind === 'oneOf' || shape.kind === 'uuid';

export const isCollection = (shape: Shape): shape is CollectionShape =>
  shape.kind === 'list' || shape.kind === 'map' || shape.kind === 'set';

/** Whether a turn keeps a field of this type in a register until it commits. */
export const fitsRegister = (shape: Shape): shape is ScalarShape | OneOfShape =>
  shape.kind === 'scalar' || shape.kind === 'oneOf';

/** A key's type as its contract declares it. Any other type is itself. */
export const declaredOf = (shape: Shape): Exclude<Shape, KeyShape> => (shape.kind === 'key' ? shape.of : shape);

/** Whether a shape, or any part of it, passes a test. */
export const hasPart = (shape: Shape, test: (part: Shape) => boolean): boolean =>
  test(shape) || partsOf(shape).some((part) => hasPart(part, test));

const positions = new WeakMap<OneOfShape, ReadonlyMap<unknown, number>>();

export function positionsOf(shape: OneOfShape): ReadonlyMap<unknown, number> {
  if (!positions.has(shape)) positions.set(shape, new Map(shape.names.map((name, position) => [name, position])));
  return positions.get(shape)!;
}

/** Memory that was never written can hold a position past the end. It reads as the last name, as on a device. */
export const nameAt = ({ names }: OneOfShape, position: number): string => names[Math.min(position, names.length - 1)];

/** Each field's name, with what `map` makes of it. */
export const mapFields = <T>({ fields }: StructShape, map: (field: Shape, name: string) => T): [string, T][] =>
  Object.entries(fields).map(([name, field]) => [name, map(field, name)]);

function partsOf(shape: Shape): Shape[] {
  return shape.kind === 'struct' ? Object.values(shape.fields) : 'of' in shape ? [shape.of] : [];
}

export const isShape = (value: unknown): value is Shape => extents.has(value as object);

/** Returns a type as a shape, or throws. `what` names it for the error, as in "Sensor.state.mean". */
export function shapeOf(type: unknown, what: string): Shape {
  if (isShape(type)) return type;
  throw invalidSchema(`${what} must be a type such as f32, but is ${describe(type)}. ${typeRemedy(type)}`);
}

export function structShape(fields: unknown, what: string): StructShape {
  const entries = namedEntries(fields, what).map(([name, type]) => [name, shapeOf(type, `${what}.${name}`)] as const);
  return defineShape({ kind: 'struct', fields: Object.freeze(Object.fromEntries(entries)) });
}

/** The entries of a plain object whose keys become property names. `example` is such an object, for the error. */
export function namedEntries(object: unknown, what: string, example = '{ count: u32 }'): [string, unknown][] {
  if (typeof object !== 'object' || object === null || Array.isArray(object) || isShape(object)) {
    const given = isShape(object) ? typeName(object) : describe(object);
    throw invalidSchema(`${what} must be a plain object of names, but is ${given}. Write it as in ${example}.`);
  }
  if (Object.hasOwn(object, '__proto__')) throw invalidSchema(`${what} cannot use the name __proto__. Rename it.`);
  return Object.entries(object);
}

/** Refuses a shape that holds an array with no length, or a collection with no `max`. */
export function requireSized<S extends Shape>(shape: S, what: string): S {
  if (shape.kind === 'struct') {
    for (const [name, field] of Object.entries(shape.fields)) requireSized(field, `${what}.${name}`);
  } else if (shape.kind === 'array' && shape.length === undefined) {
    throw invalidSchema(`${what} is an array with no length. Give it one, as in array(${typeName(shape.of)}, 16).`);
  } else if (isCollection(shape) && shape.max === undefined) {
    throw invalidSchema(
      `${what} is a ${shape.kind} with no max, which only a field of the state itself can be. Move it there, or give it one, as in ${typeName({ ...shape, max: 16 })}.`,
    );
  }
  return shape;
}

/** Refuses a shape that is or holds a collection, for the places that only know types of one size. */
export function requireNoCollection<S extends Shape>(shape: S, what: string): S {
  if (!hasPart(shape, isCollection)) return shape;
  throw invalidSchema(
    `${what} cannot be or hold a list, a map or a set, which only actors' state, arguments, replies and events can. Use an array, with a count beside it.`,
  );
}

/** The least and greatest value of an integer scalar; undefined for floats and `bool`. */
export function boundsOf(shape: ScalarShape): { min: number | bigint; max: number | bigint } | undefined {
  return shape.count === undefined ? integerBounds(shape.storage) : { min: 0, max: shape.count - 1 };
}

export const isSameType = (a: Shape, b: Shape): boolean =>
  a === b || (a.kind === b.kind && typeName(a) === typeName(b));

/** The type as a user would write it. */
export function typeName(shape: Shape): string {
  switch (shape.kind) {
    case 'scalar':
      return shape.count === undefined ? shape.storage : `dense(${shape.count})`;
    case 'text':
      return `text(${shape.maxBytes})`;
    case 'oneOf':
      return `oneOf(${shape.names.map((name) => JSON.stringify(name)).join(', ')})`;
    case 'uuid':
      return 'uuid';
    case 'optional':
      return `optional(${typeName(shape.of)})`;
    case 'key':
      return typeName(shape.of);
    case 'array':
      return `array(${typeName(shape.of)}${shape.length === undefined ? '' : `, ${shape.length}`})`;
    case 'list':
    case 'map':
    case 'set': {
      const parts = ['key' in shape && typeName(shape.key), 'of' in shape && typeName(shape.of), shape.max];
      return `${shape.kind}(${parts.filter(Boolean).join(', ')})`;
    }
    case 'struct': {
      const fields = Object.entries(shape.fields).map(([name, field]) => `${name}: ${typeName(field)}`);
      return `struct({ ${fields.join(', ')} })`;
    }
  }
}
