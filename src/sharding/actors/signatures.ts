import { createHash } from 'node:crypto';
import { messagesOf } from '../../actors/port.js';
import { GpuActorsError } from '../../base/errors.js';
import { analysePlan } from '../../engine/analysis.js';
import { loadMethodOf } from '../../engine/load.js';
import { outlinePlan, type Method, type Plan, type RecordType, type TypePlan } from '../../engine/plan.js';
import { reused } from '../../engine/reuse.js';
import type { Behaviour } from '../../schema/actor.js';
import { splitState } from '../../schema/collections.js';
import { timersOf } from '../../schema/contract.js';

/**
 * Names one part of a contract: a hash of all that both ends must agree on, and then its label. So callers and hosts
 * whose contracts differ elsewhere can still use it.
 */
export type Signature = string;

const HASH_LENGTH = 11;
export const hashIn = (signature: Signature): string => signature.slice(0, HASH_LENGTH);
export const labelIn = (signature: Signature): string => signature.slice(HASH_LENGTH);

function sign({ actor }: TypePlan, label: string, ...parts: unknown[]): Signature {
  const hash = createHash('sha256')
    .update(JSON.stringify([actor.name, actor.key, ...parts]))
    .digest('base64');
  return hash.slice(0, HASH_LENGTH) + label;
}

function memoized<T extends object>(compute: (part: T) => Signature): (part: T) => Signature {
  return (part) => reused([compute, part], () => compute(part));
}

export const messageSignature = memoized(({ type, label, name, message, isLoad }: Method) => {
  // A load's collections are not among its arguments.
  const collections = isLoad ? splitState(type.actor.state).collections : [];
  return sign(type, label, 'message', name, message.args, message.returns, ...collections);
});
export const eventSignature = memoized(({ type, name }: RecordType) =>
  sign(type, `the event ${type.actor.name}.${name}`, 'event', name, type.actor.events[name]),
);
export const stateSignature = memoized((type: TypePlan) =>
  sign(type, `the state of ${type.actor.name}`, 'state', type.actor.state),
);
/** For `peek`, and for `scan` with `after`. A host that knows neither then refuses them, and does not overlook the key. */
export const keyedStateSignature = memoized((type: TypePlan) =>
  sign(type, `the state of ${type.actor.name} by key`, 'keyed state', type.actor.state),
);
export const tablesSignature = memoized((type: TypePlan) =>
  sign(type, `the tables of ${type.actor.name}`, 'tables', type.actor.tables),
);

/** All that can be asked of a type. */
export function partsOf(plan: Plan, type: TypePlan): [Signature, RecordType | TypePlan][] {
  const events = plan.events.filter((event) => event.type === type);
  return [
    [stateSignature(type), type],
    [tablesSignature(type), type],
    ...messagesOf(plan, type).map((method): [Signature, RecordType] => [messageSignature(method), method]),
    ...events.map((event): [Signature, RecordType] => [eventSignature(event), event]),
  ];
}

/** What can be asked of any type, and follows from its state. Silos need not tell each other of these. */
export const impliedPartsOf = (type: TypePlan): [Signature, RecordType | TypePlan][] => [
  [keyedStateSignature(type), type],
  [messageSignature(loadMethodOf(type)), loadMethodOf(type)],
];

export const mismatched = (signature: Signature): GpuActorsError =>
  new GpuActorsError(
    'UNKNOWN_ACTOR',
    `The silo that hosts it has another contract for ${labelIn(signature)}, or none. Use the contract of the newest silos.`,
  );

/** What a silo tells others of the actors that it can host. It compiles the handlers, to see which of them send, or set a timer that might. */
export function describeActors(behaviours: readonly Behaviour[]) {
  const { plan, sends, setsTimers } = reused([describeActors, behaviours], () => analysePlan(outlinePlan(behaviours)));
  return plan.types.map((type) => ({
    kind: 'actor' as const,
    name: type.actor.name,
    version: type.actor.version,
    wanted: behaviours[type.id].device,
    // With its timers among them, a shard does not move to a silo that would drop one while another silo has it.
    parts: [
      ...partsOf(plan, type).map(([signature]) => signature),
      ...timersOf(type.actor).map((timer) => sign(type, '', 'timer', timer)),
    ].map(hashIn),
    sending: messagesOf(plan, type).flatMap((method) =>
      sends[method.id] || setsTimers[method.id] ? [hashIn(messageSignature(method))] : [],
    ),
  }));
}
