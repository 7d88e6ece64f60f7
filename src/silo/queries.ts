import { types } from 'node:util';
import type { TypePlan } from '../engine/plan.js';
import type { Population } from '../engine/population.js';
import { countActors } from '../engine/query/compact.js';
import { findExtreme } from '../engine/query/extreme.js';
import { selectActors } from '../engine/query/select.js';
import { sumValues } from '../engine/query/sum.js';
import { Survey, type QueryFunctions } from '../engine/query/survey.js';
import type { Job } from '../engine/query/sweep.js';
import type { DeviceFunction } from '../schema/actor.js';
import { invalidArgument } from '../schema/codec.js';
import { assembleColumn } from '../schema/columns.js';
import { describe } from '../schema/describe.js';
import { structShape, type StructShape } from '../schema/shape.js';
import type { CallOptions } from './client-types.js';
import { checkOptions } from './deadline.js';
import type { Queries } from './query-types.js';

/** What queries need of a silo. */
export interface QueryHost {
  typeOf(actor: unknown): TypePlan;
  /** Runs `work` in call order, with nothing else running, and sees to the deadline. */
  inspect<T>(
    type: TypePlan,
    label: string,
    options: CallOptions | undefined,
    work: (population: Population, signal: AbortSignal) => Promise<T>,
  ): Promise<T>;
}

export type OptionName = 'where' | 'fields' | 'limit';
export type QueryOptions = { [K in OptionName]?: unknown };

/** Each method reads its arguments and takes its place in the order before it returns. */
export function queriesOf(host: QueryHost, chunkRows?: number): Queries {
  function begin(actor: unknown, name: string, given: unknown, allowed: readonly OptionName[]) {
    const type = host.typeOf(actor);
    const label = `${name}(${type.actor.name})`;
    const call = given === undefined ? undefined : checkOptions(given, label, allowed);
    const options = (given ?? {}) as QueryOptions;
    const run = <T>(functions: QueryFunctions, work: (job: Job) => Promise<T>): Promise<T> => {
      const survey = new Survey(type, label, functions);
      return host.inspect(type, label, call, (population, signal) => work({ population, survey, signal, chunkRows }));
    };
    return { type, label, options, run };
  }

  const reduction =
    (name: string, work: (job: Job) => Promise<unknown>) => async (actor: unknown, of: unknown, given?: unknown) => {
      const { label, options, run } = begin(actor, name, given, ['where']);
      return run({ where: whereOf(options.where, label), value: functionOf(of, label, 'of') }, work);
    };

  return {
    async scan(actor: unknown, where?: unknown, given?: unknown) {
      const { type, label, options, run } = begin(actor, 'scan', given, ['fields', 'limit']);
      const fields = fieldsOf(type, options.fields, label);
      const limit = options.limit === undefined ? Infinity : limitOf(options.limit, label, 'limit');
      const { keys, state } = await run({ where: whereOf(where, label) }, (job) => selectActors(job, limit, fields));
      return { keys: assembleColumn(type.actor.key, [keys]), state: assembleColumn(fields, state) };
    },
    async count(actor: unknown, where?: unknown, given?: unknown) {
      const { label, run } = begin(actor, 'count', given, []);
      return run({ where: whereOf(where, label) }, countActors);
    },
    sum: reduction('sum', sumValues),
    min: reduction('min', (job) => findExtreme(job, 'min')),
    max: reduction('max', (job) => findExtreme(job, 'max')),
    async top(actor: unknown, k: unknown, by: unknown, given?: unknown) {
      const { type, label, options, run } = begin(actor, 'top', given, ['where', 'fields']);
      const fields = fieldsOf(type, options.fields, label);
      const limit = limitOf(k, label, 'k');
      const functions = { where: whereOf(options.where, label), value: functionOf(by, label, 'by') };
      const { keys, values, state } = await run(functions, (job) => selectActors(job, limit, fields));
      return { keys: assembleColumn(type.actor.key, [keys]), values, state: assembleColumn(fields, state) };
    },
  } as Queries;
}

export function functionOf(fn: unknown, label: string, name: string): DeviceFunction {
  if (typeof fn === 'function' && !types.isAsyncFunction(fn) && !types.isGeneratorFunction(fn)) {
    return fn as DeviceFunction;
  }
  throw invalidArgument(
    `${label}: \`${name}\` is ${describe(fn)}. Pass a function of { key, state } that is not async or a generator.`,
  );
}

export const whereOf = (fn: unknown, label: string): DeviceFunction | undefined =>
  fn === undefined ? undefined : functionOf(fn, label, 'where');

function limitOf(value: unknown, label: string, name: string): number {
  if (typeof value === 'number' && value >= 0 && Math.floor(value) === value) return value;
  throw invalidArgument(`${label}: ${name} is ${describe(value)}. Pass a whole number from 0 up, or Infinity.`);
}

function fieldsOf({ actor: { state } }: TypePlan, names: unknown, label: string): StructShape {
  if (names === undefined) return state;
  const refuse = (problem: string): never => {
    throw invalidArgument(
      `${label}: ${problem}. Pass an array of names from: ${Object.keys(state.fields).join(', ')}.`,
    );
  };
  if (!Array.isArray(names)) return refuse(`fields is ${describe(names)}`);
  const entries = Array.from(names, (name: unknown) =>
    typeof name === 'string' && Object.hasOwn(state.fields, name)
      ? [name, state.fields[name]]
      : refuse(`the state has no field ${describe(name)}`),
  );
  return structShape(Object.fromEntries(entries), 'fields');
}
