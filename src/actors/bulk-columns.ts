import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { DeviceColumn } from '../device/device-array.js';
import type { WorkOrder } from '../device/work-order.js';
import type { BulkCall, ColumnPart } from '../engine/engine.js';
import type { Method } from '../engine/plan.js';
import { isArrow } from '../schema/arrow-column.js';
import { encode, mismatch } from '../schema/codec.js';
import {
  assembleColumn,
  copyTextBack,
  newArrays,
  overlap,
  partAt,
  requireBelowCount,
  splitColumn,
} from '../schema/columns.js';
import { layoutOf } from '../schema/layout.js';
import { isAtom, type ScalarShape, type Shape } from '../schema/shape.js';
import { bytesOf, columnClass, storageOf, type TypedArray } from '../schema/storage.js';
import { requireLive } from './host-column.js';

const MAX_ROWS = 2 ** 30;

interface Column {
  readonly parts: readonly ColumnPart[];
  readonly rows: number;
}

/** The columns of one bulk call, checked, and with those on the device borrowed until it is released. */
export class BulkColumns {
  readonly call: Pick<BulkCall, 'method' | 'rows' | 'keys' | 'args' | 'replies'>;
  readonly #values: () => unknown;
  readonly #order: WorkOrder | undefined;
  readonly #label: string;
  readonly #loans: Disposable[] = [];
  /** The `dense` arguments in device arrays, whose values cannot be checked until they have been written. */
  readonly #unchecked: { scalar: ScalarShape; address: number; length: number; what: string }[] = [];

  /** With no `order`, all the columns must be on the host. */
  constructor(order: WorkOrder | undefined, method: Method, keys: unknown, args: unknown, output: unknown) {
    this.#order = order;
    this.#label = method.label;
    try {
      const { parts, rows } = this.#column(method.type.actor.key, keys, 'keys');
      if (rows > MAX_ROWS)
        throw new GpuActorsError(
          'LIMIT_EXCEEDED',
          `${method.label} has ${rows} rows, and a call may have ${MAX_ROWS}. Split it.`,
        );
      const { message } = method;
      if (method.argNames.length > 0 && (typeof args !== 'object' || args === null))
        throw mismatch(message.args, `${method.label}: args`, args);
      const inputs = Object.entries(message.args.fields).map(([name, shape]) =>
        this.#argument(shape, partAt(args, [name]), rows, `args.${name}`),
      );
      const { values, replies } = this.#replies(message.returns, output, rows);
      const apart = (part: ColumnPart): ColumnPart => this.#apartFrom(replies, part);
      this.#values = values;
      this.call = {
        method,
        rows,
        keys: apart(parts[0]),
        args: inputs.map(({ parts, perRow }) => ({ parts: parts.map(apart), perRow })),
        replies,
      };
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** The replies, as the caller gets them. Read it once the call has run, since that is when text is decoded. */
  get values(): unknown {
    return this.#values();
  }

  get usesDeviceArrays(): boolean {
    return this.#loans.length > 0;
  }

  /** Finishes the checks, once the device arrays hold their values. */
  async checkDeviceArrays(): Promise<void> {
    for (const { scalar, address, length, what } of this.#unchecked) {
      const values = this.#onHost(() => new Uint32Array(length));
      await this.#order!.run((queue) => queue.read(bytesOf(values), address));
      requireBelowCount(scalar, values, what);
    }
  }

  #column(shape: Shape, given: unknown, name: string, output = false): Column {
    const what = `${this.#label}: ${name}`;
    if (given instanceof DeviceColumn) {
      const loan = given.lend(this.#order!, shape, what);
      this.#loans.push(loan);
      return { parts: loan.addresses, rows: loan.rows };
    }
    const { arrays, rows } = splitColumn(shape, given, what, output);
    for (const array of arrays) requireLive(array, what);
    return { parts: arrays, rows };
  }

  #sized(shape: Shape, given: unknown, rows: number, name: string, output = false): readonly ColumnPart[] {
    const column = this.#column(shape, given, name, output);
    if (column.rows === rows || column.parts.length === 0) return column.parts;
    throw invalidArgument(
      `${this.#label}: ${name} has ${column.rows} rows, but there are ${rows} keys. Give every column a row for each key.`,
    );
  }

  #argument(shape: Shape, given: unknown, rows: number, name: string): BulkCall['args'][number] {
    const what = `${this.#label}: ${name}`;
    const { leaves } = layoutOf(shape);
    if (!isColumn(shape, given)) return oneForAll(shape, given, what);
    const parts = this.#sized(shape, given, rows, name);
    leaves.forEach(({ scalar, count }, i) => {
      const part = parts[i];
      if (typeof part !== 'number') requireBelowCount(scalar, part, what);
      else if (scalar.count !== undefined) this.#unchecked.push({ scalar, address: part, length: rows * count, what });
    });
    return { parts, perRow: true };
  }

  #replies(
    returns: Shape | undefined,
    output: unknown,
    rows: number,
  ): { values: () => unknown; replies: readonly ColumnPart[] } {
    if (output === undefined) {
      const replies = returns ? this.#onHost(() => newArrays(returns, rows)) : [];
      return { values: () => returns && assembleColumn(returns, replies), replies };
    }
    const into = partAt(output, ['into']);
    if (into === undefined)
      throw invalidArgument(`${this.#label}: the output is ${describe(output)}. Pass { into: column }, or nothing.`);
    if (!returns) throw invalidArgument(`${this.#label} has no reply to put into a column. Leave \`into\` out.`);
    const replies = this.#sized(returns, into, rows, 'into', true);
    if (replies.some((part, i) => replies.slice(0, i).some((other) => shareMemory(part, other)))) {
      throw invalidArgument(`${this.#label}: two fields of \`into\` share memory. Give each a column of its own.`);
    }
    const values = (): unknown => {
      if (!(into instanceof DeviceColumn)) copyTextBack(returns, replies as TypedArray[], into);
      return into;
    };
    return { values, replies };
  }

  /** Replies are written while other rows are still being read, so an input that they would overwrite is copied. */
  #apartFrom(replies: readonly ColumnPart[], part: ColumnPart): ColumnPart {
    if (!replies.some((reply) => shareMemory(reply, part))) return part;
    if (typeof part !== 'number') return this.#onHost(() => part.slice());
    throw invalidArgument(
      `${this.#label}: \`into\` is a device array that is also an input. Use another for the replies.`,
    );
  }

  #onHost<T>(allocate: () => T): T {
    try {
      return allocate();
    } catch (cause) {
      const message = `${this.#label}: the host has no room for this call's columns. Split it into smaller calls.`;
      throw new GpuActorsError('OUT_OF_MEMORY', message, { cause });
    }
  }

  release(): void {
    for (const loan of this.#loans.splice(0)) loan[Symbol.dispose]();
  }
}

/** An argument that every row gets. */
export function oneForAll(shape: Shape, value: unknown, what: string): BulkCall['args'][number] {
  const { buffer } = encode(shape, value, what);
  const parts = layoutOf(shape).leaves.map(
    ({ scalar, offset, count }) => new (columnClass(scalar.storage))(buffer, offset, count),
  );
  return { parts, perRow: false };
}

const shareMemory = (a: ColumnPart, b: ColumnPart): boolean =>
  typeof a === 'number' || typeof b === 'number' ? a === b : overlap(a, b);

const innermostOf = (shape: Shape): Shape => (shape.kind === 'array' ? innermostOf(shape.of) : shape);

/** A column, rather than one value for every row. An array's own value may look like one, and then has its length. */
function isColumn(shape: Shape, given: unknown): boolean {
  if (given instanceof DeviceColumn || isArrow(given)) return true;
  // A plain array cannot be a scalar, and saying that it is no column is the better error.
  if (isAtom(shape)) return ArrayBuffer.isView(given) || Array.isArray(given);
  if (shape.kind === 'struct')
    return Object.entries(shape.fields).some(([name, field]) => isColumn(field, partAt(given, [name])));
  if (Array.isArray(given) && innermostOf(shape).kind === 'text')
    return shape.of.kind === 'text' ? given.length !== shape.length : typeof given[0] !== 'object';
  if (!storageOf(given))
    return typeof given === 'object' && given !== null && !('length' in given && typeof given.length === 'number');
  return shape.of.kind !== 'scalar' || shape.of.storage === 'bool' || (given as TypedArray).length !== shape.length;
}
