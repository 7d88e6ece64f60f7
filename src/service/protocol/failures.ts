// The failures of a batch's rows, in a compact form for a reply.

import type { GpuActorsError } from '../../base/errors.js';

/** The errors of a batch, each once, since a million rows may fail in the same way. */
export class ErrorList {
  readonly errors: GpuActorsError[] = [];
  readonly #positions = new Map<string, number>();

  positionOf(error: GpuActorsError): number {
    if (!this.#positions.has(error.message)) this.#positions.set(error.message, this.errors.push(error) - 1);
    return this.#positions.get(error.message)!;
  }
}

type RowFailures = { index: number; error: GpuActorsError }[];

/** Row `rows[i]` failed with `errors[which[i]]`. */
export interface PackedFailures {
  readonly errors: readonly GpuActorsError[];
  readonly rows: Uint32Array;
  readonly which: Uint32Array;
}

export function packFailures(failures: RowFailures): PackedFailures | undefined {
  if (failures.length === 0) return undefined;
  const list = new ErrorList();
  const which = Uint32Array.from(failures, ({ error }) => list.positionOf(error));
  return { errors: list.errors, rows: Uint32Array.from(failures, ({ index }) => index), which };
}

export const unpackFailures = (packed: PackedFailures | undefined): RowFailures =>
  Array.from(packed?.rows ?? [], (index, i) => ({ index, error: packed!.errors[packed!.which[i]] }));
