import { endpointOf, type Endpoint } from '../../actors/call-batch.js';
import { outlinePlan, type RecordType, type TypePlan } from '../../engine/plan.js';
import { withoutHandlers } from '../../schema/actor.js';
import type { ActorShape } from '../../schema/contract.js';
import { hasherOf, type KeyHasher } from './keys.js';
import { hashIn, messageSignature, messagesOf, type Signature } from './signatures.js';

/** A message, as a caller knows it. Its method's id is one that no other in the process has. */
export interface Message extends Endpoint {
  readonly signature: Signature;
  readonly signatureHash: string;
  readonly hashKey: KeyHasher;
}

/** The layouts of a contract, which need no handlers. */
export interface Outline {
  readonly type: TypePlan;
  readonly messages: readonly Message[];
  readonly events: readonly RecordType[];
}

const outlines = new WeakMap<ActorShape, Outline>();
let lastId = 0;

export function outlineOf(actor: ActorShape): Outline {
  const known = outlines.get(actor);
  if (known) return known;
  const plan = outlinePlan([withoutHandlers(actor)]);
  const [type] = plan.types;
  const hashKey = hasherOf(actor.key);
  const messages = messagesOf(plan, type).map((method) => {
    const signature = messageSignature(method);
    return { ...endpointOf({ ...method, id: ++lastId }), signature, signatureHash: hashIn(signature), hashKey };
  });
  outlines.set(actor, { type, messages, events: plan.events });
  return outlines.get(actor)!;
}
