import type { Fields, Type, Value, Values } from './types.js';

export interface Contract {
  key: Type;
  state: Fields;
  /** A `readonly` message cannot change state and creates no actor. */
  messages: Record<string, { args?: Fields; returns?: Type; readonly?: boolean }>;
  /** Read-only arrays that every actor of the type sees. */
  tables?: Fields;
  /** What handlers may tell the host, any number of times in a turn. */
  events?: Record<string, Fields>;
  /** Raise it when `state` changes. */
  version?: number;
}

export type Args<M> = M extends { args: infer A } ? [args: Values<A>] : [];
export type Returns<M> = M extends { returns: infer R } ? R : undefined;

/** The contract: all that a caller needs to import. */
export interface Actor<C extends Contract> {
  readonly name: string;
  readonly contract: C;
  implement(handlers: Handlers<C>, options?: ImplementOptions<C>): Implementation<C>;
}

export interface ImplementOptions<C extends Contract> {
  /** Part of an actor's first turn, on zeroed state. */
  init?: (turn: Turn<C>) => void;
  /** Runs once on each actor that an older version stored. New fields start as zeros. */
  upgrade?: (turn: Turn<C>, fromVersion: number) => void;
  /** Allows f32 arithmetic on f32 data and fused operations, so results may differ between devices. */
  fastMath?: boolean;
  /** How many loop iterations one turn may run before it fails. The default is 10,000,000. */
  stepBudget?: number;
}

export type Handlers<C extends Contract> = {
  [N in keyof C['messages']]: (turn: Turn<C>, ...args: Args<C['messages'][N]>) => Value<Returns<C['messages'][N]>>;
};

export interface Implementation<C extends Contract> {
  readonly type: Actor<C>;
  readonly handlers: Handlers<C>;
}

/** Made by the library, never by users, so that it can grow. `testTurn` makes one for a unit test. */
export interface Turn<C extends Contract> {
  readonly key: Value<C['key']>;
  readonly state: Values<C['state']>;
  readonly tables: Values<C['tables']>;
  /** The batch's time, in epoch milliseconds. */
  readonly now: number;
  readonly emit: { [E in keyof C['events']]: (event: Values<C['events'][E]>) => void };
  /** A one-way message that stays on the device. */
  send<D extends Contract>(
    to: Actor<D>,
    key: Value<D['key']>,
  ): { [N in keyof D['messages']]: (...args: Args<D['messages'][N]>) => void };
  /** Uniform in [0, 1). A function of the silo's seed, the type, the key and how many this actor has drawn. */
  random(): number;
  /** Deletes this actor when the turn commits. A later message creates it afresh. */
  remove(): void;
}
