import { compileTime, eachForm, objectOf, readOnly, Refused } from '../../compiler/intrinsics.js';
import { actorShapeOf } from '../../schema/actor.js';
import type { ActorShape } from '../../schema/contract.js';
import { callableMethodsOf, findType, type Plan, type RecordType, type TypePlan } from '../plan.js';
import type { Store } from './key-table.js';
import type { Outbox } from './outbox.js';
import type { Key } from './slot.js';

type Post = ReturnType<Outbox['open']>['post'];

const TABLE = {
  problem: 'A table cannot be changed by a handler.',
  remedy: 'Change it from the host, with setTables or patchTable.',
};

/** This and the next three functions run on the host, at compile time. */
function actorOf(to: unknown): ActorShape {
  try {
    return actorShapeOf(to);
  } catch {
    throw new Refused(
      'The first argument of send is not a type of actor.',
      'Pass what actor() gave, and then the key, as in send(Counter, 7).',
    );
  }
}

function messagesOf(plan: Plan, to: unknown): Record<string, RecordType> {
  const actor = actorOf(to);
  const type = findType(plan, actor);
  if (!type)
    throw new Refused(
      `This sends to ${actor.name}, which the silo does not host.`,
      'List its implementation in startSilo({ actors }).',
    );
  return recordTypesOf(callableMethodsOf(plan), type);
}

function recordTypesOf(recordTypes: readonly (RecordType | undefined)[], type: TypePlan): Record<string, RecordType> {
  return Object.fromEntries(recordTypes.filter((each) => each?.type === type).map((each) => [each!.name, each!]));
}

function refuseRemoval(): never {
  throw new Refused('A readonly message cannot remove its actor.', 'Take `readonly` off the message.');
}

const posters = (recordTypes: Record<string, RecordType>, key: Key, post: Post): object =>
  objectOf(
    compileTime(Object.keys, recordTypes),
    (name) =>
      (args: object = {}) =>
        post(recordTypes[name], key, args),
  );

export interface TurnParts {
  key: Key;
  state: object;
  now: number;
  random(): number;
  /** Left out in a readonly message. */
  remove?: () => void;
  postMessage: Post;
  postEvent: Post;
}

/** Builds the `Turn` object that a handler gets. */
export function turnObject(
  plan: Plan,
  type: TypePlan,
  { tables }: Store,
  { key, state, now, random, remove, postMessage, postEvent }: TurnParts,
): object {
  return {
    key,
    state,
    now,
    random,
    remove: remove ?? (() => compileTime(refuseRemoval)),
    tables: objectOf(compileTime(Object.keys, type.actor.tables.fields), (name) => readOnly(tables[name], TABLE)),
    emit: posters(compileTime(recordTypesOf, plan.events, type), key, postEvent),
    send: (to: unknown, target: Key) =>
      eachForm(to, (known) => posters(compileTime(messagesOf, plan, known), target, postMessage)),
  };
}
