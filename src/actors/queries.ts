// Checks a query's arguments, and turns what engines find into its result.

import { types } from 'node:util';
import { CALL_RULES, type CallOptions } from '../base/deadline.js';
import { describe } from '../base/describe.js';
import { invalidArgument } from '../base/errors.js';
import { ANY, requireOptions } from '../base/options.js';
import type { TypePlan } from '../engine/plan.js';
import { countActors } from '../engine/query/compact.js';
import { findExtreme } from '../engine/query/extreme.js';
import type { QueryFunctions } from '../engine/query/query-pass.js';
import { selectActors, type Selection } from '../engine/query/select.js';
import { sumValues, valueOfSum, type ExactSum } from '../engine/query/sum.js';
import type { QueryRun } from '../engine/query/scan.js';
import type { DeviceFunction } from '../schema/actor.js';
import { assembleColumn } from '../schema/columns.js';
import { structShape, type StructShape } from '../schema/shape.js';
import type { Queries } from './query-types.js';

export interface Query {
  readonly op: 'query';
  readonly kind: keyof Queries;
  readonly type: TypePlan;
  readonly label: string;
  readonly options: CallOptions;
  readonly functions: QueryFunctions;
  /** Only `scan` and `top` heed these. */
  readonly fields: StructShape;
  readonly limit: number;
}

/** A query's positional arguments, by the names that the manual gives them. */
export type QueryArguments = { [name in 'where' | 'of' | 'by' | 'k']?: unknown };

/** What one engine gives, in a form that can be merged with others'. */
export type Findings = Selection | ExactSum | number | bigint | undefined;

const FILTER_RULES = { where: ANY, ...CALL_RULES };
const RULES = {
  scan: { fields: ANY, limit: ANY, ...CALL_RULES },
  count: CALL_RULES,
  sum: FILTER_RULES,
  min: FILTER_RULES,
  max: FILTER_RULES,
  top: { fields: ANY, ...FILTER_RULES },
};

export function checkQuery(kind: Query['kind'], type: TypePlan, args: QueryArguments, given: unknown = {}): Query {
  const label = `${kind}(${type.actor.name})`;
  const options = requireOptions<Record<string, unknown>>(given, label, RULES[kind]);
  const { where = args.where, fields, limit = Infinity, ...callOptions } = options;
  const valueName = (['of', 'by'] as const).find((name) => name in args);
  return {
    op: 'query',
    kind,
    type,
    label,
    options: callOptions,
    fields: fieldsOf(type, fields, label),
    limit: kind === 'top' ? limitOf(args.k, label, 'k') : limitOf(limit, label, 'limit'),
    functions: {
      where: where === undefined ? undefined : functionOf(where, label, 'where'),
      value: valueName && functionOf(args[valueName], label, valueName),
    },
  };
}

export function findingsOf(
  { kind, fields, limit }: Pick<Query, 'kind' | 'fields' | 'limit'>,
  run: QueryRun,
): Promise<Findings> {
  if (kind === 'count') return countActors(run);
  if (kind === 'sum') return sumValues(run);
  return kind === 'min' || kind === 'max' ? findExtreme(run, kind) : selectActors(run, limit, fields);
}

export function resultOf({ kind, type, fields }: Query, findings: Findings): unknown {
  if (kind === 'sum') return valueOfSum(findings as ExactSum);
  if (kind !== 'scan' && kind !== 'top') return findings;
  const { keys, state, values } = findings as Selection;
  const columns = { keys: assembleColumn(type.actor.key, [keys]), state: assembleColumn(fields, state) };
  return kind === 'top' ? { ...columns, values } : columns;
}

function functionOf(fn: unknown, label: string, name: string): DeviceFunction {
  if (typeof fn === 'function' && !types.isAsyncFunction(fn) && !types.isGeneratorFunction(fn))
    return fn as DeviceFunction;
  throw invalidArgument(
    `${label}: \`${name}\` is ${describe(fn)}. Pass a function of { key, state } that is not async or a generator.`,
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
