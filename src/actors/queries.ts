// Checks a query's arguments, and turns what engines find into its result.

import { types } from 'node:util';
import { CALL_RULES, type CallOptions } from '../base/deadline.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { ANY, requireOptions } from '../base/options.js';
import type { Engine } from '../engine/engine.js';
import type { TypePlan } from '../engine/plan.js';
import { countActors } from '../engine/query/compact.js';
import { findExtreme } from '../engine/query/extreme.js';
import { QueryPass, type QueryFunctions } from '../engine/query/query-pass.js';
import { selectActors, type Selection } from '../engine/query/select.js';
import { SerialRunner } from '../engine/query/serial-runner.js';
import { assembleInSlices, assembleState } from '../engine/query/slices.js';
import { sumValues, valueOfSum, type ExactSum } from '../engine/query/sum.js';
import type { QueryRun } from '../engine/query/scan.js';
import { storedKey } from '../engine/store/stored-keys.js';
import type { DeviceFunction } from '../schema/actor.js';
import { checkedCopy } from '../schema/codec.js';
import { splitState } from '../schema/collections.js';
import { structShape, type StructShape } from '../schema/shape.js';
import type { Queries } from './query-types.js';
import { ResultSize, type ResultPolicy } from './result-policy.js';

export interface Query {
  readonly op: 'query';
  readonly kind: keyof Queries;
  readonly type: TypePlan;
  readonly label: string;
  readonly options: CallOptions | undefined;
  readonly functions: QueryFunctions;
  /** Only `scan` and `top` heed these. */
  readonly fields: StructShape;
  readonly limit: number;
  /** The key that a `scan` goes on from. */
  readonly after?: unknown;
}

/** Reads one actor's state. */
export interface Peek {
  readonly op: 'peek';
  readonly type: TypePlan;
  readonly key: unknown;
  /** With it, the result is a `StatePreview`. */
  readonly maxEntries?: number;
}

/** A query's positional arguments, by the names that the manual gives them. */
export type QueryArguments = { [name in 'where' | 'of' | 'by' | 'k']?: unknown };

/** What one engine gives, in a form that can be merged with others'. */
export type Findings = Selection | ExactSum | number | bigint | undefined;

const FILTER_RULES = { where: ANY, ...CALL_RULES };
const RULES = {
  scan: { after: ANY, fields: ANY, limit: ANY, ...CALL_RULES },
  count: CALL_RULES,
  sum: FILTER_RULES,
  min: FILTER_RULES,
  max: FILTER_RULES,
  top: { fields: ANY, ...FILTER_RULES },
};

export function checkQuery(kind: Query['kind'], type: TypePlan, args: QueryArguments, given?: unknown): Query {
  const label = `${kind}(${type.actor.name})`;
  const options = given === undefined ? undefined : requireOptions<Record<string, unknown>>(given, label, RULES[kind]);
  const { where = args.where, after, fields, limit = Infinity, timeoutMs, signal } = options ?? {};
  const valueName = 'of' in args ? 'of' : 'by' in args ? 'by' : undefined;
  return {
    op: 'query',
    kind,
    type,
    label,
    options: timeoutMs === undefined && signal === undefined ? undefined : ({ timeoutMs, signal } as CallOptions),
    fields: fieldsOf(type, fields, label),
    limit: kind === 'top' ? limitOf(args.k, label, 'k') : limitOf(limit, label, 'limit'),
    after: after === undefined ? undefined : checkedCopy(type.actor.key, after, `${label}: after`),
    functions: {
      where: where === undefined ? undefined : functionOf(where, label, 'where'),
      value: valueName && functionOf(args[valueName], label, valueName),
    },
  };
}

export const checkPeek = (type: TypePlan, key: unknown, maxEntries?: number): Peek => ({
  op: 'peek',
  type,
  key: checkedCopy(type.actor.key, key, `peek(${type.actor.name}): the key`),
  maxEntries: maxEntries === undefined ? undefined : limitOf(maxEntries, 'peek', 'maxEntries'),
});

/**
 * Reads what a query's functions capture, and gives a function that runs it on an engine. That gives a promise only if it
 * could not finish at once.
 */
export function prepareQuery(
  query: Query,
  engine: Engine,
  policy?: ResultPolicy,
): (now: number, waiter: { readonly signal: AbortSignal }) => unknown {
  const { kind, type, label, functions } = query;
  const pass = new QueryPass(type, label, functions);
  const selects = kind === 'scan' || kind === 'top';
  const size = selects && policy ? new ResultSize(policy, type.actor.key, query.fields) : undefined;
  const returnsCollections = selects && splitState(query.fields).collections.length > 0;
  if (query.after !== undefined || returnsCollections)
    return (_, { signal }) => answerInParallel(query, engine, pass, signal, size);
  if (!pass.kernel.serial && SerialRunner.segmentOf(engine.population(type))) pass.compileSerial();
  return (_, waiter) => {
    const answer = answerSerially(query, engine, pass, size);
    return answer ? answer.value : answerInParallel(query, engine, pass, waiter.signal, size);
  };
}

function answerSerially(
  query: Query,
  engine: Engine,
  pass: QueryPass,
  size?: ResultSize,
): { value: unknown } | undefined {
  const { kind, type, limit, fields } = query;
  const population = engine.population(type);
  const runner = SerialRunner.run(population, pass);
  if (!runner) return undefined;
  if (kind === 'count') return { value: runner.rows };
  if (kind !== 'scan' && kind !== 'top') return runner.reduce(pass, kind);
  size?.setRows(Math.min(runner.rows, limit));
  return { value: runner.select(population, pass, limit, fields).then((rows) => resultOf(query, rows, size)) };
}

async function answerInParallel(
  query: Query,
  engine: Engine,
  pass: QueryPass,
  signal: AbortSignal,
  size?: ResultSize,
): Promise<unknown> {
  const population = await engine.open(query.type);
  return resultOf(query, await findingsOf(query, { population, pass, signal, size }), size);
}

type Question = Pick<Query, 'kind' | 'fields' | 'limit' | 'after'>;

export async function findingsOf(question: Question, run: QueryRun): Promise<Findings> {
  try {
    return await find(question, run);
  } catch (error) {
    const isOutOfRange = error instanceof GpuActorsError && error.code === 'VALUE_OUT_OF_RANGE';
    if (!isOutOfRange || run.pass.inputs.length === 0) throw error;
    // A bigint may pass 64 bits only where it is computed from constants, as in `1n << BITS`.
    return find(question, { ...run, pass: run.pass.withConstants() });
  }
}

function find({ kind, fields, limit, after }: Question, run: QueryRun): Promise<Findings> {
  if (kind === 'count') return countActors(run);
  if (kind === 'sum') return sumValues(run);
  if (kind === 'min' || kind === 'max') return findExtreme(run, kind);
  return selectActors(
    after === undefined ? run : { ...run, after: storedKey(run.population.type, after) },
    limit,
    fields,
  );
}

export async function resultOf({ kind, type, fields }: Query, findings: Findings, size?: ResultSize): Promise<unknown> {
  if (kind === 'sum') return valueOfSum(findings as ExactSum);
  if (kind !== 'scan' && kind !== 'top') return findings;
  const { keys, state, collections, values } = findings as Selection;
  if (size) await size.addTexts(keys, state);
  const columns = {
    keys: await assembleInSlices(type.actor.key, [keys]),
    state: await assembleState(fields, state, collections, size?.policy.wrap),
  };
  return kind === 'top' ? { ...columns, values } : columns;
}

function functionOf(fn: unknown, label: string, name: string): DeviceFunction {
  if (typeof fn === 'function' && !types.isAsyncFunction(fn) && !types.isGeneratorFunction(fn))
    return fn as DeviceFunction;
  const example = name === 'where' ? 'state.count > 0' : 'state.count';
  const options = name === 'where' && typeof fn === 'object' ? ' Options go after it, or after undefined.' : '';
  throw invalidArgument(
    `${label}: \`${name}\` is ${describe(fn)}. Pass a function that is not async or a generator, as in ({ state }) => ${example}.${options}`,
  );
}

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
