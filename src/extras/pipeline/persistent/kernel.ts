import { OBJECT, requireOptions } from '../../../base/options.js';
import { actor, u32, type Implementation, type SizedType, type Turn, type Value, type Values } from '../../../index.js';
import type { Synchronous } from '../../../schema/value-types.js';

type Fields = Record<string, SizedType>;

export interface Signature {
  state: Fields;
  input: Fields;
  output: SizedType;
}

/**
 * The contract of the actor type behind a persistent kernel. Each instance is one actor, under a key that its host
 * chooses.
 */
export interface ContractOf<S extends Signature> {
  key: typeof u32;
  state: S['state'];
  messages: { step: { args: S['input']; returns: S['output'] }; start: object; end: object };
}

/** A declared persistent kernel. List it among a silo's `actors`. */
export type PersistentKernel<S extends Signature> = Implementation<ContractOf<S>>;

/** What `step` and `init` are given. */
export type Step<S extends Signature> = Pick<Turn<ContractOf<S>>, 'state' | 'now' | 'random'>;

/**
 * Declares a kernel that keeps state from one input to the next. `step` is written as an actor's handler is.
 *
 * @example
 * const sum = persistentKernel('sum', { state: { total: f64 }, input: { x: f64 }, output: f64 }, ({ state }, { x }) => {
 *   return (state.total += x);
 * });
 */
export function persistentKernel<S extends Signature>(
  name: string,
  signature: S,
  step: (turn: Step<S>, input: Values<S['input']>) => Value<S['output']>,
  options?: { init?: (turn: Step<S>) => Synchronous; fastMath?: boolean; stepBudget?: number },
): PersistentKernel<S> {
  const rules = { state: OBJECT, input: OBJECT, output: OBJECT };
  const { state, input, output } = requireOptions<Signature>(signature, 'persistentKernel()', rules, 'INVALID_SCHEMA');
  const type = actor(name, {
    key: u32,
    state,
    messages: { step: { args: input, returns: output }, start: {}, end: {} },
  });
  return type.implement({ step: step as never, start() {}, end: (turn) => turn.remove() }, options as never) as never;
}
