import { describe } from '../../base/describe.js';
import {
  declaredKey,
  compileTime,
  eachForm,
  fieldNamesOf,
  objectOf,
  readOnly,
  Refused,
} from '../../compiler/intrinsics.js';
import { actorShapeOf } from '../../schema/actor.js';
import type { ActorShape } from '../../schema/contract.js';
import { messageTypeOf, senderOf, type MessageType } from '../message-type.js';
import { callableMethodsOf, findType, type Method, type Plan, type RecordType, type TypePlan } from '../plan.js';
import type { Store } from './key-table.js';
import type { Contents, Post } from './outbox.js';
import type { Key } from './slot.js';

const TABLE = {
  problem: 'A table cannot be changed by a handler or a query.',
  remedy: 'Change it from the host, with setTables or patchTable.',
};

const TURN = {
  problem: 'Assigning a field of the turn would change nothing in the actor.',
  remedy: "Assign the state's own fields, as in state.count = 1 or Object.assign(state, { count: 1 }).",
};

/** This and the functions up to `posters` run on the host, at compile time. */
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

const isOption = (name: string): boolean => name === 'onReply' || name === 'onError';

function requireKnownAnswers(names: readonly string[]): void {
  const unknown = names.find((name) => !isOption(name));
  if (unknown !== undefined)
    throw new Refused(`A send has no option ${describe(unknown)}.`, 'Its options are onReply and onError.');
}

/** Fields that a message does not declare are ignored, so an answer that was asked for among them would never come. */
function requireNoAnswersAmong({ label, argNames }: Method, names: readonly string[]): void {
  const misplaced = names.find((name) => isOption(name) && !argNames.includes(name));
  if (misplaced !== undefined)
    throw new Refused(
      `${misplaced} is among the arguments of ${label}.`,
      'Pass it in a second object, after {} if the message has no arguments.',
    );
}

function refuseOptions(): never {
  throw new Refused(
    "A send's options must be an object.",
    'Name a message of the sender, as in { onReply: { settled: { amount } } }.',
  );
}

/** The id of the sender's method that an answer names. */
function answerIdOf(plan: Plan, sender: TypePlan, option: string, names: readonly string[]): number {
  const messages = recordTypesOf(callableMethodsOf(plan), sender) as Record<string, Method>;
  if (names.length === 1 && Object.hasOwn(messages, names[0])) return messages[names[0]].id;
  throw new Refused(
    `${option} must name one message of ${sender.actor.name}, but names ${names.map(describe).join(' and ') || 'none'}.`,
    `Write it as { name: { …arguments } }, with one of: ${Object.keys(messages).join(', ')}.`,
  );
}

const sentTypeOf = (plan: Plan, sender: TypePlan, { id }: Method, onReply?: number, onError?: number): MessageType =>
  messageTypeOf(plan, { method: id, from: senderOf(sender), onReply, onError });

const posters = (recordTypes: Record<string, RecordType>, poster: (recordType: RecordType) => unknown): object =>
  objectOf(compileTime(Object.keys, recordTypes), (name) => poster(recordTypes[name]));

type Answers = { [option in 'onReply' | 'onError']?: Record<string, object | undefined> };

/** Compiles `use` with the id and the arguments of the message that an option names, for each that it may be. */
function withAnswer(
  plan: Plan,
  sender: TypePlan,
  answers: Answers,
  option: keyof Answers,
  use: (id?: number, args?: object) => void,
): void {
  if (!answers[option]) return use();
  eachForm(answers[option], (answer) => {
    // As in `onError: isRisky && { … }`.
    if (typeof answer === 'boolean') return use();
    const names = fieldNamesOf(answer);
    use(compileTime(answerIdOf, plan, sender, option, names), answer[names[0]] ?? {});
  });
}

function postSent(
  plan: Plan,
  sender: TypePlan,
  method: Method,
  contents: Contents,
  post: Post,
  answers?: Answers,
): void {
  compileTime(requireNoAnswersAmong, method, fieldNamesOf(contents.args));
  const postPlain = (): void => post(compileTime(sentTypeOf, plan, sender, method), contents);
  // As a callback of `forEach`, a message's method gets an index in the place of answers.
  if (typeof answers === 'number' || !answers) return postPlain();
  eachForm(answers, (known) => {
    if (typeof known === 'string' || typeof known === 'function') compileTime(refuseOptions);
    if (typeof known !== 'object') return postPlain();
    compileTime(requireKnownAnswers, fieldNamesOf(known));
    withAnswer(plan, sender, known, 'onReply', (replyId, onReply) =>
      withAnswer(plan, sender, known, 'onError', (errorId, onError) =>
        post(compileTime(sentTypeOf, plan, sender, method, replyId, errorId), { ...contents, onReply, onError }),
      ),
    );
  });
}

export interface TurnParts {
  key: Key;
  state: object;
  timers: object;
  now: number;
  random(): number;
  /** Left out in a readonly message. */
  remove?: () => void;
  postMessage: Post;
  postEvent: Post;
}

/** The `tables` that a handler or a query sees. */
export const tablesObject = (type: TypePlan, tables: Store['tables']): object =>
  objectOf(compileTime(Object.keys, type.actor.tables.fields), (name) => readOnly(tables[name], TABLE));

/** Builds the `Turn` object that a handler gets. */
export function turnObject(
  plan: Plan,
  type: TypePlan,
  { tables }: Store,
  { key, state, timers, now, random, remove, postMessage, postEvent }: TurnParts,
): object {
  const turn = {
    key: declaredKey(key),
    state,
    timers,
    now,
    random,
    remove: remove ?? (() => compileTime(refuseRemoval)),
    tables: tablesObject(type, tables),
    emit: posters(
      compileTime(recordTypesOf, plan.events, type),
      (event) =>
        (args: object = {}) =>
          postEvent(event, { key, args }),
    ),
    send: (to: unknown, target: Key) =>
      eachForm(to, (known) =>
        posters(
          compileTime(messagesOf, plan, known),
          (method) =>
            (args: object = {}, answers?: Answers) =>
              postSent(plan, type, method as Method, { key: target, args, from: key }, postMessage, answers),
        ),
      ),
  };
  return readOnly(turn, TURN);
}
