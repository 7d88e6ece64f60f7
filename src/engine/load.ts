// `load` is a bulk call whose arguments are the whole state. So it finds slots, makes room and is stored as any other is.

import { HEADER_SHAPE, splitState } from '../schema/collections.js';
import { layoutOf } from '../schema/layout.js';
import { structShape, type Shape } from '../schema/shape.js';
import type { BulkCall, BulkOutcome, Engine } from './engine.js';
import type { Heap } from './heap/heap.js';
import { HEADER_WORDS } from './heap/host-blocks.js';
import { MAX_MESSAGE_FIELDS, planLoad, type Method, type TypePlan } from './plan.js';
import { reused } from './reuse.js';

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
  open: () => Promise<{ heap?: Heap }>,
  runBulk: Engine['runBulk'],
): Promise<BulkOutcome> {
  const { type } = call.method;
  const { rows, keys, now, replies } = call;
  const [passes, left] = [reused([type, passesOf], () => passesOf(type)), [...call.args]];
  // No turn of a load takes a block, so the heap is not compacted before these headers are in their slots.
  for (const headers of type.collections.length > 0 ? await (await open()).heap!.load(call.collections!) : []) {
    const fieldAt = (word: number): Uint32Array =>
      new Uint32Array(rows).map((_, row) => headers[row * HEADER_WORDS + word]);
    left.push({ parts: Array.from({ length: HEADER_WORDS }, (_, word) => fieldAt(word)), perRow: true });
  }
  // Stopping among several passes would leave actors with only some of their fields.
  const signal = passes.length > 1 ? new AbortController().signal : call.signal;
  for (const method of passes)
    await runBulk({ method, rows, keys, now, replies, signal, args: left.splice(0, method.argNames.length) });
  return { errors: [], failedSends: 0 };
}
