// `load` is a bulk call whose arguments are the whole state. So it finds slots, makes room and is stored as any other is.

import { layoutOf } from '../schema/layout.js';
import { structShape, type Shape } from '../schema/shape.js';
import type { BulkCall, BulkOutcome, Engine } from './engine.js';
import { MAX_MESSAGE_FIELDS, planLoad, type Method, type TypePlan } from './plan.js';
import { reused } from './reuse.js';

export const loadMethodOf = (type: TypePlan): Method =>
  reused([type, loadMethodOf], () => planLoad(type, type.actor.state));

/** The methods that load a state between them, each with as many of its fields as a kernel can take. */
function passesOf(type: TypePlan): Method[] {
  const passes: [string, Shape][][] = [[]];
  let room = MAX_MESSAGE_FIELDS;
  for (const [name, field] of Object.entries(type.actor.state.fields)) {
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

export async function runLoad(call: BulkCall, runBulk: Engine['runBulk']): Promise<BulkOutcome> {
  const { type } = call.method;
  const { rows, keys, now, replies } = call;
  const [passes, left] = [reused([type, passesOf], () => passesOf(type)), [...call.args]];
  // Stopping among several passes would leave actors with only some of their fields.
  const signal = passes.length > 1 ? new AbortController().signal : call.signal;
  for (const method of passes)
    await runBulk({ method, rows, keys, now, replies, signal, args: left.splice(0, method.argNames.length) });
  return { errors: [], failedSends: 0 };
}
