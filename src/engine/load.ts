// `load` is a bulk call whose arguments are the whole state. So it finds slots, makes room and is stored as any other is.

import { GpuActorsError } from '../base/errors.js';
import { isOutOfMemory } from '../device/allocator.js';
import type { CollectionColumn } from '../schema/collection-column.js';
import { HEADER_SHAPE, splitState } from '../schema/collections.js';
import { layoutOf } from '../schema/layout.js';
import { structShape, type Shape } from '../schema/shape.js';
import { checkKeysOf, rowsOf, storedKeysOf } from './bulk-job.js';
import type { BulkCall, BulkOutcome, Engine } from './engine.js';
import type { ActorBlocks, Block } from './heap/block-mover.js';
import { HEADER_WORDS } from './heap/host-blocks.js';
import { partsToLoad, writeBlocks } from './heap/loaded-blocks.js';
import { MAX_MESSAGE_FIELDS, planLoad, type Method, type TypePlan } from './plan.js';
import { reused } from './reuse.js';
import { chunksOf } from './row-job.js';
import type { ActorStore } from './store/actor-store.js';

/** Its arguments are the fields of the state but for its collections. */
export const loadMethodOf = (type: TypePlan): Method =>
  reused([type, loadMethodOf], () => planLoad(type, splitState(type.actor.state).fixed));

/** The methods that load a state between them, each with as many of its fields as a kernel can take. */
function passesOf(type: TypePlan): Method[] {
  const passes: [string, Shape][][] = [[]];
  const { fixed, collections } = splitState(type.actor.state);
  let room = MAX_MESSAGE_FIELDS;
  for (const [name, field] of [
    ...Object.entries(fixed.fields),
    ...collections.map(([name]) => [name, HEADER_SHAPE] as const),
  ]) {
    const { length } = layoutOf(field).leaves;
    if (length > room) {
      passes.push([]);
      room = MAX_MESSAGE_FIELDS;
    }
    passes.at(-1)!.push([name, field]);
    room -= length;
  }
  return passes.map((fields) => planLoad(type, structShape(Object.fromEntries(fields), 'state')));
}

export async function runLoad(
  call: BulkCall,
  open: () => Promise<ActorStore>,
  runBulk: Engine['runBulk'],
): Promise<BulkOutcome> {
  const { collections } = call.method.type;
  if (collections.length === 0) return runPasses(call, runBulk);
  const store = await open();
  await checkKeysOf(call, store.heap!.device);
  let hasBegun = false;
  try {
    const given = collections.map(({ name }) => call.collections![name]);
    for await (const { columns, ...chunk } of partsToLoad(store.heap!, given)) {
      if (hasBegun && call.signal.aborted) break;
      await loadWithBlocks(rowsOf(call, chunk), columns, await open(), runBulk);
      hasBegun = true;
    }
  } catch (cause) {
    if (!hasBegun || !isOutOfMemory(cause)) throw cause;
    const message = `Only the first of these actors were loaded. ${(cause as Error).message}`;
    throw new GpuActorsError('PARTLY_APPLIED', message, { cause });
  }
  return { errors: [], failedSends: 0 };
}

async function loadWithBlocks(
  call: BulkCall,
  columns: readonly CollectionColumn[],
  store: ActorStore,
  runBulk: Engine['runBulk'],
): Promise<void> {
  const heap = store.heap!;
  const headers = (await writeBlocks(heap, columns)).map((list) => {
    const fieldAt = (word: number): Uint32Array =>
      new Uint32Array(call.rows).map((_, row) => list[row * HEADER_WORDS + word]);
    return { parts: Array.from({ length: HEADER_WORDS }, (_, word) => fieldAt(word)), perRow: true };
  });
  const overwritten = await coldBlocksOf(call, store);
  // No turn of a load takes a block, so nothing else compacts the heap before these headers are in their slots.
  heap.isPinned = true;
  try {
    await runPasses({ ...call, args: [...call.args, ...headers] }, runBulk);
  } finally {
    heap.isPinned = false;
    const left = overwritten.length > 0 ? await coldBlocksOf(call, store) : [];
    const kept = new Set(left.map(({ header }) => header.block));
    for (const { plan, header } of overwritten) if (!kept.has(header.block)) heap.cold.remove(plan, header);
  }
  await heap.trim();
}

/** The cold blocks of a call's actors. */
async function coldBlocksOf(call: BulkCall, store: ActorStore): Promise<Block[]> {
  const found: ActorBlocks[][] = [];
  for (const chunk of store.heap!.hasColdBlocks ? chunksOf({ first: 0, rows: call.rows }, store.window) : []) {
    const keys = await storedKeysOf(call, store.heap!.device, chunk);
    await store.admitSlots(() => keys);
    found.push(await store.heap!.coldBlocksOf(await store.slots.findAll(keys)));
  }
  return found.flat().flatMap(({ blocks }) => blocks);
}

async function runPasses(call: BulkCall, runBulk: Engine['runBulk']): Promise<BulkOutcome> {
  const { type } = call.method;
  const { rows, keys, now, replies } = call;
  const [passes, left] = [reused([type, passesOf], () => passesOf(type)), [...call.args]];
  // Stopping among several passes would leave actors with only some of their fields.
  const signal = passes.length > 1 ? new AbortController().signal : call.signal;
  for (const method of passes)
    await runBulk({ method, rows, keys, now, replies, signal, args: left.splice(0, method.argNames.length) });
  return { errors: [], failedSends: 0 };
}
