import { onHost } from '../../actors/host-column.js';
import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { requireOptions } from '../../base/options.js';
import type { MemoryKind } from '../../device/backend.js';
import { COPY_RULES, DeviceColumn, requireRange } from '../../device/device-array.js';
import type { CopyRange, DeviceArray } from '../../device/device-types.js';
import { matchRows, requireFit, type RowMatch } from '../../device/row-match.js';
import { assembleColumn, newArrays, requireBelowCount, splitColumn } from '../../schema/columns.js';
import { layoutOf } from '../../schema/layout.js';
import type { Shape } from '../../schema/shape.js';
import { Handle } from '../protocol/encode.js';
import { rowsPerPiece } from '../protocol/definitions.js';
import { buffersOf, plainColumnOf, rowsOf, storeRows } from './host-columns.js';
import type { RemoteSession } from './remote-session.js';

type ArrayInfo = Pick<DeviceArray<unknown>, 'id' | 'kind' | 'length' | 'byteLength'>;

const free = ({ session, handle }: { session: RemoteSession; handle: number }): void =>
  session.release({ op: 'free', handle });

/** Frees the arrays that are garbage collected. That request follows all those that name the array. */
const dropped = new FinalizationRegistry(free);

/** The `DeviceArray` of a remote device: a column in the service's memory. */
export class RemoteArray implements DeviceArray<unknown> {
  readonly id: number;
  readonly kind: MemoryKind;
  readonly length: number;
  readonly byteLength: number;
  readonly #shape: Shape;
  readonly #session: RemoteSession;
  readonly #handle: number;
  #isDisposed = false;

  constructor(session: RemoteSession, handle: number, shape: Shape, info: ArrayInfo) {
    ({ id: this.id, kind: this.kind, length: this.length, byteLength: this.byteLength } = info);
    this.#session = session;
    this.#handle = handle;
    this.#shape = shape;
    dropped.register(this, { session, handle }, this);
  }

  get shape(): Shape {
    return this.#shape;
  }

  /** Gives what stands for the array in a request. It throws if the array is released, or is another session's. */
  handleOn(session: RemoteSession, what: string): Handle {
    this.#requireLive(what);
    if (session !== this.#session) throw onAnotherDevice(what);
    return new Handle(this.#handle);
  }

  async read(offset = 0, count?: number): Promise<never> {
    this.#requireLive();
    const rows = requireRange(this.length, offset, count);
    const column = onHost('read()', () => assembleColumn(this.#shape, newArrays(this.#shape, rows)));
    if (rows > 0) await this.#fetch(column, offset, rows);
    return column as never;
  }

  async readInto(target: unknown, offset = 0): Promise<void> {
    const { rows } = splitColumn(this.#shape, target, 'The target', true);
    this.#requireRows(offset, rows);
    await this.#fetch(target, offset, rows);
  }

  async write(given: unknown, offset = 0): Promise<void> {
    const data = plainColumnOf(this.#shape, given, 'The data');
    const { arrays, rows } = splitColumn(this.#shape, data, 'The data');
    this.#requireRows(offset, rows);
    layoutOf(this.#shape).leaves.forEach(({ scalar }, leaf) => requireBelowCount(scalar, arrays[leaf], 'The data'));
    await writeInPieces(this.#session, this.#handle, this.#shape, { offset, rows }, (row, count) =>
      rowsOf(this.#shape, data, row, count),
    );
  }

  async copyFrom(source: unknown, range: CopyRange = {}): Promise<void> {
    if (!(source instanceof DeviceColumn || source instanceof RemoteArray))
      throw invalidArgument(`The source is ${describe(source)}. Pass a device array, or use write().`);
    const { offset = 0, sourceOffset = 0, count } = requireOptions<CopyRange>(range, 'copyFrom()', COPY_RULES);
    this.#requireLive();
    if (source instanceof RemoteArray && source.#session === this.#session) {
      const fields = { op: 'copy', handle: this.#handle, source: source.handleOn(this.#session, 'The source'), range };
      return this.#session.call({ label: 'copyFrom()', fields });
    }
    const match = matchRows(source, this.#shape, 'The source');
    const rows = requireRange(match.rows, sourceOffset, count, 'source offset');
    this.#requireRows(offset, rows);
    requireFit(source.shape, match, this.#shape);
    await writeInPieces(this.#session, this.#handle, this.#shape, { offset, rows }, (row, length) =>
      this.#rowsFrom(source, match, sourceOffset + row, length),
    );
  }

  view(): never {
    this.#requireLive();
    throw invalidArgument("The host cannot address a remote device's memory. Use read().");
  }

  [Symbol.dispose](): void {
    if (dropped.unregister(this)) free({ session: this.#session, handle: this.#handle });
    this.#isDisposed = true;
  }

  /** Reads another array as rows of this one's type, which may begin and end inside that array's own rows. */
  async #rowsFrom(array: DeviceColumn | RemoteArray, { leaves }: RowMatch, first: number, count: number) {
    const [own, wanted] = [layoutOf(array.shape).leaves, layoutOf(this.#shape).leaves];
    const ownRow = (row: number): number =>
      wanted.length === 0 ? row : (row * wanted[0].count) / own[leaves[0]].count;
    const start = Math.floor(ownRow(first));
    const column: unknown = await array.read(start, Math.ceil(ownRow(first + count)) - start);
    const { arrays } = splitColumn(array.shape, column, 'The source');
    const parts = wanted.map((leaf, i) => {
      const at = first * leaf.count - start * own[leaves[i]].count;
      return arrays[leaves[i]].subarray(at, at + count * leaf.count);
    });
    return assembleColumn(this.#shape, parts);
  }

  #fetch(target: unknown, offset: number, count: number): Promise<void> {
    const [shape, step] = [this.#shape, rowsPerPiece(this.#shape)];
    let pieces = 0;
    return this.#session.call({
      label: 'A read of a device array',
      fields: { op: 'read', handle: this.#handle, offset, count },
      fills: buffersOf(shape, target),
      onPiece: (piece) => storeRows(shape, target, piece, step * pieces++),
    });
  }

  #requireRows(offset: number, rows: number): void {
    this.#requireLive();
    requireRange(this.length, offset, rows);
  }

  #requireLive(what = 'This device array'): void {
    if (!this.#isDisposed && this.#session.isRunning) return;
    const message = `${what} has been released. Keep it, and its device, until their last use.`;
    throw new GpuActorsError('USE_AFTER_RELEASE', message);
  }
}

export const onAnotherDevice = (what: string): GpuActorsError =>
  invalidArgument(`${what} is on another device. Copy it to an array on this one with copyFrom().`);

/** Writes rows as one request for each piece. All of those take their places in the order before this returns. */
export function writeInPieces(
  session: RemoteSession,
  handle: number,
  shape: Shape,
  { offset, rows }: { offset: number; rows: number },
  dataAt: (row: number, count: number) => unknown,
): Promise<unknown> {
  const step = rowsPerPiece(shape);
  const writes: Promise<unknown>[] = [];
  for (let row = 0; row < rows; row += step) {
    const fieldsFor = (data: unknown) => ({ op: 'write', handle, offset: offset + row, continues: row > 0, data });
    const data = dataAt(row, Math.min(step, rows - row));
    const fields = data instanceof Promise ? data.then(fieldsFor) : fieldsFor(data);
    writes.push(session.call({ label: 'A write to a device array', fields }));
  }
  // The data is borrowed until every piece is over, even if one has failed.
  return Promise.allSettled(writes).then(() => Promise.all(writes));
}
