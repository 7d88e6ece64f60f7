import { types } from 'node:util';
import { shared } from '../base/copies.js';
import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { COUNT, FLAG, FUNCTION, OBJECT, requireOptions, TEXT, type Rule } from '../base/options.js';
import type { Actor, Contract, Declared, ImplementOptions } from './actor-types.js';
import { checkContract, type ActorShape } from './contract.js';
import { invalidSchema, namedEntries } from './shape.js';
import { checkWantedDevice, type WantedDevice } from './wanted-device.js';

/** A function that is compiled for a device. Its parameters are not typed here. */
export type DeviceFunction = (...args: never[]) => unknown;

/** An implementation once it has been checked, with its defaults filled in. */
export interface Behaviour {
  readonly actor: ActorShape;
  /** In the order of `actor.messages`, and then of `actor.timers`. */
  readonly handlers: readonly DeviceFunction[];
  readonly init: DeviceFunction | undefined;
  readonly upgrade: DeviceFunction | undefined;
  /** The stored fields, tables and timers that an upgrade may lose. */
  readonly dropped: readonly string[];
  readonly fastMath: boolean;
  readonly stepBudget: number;
  readonly device: WantedDevice;
}

export const DEFAULT_STEP_BUDGET = 10_000_000;

type Options = ImplementOptions<Contract>;

const OPTIONS: Record<keyof Options, Rule> = {
  init: FUNCTION,
  upgrade: FUNCTION,
  dropped: [(names) => Array.isArray(names) && names.every(TEXT[0]), "an array of names, as in ['balance']"],
  fastMath: FLAG,
  stepBudget: [(steps) => COUNT[0](steps) && Number(steps) < 2 ** 31, 'a whole number from 1 to 2147483647'],
  device: OBJECT,
};

const shapes = shared('actor shapes', new WeakMap<object, ActorShape>());
const behaviours = shared('behaviours', new WeakMap<object, Behaviour>());

/**
 * Declares a type of actor.
 *
 * @example
 * const Counter = actor('Counter', {
 *   key: u32,
 *   state: { total: f64 },
 *   messages: { add: { args: { amount: f64 }, returns: f64 } },
 * });
 * const counters = Counter.implement({ add: ({ state }, { amount }) => (state.total += amount) });
 */
export function actor<C extends Contract>(name: string, contract: Declared<C>): Actor<C> {
  const shape = checkContract(name, contract);
  const type: Actor<C> = Object.freeze<Actor<C>>({
    name,
    contract: contract as C,
    implement(handlers, options = {}) {
      const implementation = Object.freeze({ type, handlers });
      behaviours.set(implementation, checkBehaviour(shape, handlers, options));
      return implementation;
    },
  });
  return declareActorType(type, shape);
}

/** Registers an object as the type of actor that has this shape. */
export function declareActorType<T extends object>(type: T, shape: ActorShape): T {
  shapes.set(type, shape);
  return type;
}

export const isActorType = (value: unknown): value is object => shapes.has(value as object);

export function actorShapeOf(type: unknown): ActorShape {
  const shape = shapes.get(type as object);
  if (shape) return shape;
  const name = behaviours.get(type as object)?.actor.name;
  if (name)
    throw invalidArgument(
      `Expected a type of actor, but got the implementation of ${name}. Pass its \`type\`, which actor('${name}', …) gave.`,
    );
  const remedy =
    typeof type === 'function'
      ? 'This is only for actors. To reach a grain, call its methods through get().'
      : 'Pass what actor() gave.';
  throw invalidArgument(`Expected a type of actor, but got ${describe(type)}. ${remedy}`);
}

export function behaviourOf(implementation: unknown): Behaviour {
  const behaviour = behaviours.get(implementation as object);
  if (behaviour) return behaviour;
  const name = shapes.get(implementation as object)?.name;
  throw invalidArgument(
    name
      ? `Expected an implementation, but got the contract ${name}, which has no handlers. Pass the result of ${name}.implement({…}).`
      : `Expected an implementation, but got ${describe(implementation)}. Pass the result of Type.implement({…}), or for a grain its class.`,
  );
}

export const handlerNamesOf = ({ messages, timers = [] }: ActorShape): string[] => [
  ...messages.map(({ name }) => name),
  ...timers,
];

function checkBehaviour(shape: ActorShape, handlers: unknown, options: unknown): Behaviour {
  const names = handlerNamesOf(shape);
  const byName = new Map(
    namedEntries(handlers, `The handlers of ${shape.name}`, `{ ${names[0] ?? 'add'}(turn, args) {…} }`),
  );
  const unknown = [...byName.keys()].find((name) => !names.includes(name));
  if (unknown !== undefined) {
    const remedy = Object.hasOwn(OPTIONS, unknown)
      ? `It is an option, so pass it second, as in implement({…}, { ${unknown} }).`
      : `Declare it in the contract, or use one of: ${names.join(', ')}. A helper goes outside implement().`;
    throw invalidSchema(`${shape.name} has no message or timer ${describe(unknown)}. ${remedy}`);
  }
  const unhandled = names.find((name) => byName.get(name) === undefined);
  if (unhandled !== undefined)
    throw invalidSchema(
      `The ${shape.timers?.includes(unhandled) ? 'timer' : 'message'} ${shape.name}.${unhandled} has no handler. Give implement() a plain object with a function of that name.`,
    );
  const given = requireOptions<Options>(options, `${shape.name}.implement()`, OPTIONS, 'INVALID_SCHEMA');
  const { init, upgrade, dropped = [], fastMath = false, stepBudget = DEFAULT_STEP_BUDGET, device } = given;
  return {
    actor: shape,
    handlers: names.map((name) => requireSynchronous(byName.get(name), `The handler ${shape.name}.${name}`)),
    init: init && requireSynchronous(init, `${shape.name}.init`),
    upgrade: upgrade && requireSynchronous(upgrade, `${shape.name}.upgrade`),
    dropped: [...dropped],
    fastMath,
    stepBudget,
    device: checkWantedDevice(device, shape.name),
  };
}

/** A behaviour with no handlers, for a process that knows only a contract and needs its layouts. */
export const withoutHandlers = (actor: ActorShape): Behaviour => ({
  actor,
  handlers: [],
  init: undefined,
  upgrade: undefined,
  dropped: [],
  fastMath: false,
  stepBudget: 1,
  device: {},
});

export function requireSynchronous(fn: unknown, what: string): DeviceFunction {
  if (typeof fn !== 'function') throw invalidSchema(`${what} must be a function, but is ${describe(fn)}.`);
  if (types.isAsyncFunction(fn) || types.isGeneratorFunction(fn)) {
    throw invalidSchema(
      `${what} runs on the device, so it cannot be async or a generator. Make it a plain function, and do any waiting in its caller or in a grain.`,
    );
  }
  return fn as DeviceFunction;
}
