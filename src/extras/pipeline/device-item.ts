import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { GpuActorsError, toColumn, toRows, type DeviceArray, type SizedType } from '../../index.js';

type Fields = Record<string, unknown>;

/** Reads an item's field. An Arrow table gives its columns through a method. */
export const fieldOf = (item: Fields | undefined, name: string): unknown =>
  typeof item?.getChild === 'function' ? (item.getChild(name) ?? undefined) : item?.[name];

/** A column that a stage made. */
export interface StageOutput {
  readonly type: SizedType;
  readonly array: DeviceArray<unknown>;
}

/** An item on its way through neighbouring device stages. It owns the arrays that they made. */
export class DeviceItem implements Disposable {
  readonly #item: Fields | Fields[];
  /** The fields of the item that are still passed on. At first that is all of them. */
  #kept: readonly string[] | undefined;
  #made = new Map<string, StageOutput>();

  static of(item: unknown, what: string): DeviceItem {
    if (item instanceof DeviceItem) return item;
    if (typeof item === 'object' && item !== null) return new DeviceItem(item as Fields);
    throw invalidArgument(
      `${what} got ${describe(item)}. Give it an object of columns, or an array of rows from batch().`,
    );
  }

  private constructor(item: Fields | Fields[]) {
    this.#item = item;
  }

  get hasRows(): boolean {
    return Array.isArray(this.#item);
  }

  /** A field as a column, on the host or on the device. Rows are turned into a column of `type`. */
  column(name: string, type: SizedType, what: string): unknown {
    const item = this.#item;
    if (this.#made.has(name)) return this.#made.get(name)!.array;
    if (this.#kept?.includes(name) === false || (!Array.isArray(item) && fieldOf(item, name) === undefined))
      throw invalidArgument(`${what} got no ${describe(name)}. Name its field in \`from\`, or \`keep\` it.`);
    if (!Array.isArray(item)) return fieldOf(item, name);
    try {
      return toColumn(
        type,
        item.map((row) => row?.[name]),
      );
    } catch (cause) {
      throw new GpuActorsError('INVALID_ARGUMENT', `${what}, in the field ${name}: ${(cause as Error).message}`, {
        cause,
      });
    }
  }

  isMade(name: string): boolean {
    return this.#made.has(name);
  }

  /** Takes over a stage's outputs, and drops every other field but those in `keep`. */
  advance(outputs: Map<string, StageOutput>, keep: readonly string[]): void {
    for (const [name, made] of this.#made) {
      if (keep.includes(name) && !outputs.has(name)) outputs.set(name, made);
    }
    const live = new Set(Array.from(outputs.values(), ({ array }) => array));
    for (const { array } of this.#made.values()) if (!live.has(array)) array[Symbol.dispose]();
    this.#kept = keep.filter((name) => !outputs.has(name) && (this.#kept?.includes(name) ?? true));
    this.#made = outputs;
  }

  /** The item on the host, in the form that it came in. */
  async read(): Promise<Fields | Fields[]> {
    const [item, kept, made] = [this.#item, this.#kept!, [...this.#made]];
    const columns = await Promise.all(made.map(([, { array }]) => array.read()));
    const fill = (from: Fields, valueOf: (output: number) => unknown): Fields => {
      const fields: Fields = {};
      for (const name of kept) fields[name] = fieldOf(from, name);
      for (let i = 0; i < made.length; i++) fields[made[i][0]] = valueOf(i);
      return fields;
    };
    if (!Array.isArray(item)) return fill(item, (i) => columns[i]);
    const values = made.map(([, { type }], i) => toRows(type, columns[i]));
    return item.map((from, row) => fill(from, (i) => values[i][row]));
  }

  [Symbol.dispose](): void {
    this.advance(new Map(), []);
  }
}
