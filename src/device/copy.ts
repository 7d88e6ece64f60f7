// Copies between device arrays, on one device or between two.
import { allocateWhenReady } from './allocator.js';
import type { AnyBackend, Memory, Queue } from './backend.js';
import type { Block } from './block-pool.js';
import type { WorkOrder } from './work-order.js';

/** The size of one piece of a copy through the host: enough to fill a bus, and little memory. */
export const CHUNK_BYTES = 4 * 2 ** 20;

export type Span = Omit<Block, 'isReused'>;

/** One copy, between spans of the same length. */
export interface Move {
  readonly target: Span;
  readonly source: Span;
}

export const spanOf = ({ address, bytes }: Block, start: number, byteLength: number): Span => ({
  address: address + start,
  byteLength,
  bytes: bytes?.subarray(start, start + byteLength),
});

/** Runs the copies. They are queued on both devices before this returns. */
export async function copySpans(to: WorkOrder, from: WorkOrder, moves: readonly Move[]): Promise<void> {
  if (to === from) return copyWithin(to, moves);
  await to.runWith(from, async (targets, sources) => {
    // The source's device may still be zeroing it, which only its own queues know.
    await sources.finished();
    for (const { target, source } of moves) {
      const [sourceBytes, targetBytes] = [inPlace(from.backend, source), inPlace(to.backend, target)];
      if (sourceBytes) targets.write(target.address, sourceBytes);
      else if (targetBytes) await readBehind(targets, sources, targetBytes, source.address);
      else if (!targets.copyFromPeer?.(target.address, from.backend, source.address, source.byteLength))
        await copyThroughHost(targets, sources, { target, source });
    }
  });
}

const inPlace = (backend: AnyBackend, { address, byteLength, bytes }: Span): Uint8Array | undefined =>
  bytes ?? (backend.kind === 'cpu' ? backend.view(address, byteLength) : undefined);

/** Reads into host-addressable memory of another device, once that device has finished with it. */
async function readBehind(owner: Queue, reader: Queue, target: Uint8Array, address: number): Promise<void> {
  await owner.finished();
  reader.read(target, address);
  await reader.finished();
}

/** Copies through two host buffers, so that one chunk is read while the one before it is written. */
async function copyThroughHost(targets: Queue, sources: Queue, { target, source }: Move): Promise<void> {
  const buffers = [0, 1].map(() => new Uint8Array(Math.min(CHUNK_BYTES, source.byteLength)));
  for (let done = 0; done < source.byteLength; done += CHUNK_BYTES, buffers.reverse()) {
    const chunk = buffers[0].subarray(0, source.byteLength - done);
    sources.read(chunk, source.address + done);
    await Promise.all([sources.finished(), targets.finished()]);
    targets.write(target.address + done, chunk);
  }
  await targets.finished();
}

async function copyWithin(order: WorkOrder, moves: readonly Move[]): Promise<void> {
  const overlaps = ({ target, source }: Move): boolean => Math.abs(target.address - source.address) < source.byteLength;
  const longestOverlap = Math.max(0, ...moves.filter(overlaps).map(({ source }) => source.byteLength));
  const spareBytes = Math.min(CHUNK_BYTES, longestOverlap);
  let spare: Memory | undefined;
  try {
    await order.run(async (queue) => {
      if (spareBytes > 0) spare = await allocateWhenReady(order.backend, () => order.temporary(spareBytes, 'copy'));
      for (const move of moves) {
        const { target, source } = move;
        if (overlaps(move)) copyOverlapping(queue, move, spare!);
        else queue.copy(target.address, source.address, source.byteLength);
      }
    });
  } finally {
    spare?.free();
  }
}

/**
 * Copies overlapping ranges through a spare buffer, since GPUs leave such copies undefined. Chunks go in the direction
 * that overwrites only what has been read.
 */
function copyOverlapping(queue: Queue, { target, source }: Move, spare: Memory): void {
  for (let done = 0; done < source.byteLength; done += spare.byteLength) {
    const byteLength = Math.min(spare.byteLength, source.byteLength - done);
    const at = target.address > source.address ? source.byteLength - done - byteLength : done;
    queue.copy(spare.address, source.address + at, byteLength);
    queue.copy(target.address + at, spare.address, byteLength);
  }
}
