// The types of contracts, handlers and turns, as users see them.

import type { KeyType, SizedFields, SizedType, TextType, Type, Value, Values } from './types.js';
import type { Copied, Frozen, Refused, Synchronous } from './value-types.js';
import type { WantedDevice } from './wanted-device.js';

export interface Contract {
  /** An integer type, `dense(count)`, `text(maxBytes)`, `uuid`, `oneOf(…)`, or a struct of these. */
  key: KeyType;
  state: SizedFields;
  /** None may be named `then`, which would make references look like promises. */
  messages: Record<string, Message> & { then?: never };
  /** Read-only arrays that every actor of the type sees. */
  tables?: Record<string, Type & { readonly kind: 'array' }>;
  /** What handlers may tell the host, any number of times in a turn. */
  events?: Record<string, SizedFields>;
  /** The names of each actor's timers. Each has a handler, as a message does. */
  timers?: readonly Literal[];
  /** Removes an actor this long after its last committed turn that was not `readonly`. */
  ttlMs?: number;
  /** Raise it when `state` changes. */
  version?: number;
}

/** Any string. Unlike `string`, it makes the type checker remember which. */
type Literal = (string & {}) | '';

export type TimerName<C> = C extends { timers: readonly (infer Name extends string)[] } ? Name : never;

export interface Message {
  args?: SizedFields;
  returns?: SizedType;
  /** A `readonly` message cannot change state and creates no actor. */
  readonly?: boolean;
}

/**
 * A contract as `actor` takes it. `C` is inferred from the first branch, which is never taken, and the argument is
 * checked against the second. There a literal's misspelt field gets the type checker's own "Did you mean…?".
 */
export type Declared<C> = [C] extends [never] ? C : Contract & Spelling<UnknownFields<C>>[Verdict<C>];

// The type checker finds misspelt fields only in a literal, so these types find them in a contract held in a variable.
// They use a lookup, which unlike a conditional type also accepts a `C` that is still generic.
interface Spelling<Names> {
  right: unknown;
  wrong: { unknownField: Names };
  shared: { timers: Refused<'a timer cannot have the name of a message'> };
}
type Verdict<C> = C extends unknown ? ([UnknownFields<C>] extends [never] ? TimerVerdict<C> : 'wrong') : never;
type TimerVerdict<C> =
  string extends TimerName<C>
    ? 'right'
    : C extends { messages: infer M }
      ? [TimerName<C> & keyof M] extends [never]
        ? 'right'
        : 'shared'
      : 'right';
type UnknownFields<C> = C extends { messages: infer M }
  ? Exclude<keyof C, keyof Contract> | UnknownMessageFields<M[keyof M]>
  : never;
type UnknownMessageFields<M> = M extends object ? Exclude<keyof M, keyof Message> : never;

export type Args<M> = M extends { args: infer A } ? [args: Values<A>] : [];
export type Returns<M> = M extends { returns: infer R } ? R : undefined;
type SentArgs<M> = M extends { args: infer A } ? [args: Copied<Values<A>>] : [args?: Record<string, never>];
type Result<M> = M extends { returns: infer R } ? Value<R> | Copied<Value<R>> : Synchronous;

/** The contract: all that a caller needs to import. */
export interface Actor<C extends Contract> {
  readonly name: string;
  readonly contract: C;
  implement(handlers: Handlers<C>, options?: ImplementOptions<C>): Implementation<C>;
}

/** An actor's stored state, whose fields are those of whichever version stored it. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type StoredState = Readonly<Record<string, any>>;

export interface ImplementOptions<C extends Contract> {
  /** Part of an actor's first turn, on zeroed state. */
  init?: (turn: Turn<C>) => Synchronous;
  /** Runs once on each actor that an older version stored. New fields start as zeros, and `old` is the stored state. */
  upgrade?: (turn: Turn<C> & { readonly old: StoredState }, fromVersion: number) => Synchronous;
  /** The stored fields, tables and timers that this version may lose, as in `['balance', 'position.z']`. */
  dropped?: readonly string[];
  /** Allows f32 arithmetic on f32 data and fused operations, so results may differ between devices. */
  fastMath?: boolean;
  /** How many loop iterations one turn may run before it fails. The default is 10,000,000. */
  stepBudget?: number;
  /** What a device must be, or should be, to host the type. */
  device?: WantedDevice;
}

export type Handlers<C extends Contract> = {
  [N in keyof C['messages']]: (
    turn: C['messages'][N] extends { readonly: true } ? ReadonlyTurn<C> : Turn<C>,
    ...args: Args<C['messages'][N]>
  ) => Result<C['messages'][N]>;
} & { [N in TimerName<C>]: (turn: Turn<C>, timer: TimerArgs<N>) => Synchronous };

/** A contract in a variable may have `string` for its timers' names, which the handlers of messages then have to fit too. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
type TimerArgs<Name> = string extends Name ? any : { atMs: number };

export interface Implementation<C extends Contract> {
  readonly type: Actor<C>;
  readonly handlers: Handlers<C>;
}

export interface ReadonlyTimer {
  /** When it will fire, or `Infinity` if it is not set. */
  readonly atMs: number;
}

/** One of an actor's timers. Like state, a change to it commits with the turn. */
export interface Timer extends ReadonlyTimer {
  /** Replaces its time. That is rounded up to a whole millisecond, and NaN fails the turn. */
  set(atMs: number): void;
  clear(): void;
}

/**
 * What a send asks to be told. Each names one message of the sender's own type, with its arguments. `Reply` is the
 * receiver's return type, and without it they fit any send.
 */
export interface Answers<C extends Contract, Reply = undefined> {
  /** Sent back if the receiver's turn commits. Its argument `reply`, if it has one, gets what that turn returned. */
  onReply?: Answer<C['messages'], Reply>;
  /** Sent back if that turn fails. Its argument `code`, if it has one as text, gets the error's code. */
  onError?: Answer<C['messages'], unknown>;
}

type Answer<Messages, Reply> = {
  [N in keyof Messages]: { [K in N]: AnswerArgs<Messages[N], Reply> } & { [K in Exclude<keyof Messages, N>]?: never };
}[keyof Messages];

type AnswerArgs<M, Reply> = M extends { args: infer A }
  ? Copied<Values<Omit<A, 'reply' | (A extends { code: TextType } ? 'code' : never)>>> & ReplyVerdict<A, Reply>
  : Record<string, never>;

type ReplyVerdict<A, Reply> = [Reply] extends [
  unknown extends Reply ? unknown : A extends { reply: infer R } ? R : unknown,
]
  ? unknown
  : Refused<"its argument `reply` is not of the receiver's return type">;

/**
 * The number is the index that a send's method gets as the callback of `forEach`. Two turns are compared by a send to any
 * message, so `unknown` there lets a helper for one type's turn serve another that has the same state.
 */
type SendOptions<C extends Contract, Name, Reply> = string extends Name ? unknown : Answers<C, Reply> | number;

interface AnyTurn<C extends Contract> {
  readonly key: Value<C['key']>;
  readonly tables: { readonly [K in keyof C['tables']]: Frozen<Value<C['tables'][K]>> };
  /** The batch's time, in milliseconds: since the epoch, or by the silo's manual clock. It never goes back. */
  readonly now: number;
  readonly emit: { [E in keyof C['events']]: (event: Copied<Values<C['events'][E]>>) => void };
  /** A one-way message that stays on the device. */
  send<D extends Contract>(
    to: Actor<D>,
    key: Value<D['key']>,
  ): {
    [N in keyof D['messages']]: (
      ...args: [...SentArgs<D['messages'][N]>, answers?: SendOptions<C, N, Returns<D['messages'][N]>>]
    ) => void;
  };
  /** Uniform in [0, 1). A function of the silo's seed, the type, the key and how many this actor has drawn. */
  random(): number;
}

/** Made by the library, never by users, so that it can grow. `testTurn` makes one for a unit test. */
export interface Turn<C extends Contract> extends AnyTurn<C> {
  readonly state: Values<C['state']>;
  readonly timers: { readonly [N in TimerName<C>]: Timer };
  /** Deletes this actor when the turn commits. A later message creates it afresh. */
  remove(): void;
}

/** The turn of a `readonly` message. As with `readonly` fields, a helper that takes a `Turn` still accepts it. */
export interface ReadonlyTurn<C extends Contract> extends AnyTurn<C> {
  readonly state: { readonly [K in keyof C['state']]: Frozen<Value<C['state'][K]>> };
  readonly timers: { readonly [N in TimerName<C>]: ReadonlyTimer };
  remove(this: Refused<'a readonly message cannot remove its actor'>): void;
}
