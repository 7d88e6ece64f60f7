// Runs a query about few actors on a CPU, at once on the calling thread. The pass is the only kernel, and the host reads
// its rows and the actors' slots where they lie.

import { INPUT_BYTES, writeInputs } from '../../compiler/source/inputs.js';
import { isOutOfMemory } from '../../device/allocator.js';
import type { CpuBackend, LaunchArguments } from '../../device/backend.js';
import { rowBytesOf } from '../../schema/columns.js';
import type { Leaf } from '../../schema/layout.js';
import type { StructShape } from '../../schema/shape.js';
import { bytesOf, type TypedArray } from '../../schema/storage.js';
import type { TypePlan } from '../plan.js';
import type { Population, Segment } from '../population.js';
import { firstInOrder, newResult } from './picked-rows.js';
import type { QueryPass } from './query-pass.js';
import { keyLeafOf } from './rank.js';
import { extremeOf, reduceBigints, sumOf, type Reduction } from './reductions.js';
import { leavesInSlot, valuesOf, type Selection } from './select.js';
import { CONTROL, GAVE_UP, MAX_SERIAL_SLOTS, type SerialKernel } from './serial-kernel.js';
import { Slices } from './slices.js';
import { Workspace } from './workspace.js';

const MAX_INPUTS = 64;
/** The most instructions that may run before the event loop has its turn. It is a few milliseconds' worth. */
const MAX_WORK = 1 << 24;

/** Where the parts of the memory start. */
const INPUTS = 16;
const VALUES = INPUTS + MAX_INPUTS * INPUT_BYTES;
const MARKS = VALUES + 8 * MAX_SERIAL_SLOTS;
const INDICES = MARKS + MAX_SERIAL_SLOTS;
const BYTES = INDICES + 4 * (MAX_SERIAL_SLOTS + 1);

const runners = new WeakMap<CpuBackend, SerialRunner>();

/** The memory for a device's serial passes. It has the rows of the last one. */
export class SerialRunner {
  readonly #backend: CpuBackend;
  readonly #workspace: Workspace;
  readonly #memory: DataView;
  readonly #control: Uint32Array;
  readonly #marks: Uint8Array;
  readonly #indices: Uint32Array;
  readonly #numbers: Float64Array;
  readonly #bigints: BigUint64Array;
  /** Each kernel's last arguments, which cost more to make than a small query does. */
  readonly #launches = new WeakMap<
    SerialKernel,
    { slots: number; tables: object; heap?: number; args: LaunchArguments }
  >();

  /** The slots of a population, if they are few and can be read from this thread. */
  static segmentOf(population: Population): Segment | undefined {
    const segment = population.order.backend.kind === 'cpu' ? population.onlySegment : undefined;
    return segment && segment.count <= MAX_SERIAL_SLOTS ? segment : undefined;
  }

  /** Runs a pass, and gives its rows. It gives nothing if the pass has to run the long way: it is too much work, or fails. */
  static run(population: Population, pass: QueryPass): SerialRunner | undefined {
    const [segment, backend] = [SerialRunner.segmentOf(population), population.order.backend as CpuBackend];
    const { serial } = pass.kernel;
    if (!segment || !serial || pass.inputs.length > MAX_INPUTS) return undefined;
    try {
      let runner = runners.get(backend);
      if (!runner) runners.set(backend, (runner = new SerialRunner(backend)));
      return runner.#run(segment, population, serial, pass) ? runner : undefined;
    } catch (error) {
      if (isOutOfMemory(error)) return undefined;
      throw error;
    }
  }

  private constructor(backend: CpuBackend) {
    const { buffer, byteOffset } = backend.view(backend.allocate(BYTES).address, BYTES);
    this.#backend = backend;
    this.#workspace = Workspace.of(backend);
    this.#memory = new DataView(buffer, byteOffset, BYTES);
    this.#control = new Uint32Array(buffer, byteOffset, CONTROL.words);
    this.#marks = new Uint8Array(buffer, byteOffset + MARKS, MAX_SERIAL_SLOTS);
    this.#indices = new Uint32Array(buffer, byteOffset + INDICES, MAX_SERIAL_SLOTS);
    this.#numbers = new Float64Array(buffer, byteOffset + VALUES, MAX_SERIAL_SLOTS);
    this.#bigints = new BigUint64Array(buffer, byteOffset + VALUES, MAX_SERIAL_SLOTS);
  }

  get rows(): number {
    return this.#control[CONTROL.rows];
  }

  #run(
    { slots, count }: Segment,
    population: Population,
    kernel: SerialKernel,
    { inputs, holdsBigints }: QueryPass,
  ): boolean {
    const [tables, heap] = [population.tables.argument(), population.heap?.address];
    const steps = Math.floor(MAX_WORK / kernel.instructions) - count;
    if (steps < 0) return false;
    let launch = this.#launches.get(kernel);
    if (launch?.slots !== slots || launch.tables !== tables || launch.heap !== heap) {
      const control = this.#memory.byteOffset;
      const at = { inputs: control + INPUTS, marks: control + MARKS, indices: control + INDICES };
      const values = { ...at, control, slots, holdsBigints, numbers: control + VALUES, bigints: control + VALUES };
      this.#launches.set(
        kernel,
        (launch = { slots, tables, heap, args: kernel.routine.arguments({ ...values, tables, heap }) }),
      );
    }
    this.#control[CONTROL.slots] = count;
    this.#control[CONTROL.steps] = steps;
    writeInputs(this.#memory, INPUTS, inputs);
    this.#backend.runHere(this.#workspace.programOf(kernel.routine), 1, launch.args);
    return this.rows !== GAVE_UP;
  }

  /** Gives nothing for a sum that is hard to round. */
  reduce({ holdsBigints }: QueryPass, reduction: Reduction): { value: number | bigint | undefined } | undefined {
    if (holdsBigints) return { value: reduceBigints(this.#marks, this.#bigints, this.rows, reduction) };
    if (reduction !== 'sum') return { value: extremeOf(this.#numbers, this.rows, reduction) };
    const value = sumOf(this.#numbers, this.rows);
    return Number.isNaN(value) ? undefined : { value };
  }

  /** As `selectActors`, for fields that are not collections. The rows are copied before it first waits, since another pass may then overwrite them. */
  async select(population: Population, pass: QueryPass, limit: number, fields: StructShape): Promise<Selection> {
    const { type, onlySegment } = population;
    const [count, valued, slices] = [this.rows, pass.hasValues ? this.rows : 0, new Slices()];
    const slots = this.#backend.view(onlySegment!.slots, onlySegment!.count * type.slotBytes);
    const indices = this.#indices.subarray(0, count);
    const rows = {
      count,
      holdsBigints: pass.holdsBigints,
      keys: type.hashed ? newResult(type.actor.key, count)[0] : indices.slice(),
      positions: new Float64Array(indices),
      marks: this.#marks.slice(0, valued),
      values: new Uint32Array(this.#numbers.buffer, this.#numbers.byteOffset, 2 * valued).slice(),
    };
    if (type.hashed)
      await copyLeaf(rows.keys, slots, type, { ...keyLeafOf(type), offset: type.keyOffset }, rows.positions, slices);
    const picked = count === 0 ? rows : await firstInOrder(type, rows, limit);
    const state = newResult(fields, picked.count);
    for (const [i, leaf] of leavesInSlot(type, fields).entries())
      await copyLeaf(state[i], slots, type, leaf, picked.positions, slices);
    return { keys: picked.keys, values: valuesOf(picked), state, collections: {} };
  }
}

/** Fills a column from one leaf of the slots at `positions`. */
function copyLeaf(
  column: TypedArray,
  slots: Uint8Array,
  { slotBytes }: TypePlan,
  leaf: Leaf,
  positions: Float64Array,
  slices: Slices,
): Promise<void> | undefined {
  const [target, rowBytes] = [bytesOf(column), rowBytesOf(leaf)];
  return slices.run(0, positions.length, rowBytes, (first, end) => {
    for (let row = first; row < end; row++) {
      const from = positions[row] * slotBytes + leaf.offset;
      for (let byte = 0; byte < rowBytes; byte++) target[row * rowBytes + byte] = slots[from + byte];
    }
  });
}
