// Gives a new heap the blocks of stored actors. If the device cannot hold them all, they all start on the host.

import { unlessOutOfMemory } from '../scratch.js';
import { noRoomOnHost } from './cold-blocks.js';
import type { Heap } from './heap.js';
import { MOVE } from './kernels.js';
import { UNIT_BYTES } from './layout.js';

/** Takes room for the collections that are about to be restored, or else half of what there is. Tables that grow would otherwise use it. */
export async function reserveHeap({ memory, room }: Heap, liveBytes: number): Promise<void> {
  const live = liveBytes / UNIT_BYTES;
  if (live <= room.last.room || (await unlessOutOfMemory(room.replace({ live, least: 0, room: 0 })))) return;
  const half = ((await unlessOutOfMemory(memory.probe(live))) ?? 0) / 2;
  if (half > room.last.room) await unlessOutOfMemory(room.replace({ live: 0, least: 0, room: half }));
}

/** Gives each restored header a block of zeros, since where its last one was means nothing now. */
export async function placeRestored({ holders, memory, room, cold, mover }: Heap): Promise<void> {
  const [live, reserved] = [await memory.measure(), memory.end];
  const usual = room.usualRoom(live);
  // Nothing in the reserved heap is needed, and a full device has no room for both.
  memory.discard();
  if (await unlessOutOfMemory(room.replace({ live, least: 0, room: usual }, MOVE.place))) return;
  room.noteEviction();
  await mover.placeAllOnHost(() => {
    if (cold.room <= 0) throw noRoomOnHost(holders.type);
  });
  await room.replace({ live: 0, least: 0, room: reserved });
}

/** Fills the indexes of restored maps and sets. */
export async function indexRestored({ holders, walk, mover, address, byteLength }: Heap): Promise<void> {
  for (const plan of holders.type.collections.filter(({ isKeyed }) => isKeyed))
    await walk.visit(plan, false, (headers) => mover.index(plan, headers, address, byteLength));
}
