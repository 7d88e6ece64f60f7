import { endpointOf, type Endpoint } from '../../actors/call-records.js';
import { messagesOf, type TypeLayout } from '../../actors/port.js';
import { outlinePlan } from '../../engine/plan.js';
import { withoutHandlers } from '../../schema/actor.js';
import type { ActorShape } from '../../schema/contract.js';
import { hasherOf, type KeyHasher } from './keys.js';
import { hashIn, messageSignature, type Signature } from './signatures.js';

/** A message, as a caller of shards knows it. Its method's id is one that no other in the process has. */
export interface ShardEndpoint extends Endpoint {
  readonly signature: Signature;
  readonly signatureHash: string;
  readonly hashKey: KeyHasher;
}

const outlines = new WeakMap<ActorShape, TypeLayout>();
let lastId = 0;

/** The layout of a contract, which needs no handlers: the caller may host nothing. */
export function outlineOf(actor: ActorShape): TypeLayout {
  const known = outlines.get(actor);
  if (known) return known;
  const plan = outlinePlan([withoutHandlers(actor)]);
  const [type] = plan.types;
  const hashKey = hasherOf(actor.key);
  const endpoints = messagesOf(plan, type).map((method): ShardEndpoint => {
    const signature = messageSignature(method);
    return {
      ...endpointOf({ ...method, id: ++lastId }),
      signature,
      signatureHash: hashIn(signature),
      hashKey,
    };
  });
  outlines.set(actor, { type, endpoints, events: plan.events });
  return outlines.get(actor)!;
}
