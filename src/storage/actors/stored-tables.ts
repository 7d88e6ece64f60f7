import type { Tables } from '../../engine/store/tables.js';
import { newArrays, rowBytesOf } from '../../schema/columns.js';
import type { ActorShape } from '../../schema/contract.js';
import { layoutOf } from '../../schema/layout.js';
import type { ArrayShape, Shape } from '../../schema/shape.js';
import { bytesOf, viewOf } from '../../schema/storage.js';
import { decoded, writeOf } from '../cbor.js';
import { damaged, incompatible } from '../errors.js';
import { deletionsOf, entriesOf } from '../ranges.js';
import type { Store, StoreKey, StoreWrite } from '../store.js';
import { converterOf, isSameShape } from './convert.js';
import { lossesOf, type Loss } from './losses.js';

const CHUNK_BYTES = 16_000;

/** A table is stored as chunks of rows, each laid out as an array. A patch rewrites only those that it touches. */
interface Head {
  readonly shape: ArrayShape;
  readonly length: number;
  readonly chunkRows: number;
}

const chunksIn = (head: Head | undefined): number => (head ? Math.ceil(head.length / head.chunkRows) : 0);

const chunkShapeOf = (of: Shape, { length, chunkRows }: Head, chunk: number): ArrayShape => ({
  kind: 'array',
  of,
  length: Math.min(chunkRows, length - chunk * chunkRows),
});

const leavesIn = (shape: Shape, bytes: Uint8Array): Uint8Array[] =>
  layoutOf(shape).leaves.map((leaf) => bytes.subarray(leaf.offset, leaf.offset + rowBytesOf(leaf)));

/** The stored tables of one type. Those that its contract no longer has stay as they are until an upgrade drops them. */
export class StoredTables {
  /** What an upgrade would lose of them. */
  readonly losses: Loss[] = [];
  readonly #actor: ActorShape;
  readonly #dropped: readonly string[];
  readonly #deletions: StoreWrite[][] = [];
  readonly #heads = new Map<string, Head>();

  static async open(
    store: Store,
    actor: ActorShape,
    isOutdated: boolean,
    dropped: readonly string[],
  ): Promise<StoredTables> {
    const tables = new StoredTables(actor, dropped);
    for await (const { key, value } of entriesOf(store, ['actors', 'table', actor.name])) {
      const [name, head] = [key.at(-1) as string, decoded<Head>(value)];
      if (Object.hasOwn(actor.tables.fields, name)) {
        const shape = tables.#shapeOf(name);
        if (!isOutdated && !isSameShape(head.shape, shape))
          throw incompatible(
            `The table ${actor.name}.${name} is stored with another type. Raise its contract's version.`,
          );
        tables.#heads.set(name, head);
        tables.losses.push(...lossesOf({ ...head.shape, length: head.length }, shape, name));
      } else if (isOutdated) {
        tables.losses.push({ name, description: `the table ${name}` });
        tables.#deletions.push([{ key }], deletionsOf(tables.#keyOf('rows', name), 0, chunksIn(head)));
      }
    }
    return tables;
  }

  private constructor(actor: ActorShape, dropped: readonly string[]) {
    this.#dropped = dropped;
    this.#actor = actor;
  }

  /** Loads the tables into the engine. Those whose type has changed stay marked as changed, so the next `seal` stores them. */
  async restore(store: Store, tables: Tables): Promise<void> {
    const isKept = (name: string): boolean => isSameShape(this.#heads.get(name)!.shape, this.#shapeOf(name));
    const names = [...this.#heads.keys()];
    for (const name of names.filter(isKept)) await this.#load(store, tables, name);
    tables.takeChanges();
    for (const name of names.filter((each) => !isKept(each))) await this.#load(store, tables, name);
  }

  async #load(store: Store, tables: Tables, name: string): Promise<void> {
    const [head, shape, what] = [this.#heads.get(name)!, this.#shapeOf(name), `${this.#actor.name}.${name}`];
    const rows = shape.length ?? head.length;
    const parts = newArrays(shape.of, rows);
    const rowBytes = layoutOf(shape.of).leaves.map(rowBytesOf);
    const mayRound = (path: readonly string[]): boolean => this.#dropped.includes([name, ...path].join('.'));
    let chunk = 0;
    for await (const { key, value } of entriesOf(store, this.#keyOf('rows', name))) {
      if (key.at(-1) !== chunk) break;
      const [before, after] = [head.shape.of, shape.of].map((of) => chunkShapeOf(of, head, chunk));
      const bytes = isSameShape(before, after) ? value : new Uint8Array(layoutOf(after).bytes);
      if (bytes !== value) converterOf(before, after, what, mayRound)(viewOf(bytes), 0, viewOf(value), 0);
      leavesIn(after, bytes).forEach((leaf, i) => {
        const rest = bytesOf(parts[i]).subarray(chunk * head.chunkRows * rowBytes[i]);
        rest.set(leaf.subarray(0, rest.length));
      });
      chunk++;
    }
    if (chunk !== chunksIn(head)) throw damaged(`chunk ${chunk} of the table ${what} is missing or out of place`);
    await tables.set(new Map([[name, { parts, rows }]]));
  }

  /** Gives the writes for the tables and rows that have changed since the last call. */
  async seal(tables: Tables): Promise<StoreWrite[]> {
    const writes = this.#deletions.splice(0);
    for (const [name, rows] of tables.takeChanges()) {
      const [old, shape, prefix] = [this.#heads.get(name), this.#shapeOf(name), this.#keyOf('rows', name)];
      const chunkRows = Math.max(1, Math.floor(CHUNK_BYTES / (layoutOf(shape.of).bytes || 1)));
      const isPatch = rows !== 'all' && old;
      const head = isPatch ? old : { shape, length: tables.lengthOf(name), chunkRows };
      const numbers = isPatch
        ? new Set(Array.from(rows, (row) => Math.floor(row / head.chunkRows)))
        : Array(chunksIn(head)).keys();
      const chunks = Array.from(numbers, (chunk) => {
        const layout = chunkShapeOf(shape.of, head, chunk);
        const value = new Uint8Array(layoutOf(layout).bytes);
        return { key: [...prefix, chunk], value, first: chunk * head.chunkRows, leaves: leavesIn(layout, value) };
      });
      await tables.read(name, chunks);
      this.#heads.set(name, head);
      writes.push(chunks, deletionsOf(prefix, chunksIn(head), chunksIn(old)), [
        writeOf(this.#keyOf('table', name), head),
      ]);
    }
    return writes.flat();
  }

  #shapeOf(name: string): ArrayShape {
    return this.#actor.tables.fields[name] as ArrayShape;
  }

  #keyOf(kind: 'table' | 'rows', name: string): StoreKey {
    return ['actors', kind, this.#actor.name, name];
  }
}
