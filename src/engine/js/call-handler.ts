// Calls a user's handler as a function, with a turn that notes all that it does.

import { GpuActorsError } from '../../base/errors.js';
import { actorShapeOf } from '../../schema/actor.js';
import { splitState } from '../../schema/collections.js';
import { signatureOf } from '../../schema/contract.js';
import { placeOf, stored } from '../../schema/place.js';
import { streamKeyOf, uniform } from '../../schema/random.js';
import type { Shape, StructShape } from '../../schema/shape.js';
import { timerPlaceOf } from '../../schema/timer-place.js';
import type { MessageType } from '../message-type.js';
import type { Method } from '../plan.js';
import type { Effects } from './effects.js';
import type { Collection } from './open-collection.js';
import type { Input } from './protocol.js';

type Data = Record<string, unknown>;
type Handler = (turn: object, args?: unknown) => unknown;

/** What a handler gets that is not in its `Input`. */
export interface Surroundings {
  readonly collections: Record<string, Collection>;
  readonly oldCollections: Record<string, Collection>;
  readonly tables: object;
}

const nothing = (): void => {};

const checked = (shape: Shape, value: unknown, what: string, writable: boolean): unknown =>
  placeOf(shape, stored(shape, value, what), what, writable);

/** A state that has these very collections. `fields` is what lies behind it. */
function stateOf(shape: StructShape, fixed: Data, collections: Data, what: string): { state: unknown; fields: Data } {
  const fields = stored(splitState(shape).fixed, fixed, what) as Data;
  const state = placeOf(shape, fields, what, true);
  return { state, fields: Object.assign(fields, collections) };
}

/** Runs any `init` and then the handler. It adds their effects, but for those on the state, whose fields it gives. */
export function callHandler(method: Method, input: Input, around: Surroundings, effects: Effects): Data {
  const { type, message, upgrades } = method;
  const { actor } = type;
  const { state, fields } = stateOf(actor.state, input.state, around.collections, 'state');
  const timerOf = (name: string) =>
    timerPlaceOf(name, input.timers[name], (atMs) => effects.add('timer', name, { atMs }));
  const eventOf =
    (name: string) =>
    (args: object = {}) =>
      effects.addNumbered(
        postOf(effects, `${actor.name}.${name}`, 'emit', (record) => record.name === name),
        { args },
      );
  let { draws } = input;
  const turn = {
    key: checked(actor.key, input.key, 'key', false),
    state,
    timers: objectOf(actor.timers ?? [], timerOf),
    now: input.now,
    tables: around.tables,
    random: () => (effects.add('draw'), uniform(type.seed, streamKeyOf(actor.key, input.key), draws++)),
    remove: () => effects.add('remove'),
    emit: objectOf(Object.keys(actor.events), eventOf),
    send: (to: unknown, key: unknown) => objectOf(messagesOf(to), (name) => senderOf(to, key, name, effects)),
  };

  const [init, handler] = [method.init?.fn, method.handler.fn] as [Handler | undefined, Handler];
  if (init && input.isNew) {
    // A readonly message creates no actor, so the `init` that it sees must have no effect.
    const [emit, send] = [
      objectOf(Object.keys(actor.events), () => nothing),
      (to: unknown) => objectOf(messagesOf(to), () => nothing),
    ];
    init(message.readonly ? { ...turn, emit, send } : turn);
  }
  if (upgrades) {
    handler(
      { ...turn, old: stateOf(upgrades.state, input.old, around.oldCollections, 'old').state },
      input.args.fromVersion,
    );
  } else {
    const reply = handler(turn, { ...(checked(message.args, input.args, 'args', true) as Data) });
    if (input.wantsReply) effects.add('reply', '', { reply });
  }
  return fields;
}

function objectOf(names: readonly string[], make: (name: string) => unknown): Data {
  const object: Data = {};
  for (const name of names) object[name] = make(name);
  return object;
}

const messagesOf = (to: unknown): string[] => actorShapeOf(to).messages.map(({ name }) => name);

/** The name and the arguments of the message that an option of a send names, if it names one. */
function answerIn(options: unknown, option: string): [name?: string, args?: unknown] {
  const answer = typeof options === 'object' && (options as Data | null)?.[option];
  return answer ? (Object.entries(answer)[0] ?? []) : [];
}

function senderOf(to: unknown, key: unknown, name: string, effects: Effects) {
  return (args: object = {}, options?: unknown): void => {
    const actor = actorShapeOf(to);
    const [[replyName, onReply], [errorName, onError]] = [answerIn(options, 'onReply'), answerIn(options, 'onError')];
    const matches = (record: MessageType): boolean =>
      record.name === name &&
      signatureOf(record.type.actor) === signatureOf(actor) &&
      record.onReply?.message.name === replyName &&
      record.onError?.message.name === errorName;
    const number = postOf(effects, `${actor.name}.${name}`, 'send', matches);
    effects.addNumbered(number, { key, args, onReply: onReply ?? {}, onError: onError ?? {} });
  };
}

function postOf(
  { protocol }: Effects,
  label: string,
  kind: 'send' | 'emit',
  matches: (record: MessageType) => boolean,
): number {
  const number = 1 + protocol.requests.findIndex((each) => each.kind === kind && matches(each.record as MessageType));
  if (number !== 0) return number;
  throw new GpuActorsError('UNSUPPORTED', `It cannot ${kind} ${label}, since that was not compiled.`);
}
