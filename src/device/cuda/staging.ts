import { roundUp } from '../../schema/layout.js';
import type { HostMemory, Memory } from '../backend.js';
import type { Context } from './context.js';
import { allocatePinned, allocateUncleared, pinnedAddressOf } from './memory.js';
import type { Checkpoint, Stream } from './stream.js';

/** The size of one piece: enough to hide the driver's calls, and copied in a fraction of a millisecond. */
export const PIECE_BYTES = 2 ** 20;
const CAPACITY_BYTES = 4 * PIECE_BYTES;
const ALIGNMENT_BYTES = 256;

/** How much of some work has just been handed to the driver. */
export type Progress = 'all' | 'some' | 'none';

interface Piece {
  readonly offset: number;
  readonly transferred: Checkpoint;
  /** Where the bytes of a read belong. */
  readonly target?: Uint8Array;
}

/**
 * The buffers for copies that the driver would otherwise make synchronously. Unpinned arrays go through a ring of
 * pinned memory, so that the host copies one piece while the device transfers others. A copy from pinned memory to
 * pinned memory bounces off the device. Each queue has its own, so one that is stuck behind a kernel holds up no other.
 */
export class Staging {
  /** How many pieces of reads have been issued, and how many have been copied to their arrays. */
  readsIssued = 0;
  readsCompleted = 0;
  private readonly context: Context;
  private readonly stream: Stream;
  private readonly pieces: Piece[] = [];
  private memory: HostMemory | undefined;
  private bounce: Memory | undefined;
  private hostAddress = 0;
  private nextOffset = 0;

  constructor(context: Context, stream: Stream) {
    this.context = context;
    this.stream = stream;
  }

  get hasReadsInFlight(): boolean {
    return this.readsCompleted < this.readsIssued;
  }

  /** Gives a function that sends the next piece of `source` at each call, if it can. */
  write(address: number, source: Uint8Array): () => Progress {
    return this.inPieces(source, (piece, offset, done) => {
      // An earlier read may have yet to fill this very array.
      if (this.hasReadsInFlight) return undefined;
      this.memory!.bytes.set(piece, offset);
      this.copyPinned('write', address + done, this.hostAddress + offset, piece.length);
      return { offset, transferred: this.stream.record() };
    });
  }

  /** Gives a function that issues the read of the next piece of `target` at each call, if it can. */
  read(target: Uint8Array, address: number): () => Progress {
    return this.inPieces(target, (piece, offset, done) => {
      this.copyPinned('read', address + done, this.hostAddress + offset, piece.length);
      const transferred = this.stream.record();
      this.readsIssued++;
      return { offset, transferred, target: piece };
    });
  }

  /** Copies between pinned memory at `host` and a device address. If that is pinned memory too, pass one piece at most. */
  copyPinned(way: 'write' | 'read', address: number, host: number, byteLength: number): void {
    const { context, stream } = this;
    const mapped = context.mapped.hostAddressOf(address);
    if (mapped === undefined)
      return way === 'write' ? stream.toDevice(address, host, byteLength) : stream.toHost(host, address, byteLength);
    this.bounce ??= allocateUncleared(context, PIECE_BYTES);
    stream.toDevice(this.bounce.address, way === 'write' ? host : mapped, byteLength);
    stream.toHost(way === 'write' ? mapped : host, this.bounce.address, byteLength);
  }

  /** Copies about one piece of finished reads to their arrays, and tells whether that freed any room. */
  collect(): boolean {
    const before = this.pieces.length;
    for (let copiedBytes = 0; copiedBytes < PIECE_BYTES && this.pieces[0]?.transferred.reached;) {
      const { offset, target } = this.pieces.shift()!;
      if (!target) continue;
      target.set(this.memory!.bytes.subarray(offset, offset + target.length));
      copiedBytes += target.length;
      this.readsCompleted++;
    }
    return this.pieces.length < before;
  }

  close(): void {
    this.bounce?.free();
    this.memory?.free();
  }

  private inPieces(
    array: Uint8Array,
    start: (bytes: Uint8Array, offset: number, doneBytes: number) => Piece | undefined,
  ): () => Progress {
    const { buffer, byteOffset, byteLength } = array;
    let doneBytes = 0;
    return () => {
      if (!this.memory) {
        this.memory = allocatePinned(this.context, CAPACITY_BYTES);
        this.hostAddress = pinnedAddressOf(this.context, this.memory.bytes)!;
      }
      const length = Math.min(byteLength - doneBytes, PIECE_BYTES);
      const offset = this.findRoom(length);
      if (offset === undefined) return 'none';
      // Unlike `subarray`, this throws if the array has shrunk.
      const piece = start(new Uint8Array(buffer, byteOffset + doneBytes, length), offset, doneBytes);
      if (!piece) return 'none';
      this.pieces.push(piece);
      this.nextOffset = offset + roundUp(length, ALIGNMENT_BYTES);
      doneBytes += length;
      return doneBytes === byteLength ? 'all' : 'some';
    };
  }

  private findRoom(length: number): number | undefined {
    if (this.pieces.length === 0) return 0;
    const oldest = this.pieces[0].offset;
    const hasWrapped = this.nextOffset <= oldest;
    if (this.nextOffset + length <= (hasWrapped ? oldest : CAPACITY_BYTES)) return this.nextOffset;
    return !hasWrapped && length <= oldest ? 0 : undefined;
  }
}
