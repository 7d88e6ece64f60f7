// How values are stored, for the reference engine. It is written apart from src/ so that the two can disagree.

export class Failure extends Error {
  constructor(code, reason, errorName) {
    super(code);
    Object.assign(this, { code, reason, errorName });
  }
}

const COLUMNS = {
  bool: Uint8Array,
  i8: Int8Array,
  u8: Uint8Array,
  i16: Int16Array,
  u16: Uint16Array,
  i32: Int32Array,
  u32: Uint32Array,
  i64: BigInt64Array,
  u64: BigUint64Array,
  f32: Float32Array,
  f64: Float64Array,
};

/** One element of each type. A value that is stored there and read back has been through the type's conversion. */
const CELLS = Object.fromEntries(Object.entries(COLUMNS).map(([storage, Column]) => [storage, new Column(1)]));
const ZEROS = { bool: false, i64: 0n, u64: 0n };

export const struct = (fields = {}) => ({ kind: 'struct', fields });

const isAtom = (shape) => shape.kind !== 'struct' && shape.kind !== 'array';
/** Whether its column is a plain array. */
const isListed = (shape) => isAtom(shape) && shape.kind !== 'scalar';

function times(length, make) {
  const values = [];
  for (let index = 0; index < length; index++) values.push(make(index));
  return values;
}

export function mapValues(object, make) {
  const mapped = {};
  for (const name in object) mapped[name] = make(object[name], name);
  return mapped;
}

const mapFields = (shape, make) => mapValues(shape.fields, make);

export function zeros(shape) {
  if (shape.kind === 'struct') return mapFields(shape, zeros);
  if (shape.kind === 'array') return times(shape.length, () => zeros(shape.of));
  if (shape.kind === 'text') return '';
  if (shape.kind === 'oneOf') return shape.names[0];
  if (shape.kind === 'uuid') return '00000000-0000-0000-0000-000000000000';
  if (shape.kind === 'optional') return undefined;
  return ZEROS[shape.storage] ?? 0;
}

/** Plain data that holds `value` as it would be stored. A float rounds, and all else must come through unchanged. */
export function copy(shape, value) {
  if (shape.kind === 'optional') return value === undefined || value === null ? undefined : copy(shape.of, value);
  if (value === undefined) throw new Failure('UNDEFINED_VALUE');
  if (shape.kind === 'struct') return mapFields(shape, (field, name) => copy(field, value[name]));
  if (shape.kind === 'array') {
    if (value.length !== shape.length) throw new Failure('VALUE_OUT_OF_RANGE');
    return times(shape.length, (index) => copy(shape.of, value[index]));
  }
  if (typeof value !== typeof zeros(shape)) throw new Failure('VALUE_OUT_OF_RANGE');
  if (shape.kind === 'text') {
    if (value.isWellFormed() && Buffer.byteLength(value) <= shape.maxBytes) return value;
    throw new Failure('VALUE_OUT_OF_RANGE');
  }
  if (shape.kind === 'oneOf' || shape.kind === 'uuid') {
    if (shape.names?.includes(value)) return value;
    if (shape.kind === 'uuid' && value.replace(/[\da-f]/gi, '0') === zeros(shape)) return value.toLowerCase();
    throw new Failure('VALUE_OUT_OF_RANGE');
  }
  if (shape.storage === 'bool') return value;
  const cell = CELLS[shape.storage];
  cell[0] = value;
  const stored = cell[0];
  if (shape.storage.startsWith('f') || (stored === value && stored < (shape.count ?? Infinity))) return stored;
  throw new Failure('VALUE_OUT_OF_RANGE');
}

/** A copy of `value` as a handler sees it: indices are checked, and what is assigned is stored as its type says. */
export function place(shape, value) {
  if (isAtom(shape)) return value;
  const isArray = shape.kind === 'array';
  const parts = isArray
    ? value.map((element) => place(shape.of, element))
    : mapFields(shape, (field, name) => place(field, value[name]));
  const checkIndex = (key) => {
    const isNumber = isArray && typeof key === 'string' && key === String(Number(key));
    if (isNumber && !Object.hasOwn(parts, key)) throw new Failure('INDEX_OUT_OF_RANGE');
  };
  const self = new Proxy(parts, {
    get(_, key) {
      checkIndex(key);
      return isArray && Object.hasOwn(ARRAY_METHODS, key) ? ARRAY_METHODS[key].bind(null, shape, self) : parts[key];
    },
    set(_, key, given) {
      checkIndex(key);
      const part = isArray ? shape.of : shape.fields[key];
      parts[key] = place(part, copy(part, given));
      return true;
    },
  });
  return self;
}

const whole = (number) => Math.trunc(number) || 0;
const ARRAY_METHODS = {
  at: (_, array, index) => array[whole(index) + (whole(index) < 0 ? array.length : 0)],
  set(shape, array, source, offset) {
    const start = whole(offset);
    if (start < 0 || start + source.length > array.length) throw new Failure('INDEX_OUT_OF_RANGE');
    copy({ ...shape, length: source.length }, source).forEach((value, index) => (array[start + index] = value));
  },
};

/** On the host, an array of numbers or bigints is a typed array. */
export function hostValue(shape, value) {
  if (shape.kind === 'optional' && value !== undefined) return hostValue(shape.of, value);
  if (isAtom(shape)) return value;
  if (shape.kind === 'struct') return mapFields(shape, (field, name) => hostValue(field, value[name]));
  if (shape.of.kind === 'scalar' && shape.of.storage !== 'bool') return COLUMNS[shape.of.storage].from(value);
  return value.map((element) => hostValue(shape.of, element));
}

/** A column is one flat typed array for each scalar field, and one flat array of strings for each text. */
export function columnOf(shape, rows) {
  if (isListed(shape)) return rows.map((row) => hostValue(shape, row));
  if (shape.kind === 'scalar') return COLUMNS[shape.storage].from(rows);
  if (shape.kind === 'array') return columnOf(shape.of, rows.flat());
  return mapFields(shape, (field, name) =>
    columnOf(
      field,
      rows.map((row) => row[name]),
    ),
  );
}

/** The value for each of `count` rows, from a column or from one value for all. */
export function rowsOf(shape, given, count) {
  if (!isColumn(shape, given, count)) return Array(count).fill(copy(shape, given));
  return times(count, (row) => copy(shape, rowOf(shape, given, row)));
}

function isColumn(shape, given, count) {
  if (shape.kind === 'optional') return Array.isArray(given) && given.length === count;
  if (isListed(shape))
    return Array.isArray(given) && given.length === count && given.every((row) => typeof row === 'string');
  if (shape.kind === 'scalar') return given instanceof COLUMNS[shape.storage] && given.length === count;
  if (shape.kind === 'array') return isColumn(shape.of, given, count * shape.length);
  return Object.entries(shape.fields).every(([name, field]) => isColumn(field, given?.[name], count));
}

function rowOf(shape, column, row) {
  if (shape.kind === 'struct') return mapFields(shape, (field, name) => rowOf(field, column[name], row));
  if (shape.kind === 'array')
    return times(shape.length, (index) => rowOf(shape.of, column, row * shape.length + index));
  return shape.storage === 'bool' ? column[row] !== 0 : column[row];
}
