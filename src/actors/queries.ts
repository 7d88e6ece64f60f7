import { types } from 'node:util';
import { checkOptions, type CallOptions } from '../base/deadline.js';
import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import type { TypePlan } from '../engine/plan.js';
import type { Population } from '../engine/population.js';
import { countActors } from '../engine/query/compact.js';
import { findExtreme } from '../engine/query/extreme.js';
import { selectActors, type Selection } from '../engine/query/select.js';
import { sumValues, valueOfSum, type ExactSum } from '../engine/query/sum.js';
import { QueryPass, type QueryFunctions } from '../engine/query/query-pass.js';
import type { QueryRun } from '../engine/query/scan.js';
import type { DeviceFunction } from '../schema/actor.js';
import { assembleColumn } from '../schema/columns.js';
import { structShape, type StructShape } from '../schema/shape.js';
import type { Queries } from './query-types.js';

/** What queries need of a silo. */
export interface QueryHost {
  readonly typeOf: (actor: unknown) => TypePlan;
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

/** A query whose arguments have been checked. */
export interface Query {
  readonly kind: keyof Queries;
  readonly type: TypePlan;
  readonly label: string;
  readonly options: CallOptions | undefined;
  readonly functions: QueryFunctions;
  /** Only `scan` and `top` heed these. */
  readonly fields: StructShape;
  readonly limit: number;
}

/** What one engine gives, in a form that can be merged with others'. */
export type Findings = Selection | ExactSum | number | bigint | undefined;

export function findingsOf(
  { kind, fields, limit }: Pick<Query, 'kind' | 'fields' | 'limit'>,
  job: QueryRun,
): Promise<Findings> {
  if (kind === 'count') return countActors(job);
  if (kind === 'sum') return sumValues(job);
  return kind === 'min' || kind === 'max' ? findExtreme(job, kind) : selectActors(job, limit, fields);
}

/** The queries of a silo with one engine. */
export const queriesOf = (host: QueryHost, chunkRows?: number): Queries =>
  queryMethods(host.typeOf, (query) => {
    const { type, label, options, functions } = query;
    const pass = new QueryPass(type, label, functions);
    return host.inspect(type, label, options, (population, signal) =>
      findingsOf(query, { population, pass, signal, chunkRows }),
    );
  });

/** Each method reads its arguments and calls `ask` before it returns. */
export function queryMethods(typeOf: QueryHost['typeOf'], ask: (query: Query) => Promise<Findings>): Queries {
  function begin(actor: unknown, kind: Query['kind'], given: unknown, allowed: readonly OptionName[]) {
    const type = typeOf(actor);
    const label = `${kind}(${type.actor.name})`;
    const call = given === undefined ? undefined : checkOptions(given, label, allowed);
    const options = (given ?? {}) as QueryOptions;
    const fields = fieldsOf(type, options.fields, label);
    const run = (functions: QueryFunctions, limit = Infinity): Promise<Findings> =>
      ask({ kind, type, label, options: call, functions, fields, limit });
    const columnsOf = ({ keys, state }: Selection) => ({
      keys: assembleColumn(type.actor.key, [keys]),
      state: assembleColumn(fields, state),
    });
    return { label, options, run, columnsOf };
  }

  async function reduce(kind: Query['kind'], actor: unknown, of: unknown, given: unknown): Promise<Findings> {
    const { label, options, run } = begin(actor, kind, given, ['where']);
    return run({ where: whereOf(options.where, label), value: functionOf(of, label, 'of') });
  }

  return {
    async scan(actor: unknown, where?: unknown, given?: unknown) {
      const { label, options, run, columnsOf } = begin(actor, 'scan', given, ['fields', 'limit']);
      const limit = options.limit === undefined ? Infinity : limitOf(options.limit, label, 'limit');
      return columnsOf((await run({ where: whereOf(where, label) }, limit)) as Selection);
    },
    async count(actor: unknown, where?: unknown, given?: unknown) {
      const { label, run } = begin(actor, 'count', given, []);
      return run({ where: whereOf(where, label) });
    },
    sum: async (actor: unknown, of: unknown, given?: unknown) =>
      valueOfSum((await reduce('sum', actor, of, given)) as ExactSum),
    min: (actor: unknown, of: unknown, given?: unknown) => reduce('min', actor, of, given),
    max: (actor: unknown, of: unknown, given?: unknown) => reduce('max', actor, of, given),
    async top(actor: unknown, k: unknown, by: unknown, given?: unknown) {
      const { label, options, run, columnsOf } = begin(actor, 'top', given, ['where', 'fields']);
      const limit = limitOf(k, label, 'k');
      const functions = { where: whereOf(options.where, label), value: functionOf(by, label, 'by') };
      const selection = (await run(functions, limit)) as Selection;
      return { ...columnsOf(selection), values: selection.values };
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

export function fieldsOf({ actor: { state } }: TypePlan, names: unknown, label: string): StructShape {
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
