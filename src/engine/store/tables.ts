import { invalidArgument } from '../../base/errors.js';
import type { Memory } from '../../device/backend.js';
import { rowBytesOf } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { ArrayShape } from '../../schema/shape.js';
import { bytesOf } from '../../schema/storage.js';
import type { ColumnPart } from '../columns.js';
import type { EngineDevice } from '../engine-device.js';
import type { TypePlan } from '../plan.js';

export interface TableRows {
  readonly parts: readonly ColumnPart[];
  readonly rows: number;
}

interface Table {
  readonly blocks: Memory[];
  readonly length: number;
}

/** Consecutive rows to copy into a table. */
type Run = { from: number; to: number; rows: number };

const MAX_NOTED_ROWS = 1 << 20;

/** The read-only arrays that every actor of a type sees. */
export class Tables {
  readonly #type: TypePlan;
  readonly #device: EngineDevice;
  readonly #tables = new Map<string, Table>();
  /** For a durable type: the rows of each table that have been set since `takeChanges`. */
  readonly #changes = new Map<string, Set<number> | 'all'>();
  #argument: object | undefined;

  constructor(type: TypePlan, device: EngineDevice) {
    this.#type = type;
    this.#device = device;
  }

  /** Allocates each table at the length that its type declares. */
  async open(): Promise<void> {
    for (const [name, shape] of Object.entries(this.#type.actor.tables.fields))
      this.#tables.set(name, await this.#allocate(name, (shape as ArrayShape).length ?? 0, []));
  }

  /** The `tables` that kernels take. It is the same object until a table is replaced. */
  argument(): object {
    return (this.#argument ??= Object.fromEntries(
      [...this.#tables].map(([name, { blocks, length }]) => [
        name,
        { addresses: blocks.map(({ address }) => address), length },
      ]),
    ));
  }

  lengthOf(name: string): number {
    return this.#tables.get(name)!.length;
  }

  takeChanges(): [name: string, rows: Set<number> | 'all'][] {
    const changes = [...this.#changes];
    this.#changes.clear();
    return changes;
  }

  /** Fills each target, which has an array for each leaf, with the rows from its `first` on. */
  read(name: string, targets: readonly { first: number; leaves: readonly Uint8Array[] }[]): Promise<void> {
    const [{ blocks }, rowBytes] = [this.#tables.get(name)!, this.#rowBytes(name)];
    return this.#device.order.run((queue) => {
      for (const { first, leaves } of targets)
        leaves.forEach((bytes, leaf) => queue.read(bytes, blocks[leaf].address + first * rowBytes[leaf]));
    });
  }

  /** Replaces the given tables: all of them, or none if there is no room. */
  async set(given: ReadonlyMap<string, TableRows>): Promise<void> {
    let unused: Memory[] = [];
    try {
      const fresh: [string, Table][] = [];
      for (const [name, { rows }] of given) fresh.push([name, await this.#allocate(name, rows, unused)]);
      for (const [name, table] of fresh)
        await this.#copyRuns(name, table, given.get(name)!, [{ from: 0, to: 0, rows: table.length }]);
      unused = fresh.flatMap(([name]) => this.#tables.get(name)!.blocks);
      for (const [name, table] of fresh) this.#tables.set(name, table);
      this.#argument = undefined;
      if (this.#type.tracking) for (const [name] of fresh) this.#changes.set(name, 'all');
    } finally {
      for (const block of unused) block.free();
    }
  }

  /** Overwrites some rows of a table. If a row is named twice, the later value wins. */
  async patch(name: string, rows: readonly number[], values: TableRows): Promise<void> {
    const table = this.#tables.get(name)!;
    const runs: Run[] = [];
    rows.forEach((to, from) => {
      if (to >= table.length) {
        throw invalidArgument(
          `${this.#type.actor.name}.${name} has ${table.length} rows, so it has no row ${to}. Use setTables to make it longer.`,
        );
      }
      const last = runs.at(-1);
      if (last && last.to + last.rows === to) last.rows++;
      else runs.push({ from, to, rows: 1 });
    });
    const changed = this.#changes.get(name) ?? new Set();
    if (this.#type.tracking && changed !== 'all') {
      for (const row of rows) if (changed.size <= MAX_NOTED_ROWS) changed.add(row);
      this.#changes.set(name, changed.size > MAX_NOTED_ROWS ? 'all' : changed);
    }
    await this.#copyRuns(name, table, values, runs);
  }

  #copyRuns(name: string, { blocks }: Table, { parts }: TableRows, runs: readonly Run[]): Promise<void> {
    return this.#device.order.run((queue) => {
      this.#rowBytes(name).forEach((bytes, leaf) => {
        const part = parts[leaf];
        for (const { from, to, rows } of runs) {
          const target = blocks[leaf].address + to * bytes;
          if (typeof part === 'number') queue.copy(target, part + from * bytes, rows * bytes);
          else queue.write(target, bytesOf(part).subarray(from * bytes, (from + rows) * bytes));
        }
      });
    });
  }

  #rowBytes(name: string): number[] {
    return layoutOf((this.#type.actor.tables.fields[name] as ArrayShape).of).leaves.map(rowBytesOf);
  }

  /** Allocates a table. Each block is added to `taken` at once, so that the caller can free it after a failure. */
  async #allocate(name: string, length: number, taken: Memory[]): Promise<Table> {
    const first = taken.length;
    for (const bytes of this.#rowBytes(name)) taken.push(await this.#device.allocate(length * bytes));
    return { blocks: taken.slice(first), length };
  }
}
