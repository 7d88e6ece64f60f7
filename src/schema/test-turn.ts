import { actorShapeOf } from './actor.js';
import type { Actor, Contract, ReadonlyTimer, TimerName, Turn } from './actor-types.js';
import { knownFields } from './contract.js';
import { placeOf, stored } from './place.js';
import { streamKeyOf, typeSeedOf, uniform } from './random.js';
import type { Shape } from './shape.js';
import { timerPlaceOf } from './timer-place.js';
import type { Values } from './types.js';
import type { View } from './value-types.js';

export interface TestTurnValues<C extends Contract> extends Partial<
  Omit<Turn<C>, 'state' | 'tables' | 'timers' | 'emit'>
> {
  /** Copied in. Fields and trailing elements that are left out are zero, and collections empty. */
  state?: Sparse<Values<C['state']>>;
  /** Copied in. A table that is left out is empty, or zeros if it has a length. */
  tables?: Sparse<Values<C['tables']>> | Turn<C>['tables'];
  /** When each timer is due, as a time or as another turn's timer. One that is left out is not set. */
  timers?: { [N in TimerName<C>]?: number | ReadonlyTimer };
  emit?: Partial<Turn<C>['emit']>;
}
type Sparse<V> =
  V extends Map<infer K, infer E>
    ? ReadonlyMap<K, Sparse<E>>
    : V extends Set<infer K>
      ? ReadonlySet<K>
      : V extends View<infer E>
        ? ArrayLike<Sparse<E>>
        : V extends object
          ? { [K in keyof V]?: Sparse<V[K]> }
          : V;

const FIELDS = ['key', 'state', 'tables', 'timers', 'now', 'emit', 'send', 'random', 'remove'] as const;

const ignoring = (names: string[]): object => Object.fromEntries(names.map((name) => [name, () => {}]));

/**
 * A turn for calling a handler as a plain function. Its state rounds, checks and copies as on the device, but keeps
 * what a handler wrote before it failed. `key` and `now` default to zeros, `random` draws as in a silo
 * with seed 0, timers never fire, and `send`, `emit` and `remove` do nothing unless given.
 *
 * @example
 * const turn = testTurn(Counter, { state: { total: 1 } });
 * counters.handlers.add(turn, { amount: 2 });
 * expect(turn.state).toEqual({ total: 3 });
 */
export function testTurn<C extends Contract>(type: Actor<C>, values: NoInfer<TestTurnValues<C>> = {}): Turn<C> {
  const actor = actorShapeOf(type);
  knownFields(values, FIELDS, 'The second argument of testTurn()');
  const events = Object.keys(actor.events);
  knownFields(values.emit ?? {}, events, 'emit');

  const times = new Map(Object.entries(knownFields(values.timers ?? {}, actor.timers ?? [], 'timers')));
  const timers = (actor.timers ?? []).map((name) => [
    name,
    timerPlaceOf(name, times.get(name) as number | ReadonlyTimer),
  ]);
  const place = (shape: Shape, name: 'key' | 'state' | 'tables'): unknown =>
    placeOf(shape, stored(shape, values[name], name, true), name, name === 'state');
  const key = place(actor.key, 'key');
  const seed = typeSeedOf(0, actor.name);
  let draws = 0n;

  return {
    key,
    state: place(actor.state, 'state'),
    tables: place(actor.tables, 'tables'),
    timers: Object.fromEntries(timers),
    now: values.now ?? 0,
    emit: { ...ignoring(events), ...values.emit },
    send: values.send ?? ((to: unknown) => ignoring(actorShapeOf(to).messages.map((message) => message.name))),
    random: values.random ?? (() => uniform(seed, streamKeyOf(actor.key, key), draws++)),
    remove: values.remove ?? (() => {}),
  } as Turn<C>;
}
