// Finds the kernel for a query's functions, as they are now. It is translated only if no earlier one will do.

import { LRUCache } from 'lru-cache';
import { GpuActorsError } from '../../base/errors.js';
import { getOrAdd } from '../../compiler/maps.js';
import { Captures, type ScopeCopies } from '../../compiler/source/closure.js';
import { Inputs, type Input } from '../../compiler/source/inputs.js';
import { readSource } from '../../compiler/source/parse.js';
import { retrace, TraceableCaptures, traceOf, type Trace } from '../../compiler/source/trace.js';
import type { Routine } from '../../device/routine.js';
import type { TypePlan } from '../plan.js';
import { reused } from '../reuse.js';
import { evaluatorOf, EVERY_ACTOR, INPUTS_PARAMETER, passRoutine, type QueryFunctions } from './pass-kernel.js';
import type { SerialKernel } from './serial-kernel.js';

/** How many queries of a type are remembered, and how many kernels for each. */
const [MAX_QUERIES, MAX_KERNELS] = [64, 8];

export interface PassKernel {
  readonly routine: Routine;
  readonly holdsBigints: boolean;
  readonly hasInputs: boolean;
  /** Whether later calls can find it. Only then is a serial form of it worth compiling. */
  isKept: boolean;
  serial: SerialKernel | undefined;
}

/** What is known of the queries that have the same sources. */
interface Entry {
  /** The newest first. They differ in what they captured, other than in inputs. */
  readonly kernels: { readonly kernel: PassKernel; readonly trace: Trace }[];
  /** Set once the sources have turned out to need a captured number while compiling, as for an array's length. */
  needsConstants: boolean;
}

export interface FoundPass {
  readonly kernel: PassKernel;
  readonly inputs: readonly Input['value'][];
  /** What the functions capture. It is absent if that is nothing. */
  readonly captures?: Captures;
}

const caches = new WeakMap<TypePlan, LRUCache<string, Entry>>();
const newCache = (): LRUCache<string, Entry> => new LRUCache({ max: MAX_QUERIES });

export const livingKernel = (type: TypePlan): PassKernel =>
  reused([livingKernel, type], () => ({
    routine: passRoutine(type, EVERY_ACTOR),
    holdsBigints: false,
    hasInputs: false,
    isKept: true,
    serial: undefined,
  }));

/** Translates a query's functions. With `hasInputs`, the numbers and bigints that they capture are not compiled in. */
export function userKernel(
  type: TypePlan,
  label: string,
  functions: QueryFunctions,
  captures: Captures,
  hasInputs: boolean,
): { kernel: PassKernel; inputs: Inputs | undefined } {
  const inputs = hasInputs ? new Inputs(INPUTS_PARAMETER) : undefined;
  const routine = passRoutine(type, evaluatorOf(type, label, functions, { captures, inputs }));
  const holdsBigints = routine.writes('bigints') && !routine.writes('numbers');
  return { kernel: { routine, holdsBigints, hasInputs, isKept: false, serial: undefined }, inputs };
}

export function findPass(type: TypePlan, label: string, functions: QueryFunctions): FoundPass {
  const { where, value } = functions;
  const cache = getOrAdd(caches, type, newCache);
  const filter = where ? readSource(where) : '';
  const key = `${label} ${filter.length} ${filter}${value ? readSource(value) : ''}`;
  const entry = cache.get(key) ?? { kernels: [], needsConstants: false };
  if (entry.kernels[0]?.trace.reads.length === 0)
    return { kernel: entry.kernels[0].kernel, inputs: entry.kernels[0].trace.values };

  const [roots, scopes] = [[where, value], new Map() as ScopeCopies];
  for (const { kernel, trace } of entry.kernels) {
    const captures = new Captures(scopes);
    const inputs = retrace(trace, roots, captures);
    if (inputs) return { kernel, inputs, captures };
  }

  const captures = new TraceableCaptures(scopes);
  const withInputs = entry.needsConstants ? undefined : tryWithInputs(type, label, functions, captures);
  const { kernel, inputs } = withInputs ?? userKernel(type, label, functions, captures, false);
  entry.needsConstants = !withInputs;
  const trace = traceOf(roots, captures, inputs);
  if (trace) entry.kernels.splice(0, Infinity, { kernel, trace }, ...entry.kernels.slice(0, MAX_KERNELS - 1));
  kernel.isKept = Boolean(trace);
  cache.set(key, entry);
  return { kernel, inputs: inputs?.list.map(({ value }) => value) ?? [], captures };
}

/** Gives nothing if the functions do not compile that way, or if only a constant could tell the kind of their value. */
function tryWithInputs(type: TypePlan, label: string, functions: QueryFunctions, captures: Captures) {
  try {
    const translated = userKernel(type, label, functions, captures, true);
    const { routine } = translated.kernel;
    return routine.writes('numbers') && routine.writes('bigints') ? undefined : translated;
  } catch (error) {
    if (error instanceof GpuActorsError) return undefined;
    throw error;
  }
}
