import type { CallOptions } from '../base/deadline.js';
import type { Actor, Contract, ReadonlyTurn } from '../schema/actor-types.js';
import type { Column, Columns, Value } from '../schema/types.js';
import type { Owned } from '../schema/value-types.js';

/** What a query's functions get. They run on the device, and what they capture is read at each call. */
export type QueriedActor<C extends Contract> = Pick<ReadonlyTurn<C>, 'key' | 'state' | 'timers' | 'tables'>;

export type Where<C extends Contract> = (actor: QueriedActor<C>) => boolean;

export interface FilterOptions<C extends Contract> extends CallOptions {
  /** Only the actors that pass it count. */
  where?: Where<C>;
}

export interface ScanOptions<F, Key = never> extends CallOptions {
  /** Leaves out the actors up to and including this key, such as the last of the page before. */
  after?: Key;
  /** The fields of state to copy back. The default is all of them. */
  fields?: readonly F[];
  /** Keeps this many actors at most: the first in key order. */
  limit?: number;
}

export interface TopOptions<C extends Contract, F> extends FilterOptions<C> {
  /** The fields of state to copy back. The default is all of them. */
  fields?: readonly F[];
}

/** Row `i` of each column belongs to the same actor. */
export interface Scanned<C extends Contract, F extends keyof C['state'] = keyof C['state']> {
  keys: Owned<Column<C['key']>>;
  state: Owned<Columns<Pick<C['state'], F>>>;
}

export interface Ranked<C extends Contract, Values, F extends keyof C['state'] = keyof C['state']> extends Scanned<
  C,
  F
> {
  values: Values;
}

/** A boolean counts as 0 or 1. */
export type Amount<C extends Contract> = (actor: QueriedActor<C>) => number | boolean;
export type BigAmount<C extends Contract> = (actor: QueriedActor<C>) => bigint;

/** Questions about all the actors of a type that exist. Each runs on the device, in order with calls. */
export interface Queries {
  /**
   * The actors that pass `where`, in ascending key order.
   *
   * @example
   * const { keys, state } = await silo.scan(Sensor, ({ state }) => state.mean > 30, { fields: ['mean'], limit: 100 });
   */
  scan<C extends Contract, F extends keyof C['state'] = keyof C['state']>(
    type: Actor<C>,
    where?: Where<C>,
    options?: ScanOptions<F, Value<C['key']>>,
  ): Promise<NoInfer<Scanned<C, F>>>;

  count<C extends Contract>(type: Actor<C>, where?: Where<C>, options?: CallOptions): Promise<number>;

  /** The exact sum. A sum of numbers is rounded once, at the end, so it is the same on every device. */
  sum<C extends Contract>(type: Actor<C>, of: Amount<C>, options?: FilterOptions<C>): Promise<number>;
  sum<C extends Contract>(type: Actor<C>, of: BigAmount<C>, options?: FilterOptions<C>): Promise<bigint>;

  /** As `Math.min`, or `undefined` if no actor counts. */
  min<C extends Contract>(type: Actor<C>, of: Amount<C>, options?: FilterOptions<C>): Promise<number | undefined>;
  min<C extends Contract>(type: Actor<C>, of: BigAmount<C>, options?: FilterOptions<C>): Promise<bigint | undefined>;

  /** As `Math.max`, or `undefined` if no actor counts. */
  max<C extends Contract>(type: Actor<C>, of: Amount<C>, options?: FilterOptions<C>): Promise<number | undefined>;
  max<C extends Contract>(type: Actor<C>, of: BigAmount<C>, options?: FilterOptions<C>): Promise<bigint | undefined>;

  /**
   * The `k` actors with the greatest values, greatest first. Ties go by ascending key, and NaN ranks last.
   *
   * @example
   * const { keys, values } = await silo.top(Player, 10, ({ state }) => state.score, { fields: [] });
   */
  top<C extends Contract, F extends keyof C['state'] = keyof C['state']>(
    type: Actor<C>,
    k: number,
    by: Amount<C>,
    options?: TopOptions<C, F>,
  ): Promise<NoInfer<Ranked<C, Float64Array<ArrayBuffer>, F>>>;
  /** The values are unsigned only if one is too large for a `BigInt64Array`. */
  top<C extends Contract, F extends keyof C['state'] = keyof C['state']>(
    type: Actor<C>,
    k: number,
    by: BigAmount<C>,
    options?: TopOptions<C, F>,
  ): Promise<NoInfer<Ranked<C, BigInt64Array<ArrayBuffer> | BigUint64Array<ArrayBuffer>, F>>>;
}
