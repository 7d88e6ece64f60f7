import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { COUNT, OBJECT, requireOptions, TEXT } from '../../base/options.js';
import { type AnyCatalogEntry, type Column, type DeviceArray, type MemoryKind, type Type } from '../../index.js';
import type { Entry } from '../../kernels/catalog/entry-types.js';
import { HandleTable, isHandle } from './handle-table.js';
import { KernelGrain } from './kernel-grain.js';
import type { Handle, Outputs, Read, ResidentMemory, ResidentRun } from './resident-types.js';

const RUN_RULES = { args: OBJECT, constants: OBJECT, groupSize: COUNT };

/**
 * Keeps columns on its silo's device between calls, and runs catalog kernels on them. Offsets and lengths are in rows.
 *
 * @example
 * const memory = silo.get(ResidentGrain, 'model');
 * const xs = await memory.allocate(f32, 1024);
 * await memory.write(xs, values);
 * await memory.run('scale', { args: { xs }, constants: { factor: 2 } });
 */
export class ResidentGrain extends KernelGrain {
  static readonly id = 'gpu-actors.Resident';
  static readonly options = { borrows: ['allocate', 'write', 'read', 'run'] };
  readonly #handles = HandleTable.of(this.context.silo.device);

  /** Allocates a zeroed column, which lasts until it is released or the silo stops. */
  async allocate<T extends Type>(
    type: T,
    length: number,
    options: { kind?: MemoryKind } = {},
  ): Promise<Handle<Column<T>>> {
    const { kind } = requireOptions<{ kind?: MemoryKind }>(options, 'allocate()', { kind: TEXT });
    const array = await this.context.silo.device.allocate(type, length, { kind });
    this.#requireCaller([array]);
    return this.#handles.adopt(this.context.key, array) as Handle<Column<T>>;
  }

  /** `data` is borrowed until this settles. */
  async write<C>(handle: Handle<C>, data: NoInfer<C>, offset = 0): Promise<void> {
    await this.#arrayOf(handle).write(data, offset);
  }

  /** Reads rows of a column. The default `count` is the rest. */
  async read<C>(handle: Handle<C>, offset = 0, count?: number): Promise<Read<C>> {
    return this.#arrayOf(handle).read(offset, count) as Promise<Read<C>>;
  }

  /**
   * Runs a catalog kernel, and gives a handle for each output. An output that is not passed as a handle is allocated,
   * and has to be released. Columns are borrowed until this settles.
   */
  async run<E extends Entry = AnyCatalogEntry>(kernel: string, run: NoInfer<ResidentRun<E>>): Promise<Outputs<E>> {
    const { args, constants, groupSize } = requireOptions<ResidentRun<AnyCatalogEntry>>(run, 'run()', RUN_RULES);
    if (!args) throw invalidArgument(`run() got ${describe(run)}. Pass { args }.`);
    const { onDevice } = this.hosting.catalog.get(kernel).on(this.context.silo.device, this.#placed(constants));
    const outputs = Object.entries(await onDevice(this.#placed(args), { groupSize }));
    this.#requireCaller(
      outputs.map(([, array]) => array).filter((array) => !this.#handles.has(this.context.key, array)),
    );
    const handles = outputs.map(([name, array]) => [name, this.#handles.adopt(this.context.key, array)]);
    return Object.fromEntries(handles);
  }

  async release(handle: Handle): Promise<void> {
    this.#handles.release(this.context.key, handle);
  }

  /** Releases all that this grain holds. */
  async clear(): Promise<void> {
    for (const handle of this.#handles.handlesOf(this.context.key)) this.#handles.release(this.context.key, handle);
  }

  async memory(): Promise<ResidentMemory> {
    const { info, pool } = this.context.silo.device;
    const handles = this.#handles.handlesOf(this.context.key);
    const allocatedBytes = handles.reduce((sum, { byteLength }) => sum + byteLength, 0);
    return { device: info.id, handles, allocatedBytes, totalBytes: info.memoryBytes, pool: await pool.stats() };
  }

  /** Releases new arrays and throws if the caller has given up, since it would never get their handles. */
  #requireCaller(made: readonly DeviceArray<unknown>[]): void {
    const { signal } = this.context;
    if (signal.aborted) for (const array of made) array[Symbol.dispose]();
    signal.throwIfAborted();
  }

  #arrayOf(handle: unknown): DeviceArray<unknown> {
    return this.#handles.arrayOf(this.context.key, handle);
  }

  #placed(args: object = {}): Record<string, never> {
    const placed = Object.entries(args).map(([name, value]) => [name, isHandle(value) ? this.#arrayOf(value) : value]);
    return Object.fromEntries(placed);
  }
}
