// A shard may be on any device, so columns that are on one go through the host.

import type { WorkOrder } from '../../device/work-order.js';
import type { ColumnPart } from '../../engine/engine.js';
import { newResult } from '../../engine/query/picked-rows.js';
import type { Shape } from '../../schema/shape.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';

/** A column's leaves on the host. If the column is on a device, they stand in for it. */
export class HostColumn {
  readonly arrays: readonly TypedArray[];
  readonly #addresses: readonly number[] | undefined;
  readonly #order: WorkOrder | undefined;

  constructor(order: WorkOrder | undefined, shape: Shape | undefined, parts: readonly ColumnPart[], rows: number) {
    this.#addresses = typeof parts[0] === 'number' ? (parts as number[]) : undefined;
    this.arrays = this.#addresses ? newResult(shape!, rows) : (parts as TypedArray[]);
    this.#order = order;
  }

  async fetch(): Promise<void> {
    if (this.#addresses)
      await this.#order!.run((queue) =>
        this.#addresses!.forEach((address, i) => queue.read(bytesOf(this.arrays[i]), address)),
      );
  }

  async store(): Promise<void> {
    if (this.#addresses)
      await this.#order!.run((queue) =>
        this.#addresses!.forEach((address, i) => queue.write(address, bytesOf(this.arrays[i]))),
      );
  }
}
