// Long loops on the host run in slices, between which the event loop has a turn.

import { setImmediate } from 'node:timers/promises';
import { collectionReader, type CollectionColumn } from '../../schema/collection-column.js';
import { splitState } from '../../schema/collections.js';
import { assembleColumn, isStructKey, partAt } from '../../schema/columns.js';
import { layoutOf, unitCountOf } from '../../schema/layout.js';
import type { CollectionShape, Shape, StructShape } from '../../schema/shape.js';
import type { TypedArray } from '../../schema/storage.js';
import { unpackColumn, unpackKeys } from '../../schema/encoded-column.js';

/** The steps in a slice. Each is about one access to memory, so a slice takes a few milliseconds. */
const SLICE_STEPS = 1 << 17;
/** A long loop goes by the clock, since a step that is the first to touch a page can cost a thousand others. */
const [SLICE_MS, STEPS_PER_READING] = [4, 1024];

export type RowLoop = (first: number, end: number) => void;

/** Counts the steps of some loops that follow each other, so that many short ones make a slice too. */
export class Slices {
  #stepsLeft = SLICE_STEPS;

  /** Runs `loop` on consecutive ranges of rows. It gives a promise only if they do not fit in the present slice. */
  run(first: number, end: number, stepsPerRow: number, loop: RowLoop): Promise<void> | undefined {
    if ((this.#stepsLeft -= (end - first) * stepsPerRow) < 0) return this.#runLong(first, end, stepsPerRow, loop);
    loop(first, end);
    return undefined;
  }

  async #runLong(first: number, end: number, stepsPerRow: number, loop: RowLoop): Promise<void> {
    const rows = Math.ceil(STEPS_PER_READING / stepsPerRow);
    while (first < end) {
      await setImmediate();
      const untilMs = performance.now() + SLICE_MS;
      do loop(first, (first = Math.min(end, first + rows)));
      while (first < end && performance.now() < untilMs);
    }
    this.#stepsLeft = SLICE_STEPS;
  }
}

export const inSlices = async (rows: number, stepsPerRow: number, loop: RowLoop): Promise<void> =>
  new Slices().run(0, rows, stepsPerRow, loop);

/** About what it costs to make a string, besides its words. */
const STEPS_PER_STRING = 16;

/** As `assembleColumn`, with texts decoded in slices. */
export async function assembleInSlices(shape: Shape, arrays: readonly TypedArray[]): Promise<object> {
  if (isStructKey(shape)) return assembleInSlices(shape.of, unpackKeys(shape, arrays[0]));
  const [{ leaves }, slices] = [layoutOf(shape), new Slices()];
  const withoutTexts = arrays.map((array, i) => (leaves[i].encoded ? array.subarray(0, 0) : array));
  const column = assembleColumn(shape, withoutTexts);
  for (const [i, { encoded, path }] of leaves.entries()) {
    if (!encoded) continue;
    const [words, count, strings] = [arrays[i], unitCountOf(encoded), partAt(column, path) as unknown[]];
    strings.length = words.length / count;
    await slices.run(0, strings.length, STEPS_PER_STRING + count, (first, end) =>
      unpackColumn(encoded, words.subarray(first * count, end * count)).forEach(
        (each, i) => (strings[first + i] = each),
      ),
    );
  }
  return column;
}

/** The same for some fields of a state, whose collections come apart from the leaves of the rest. With `wrap`, those stay packed. */
export async function assembleState(
  fields: StructShape,
  arrays: readonly TypedArray[],
  columns: Readonly<Record<string, CollectionColumn>>,
  wrap?: (shape: CollectionShape, column: CollectionColumn) => object,
): Promise<object> {
  const [{ fixed, collections }, slices] = [splitState(fields), new Slices()];
  const state = (await assembleInSlices(fixed, arrays)) as Record<string, unknown>;
  for (const [name, shape] of collections) {
    if (wrap) {
      state[name] = wrap(shape, columns[name]);
      continue;
    }
    const [{ lengths, entries }, next, values] = [
      columns[name],
      collectionReader(shape, columns[name]),
      [] as object[],
    ];
    await slices.run(0, lengths.length, STEPS_PER_STRING + entries.length / (lengths.length || 1), (first, end) => {
      for (let row = first; row < end; row++) values.push(next());
    });
    state[name] = values;
  }
  return Object.fromEntries(Object.keys(fields.fields).map((name) => [name, state[name]]));
}
