// The front end's entry: from a function and its captured values to a typed kernel.

import { GpuActorsError } from '../../base/errors.js';
import type { DeviceFunction } from '../../schema/actor.js';
import { limitExceeded, mapFields, type Shape, type StructShape } from '../../schema/shape.js';
import { STORAGE, type Storage } from '../../schema/storage.js';
import { bodiesOf, type Scalar, type Statement, type TypedKernel } from '../ir/typed.js';
import type { Captures } from '../source/closure.js';
import { compileCall } from './calls.js';
import { makeObject } from './cell.js';
import { Context } from './context.js';
import type { FailureSite } from './failure.js';
import { hostClosure } from './frame.js';
import { makeGroup } from './group.js';
import { TRANSLATE_AGAIN } from './local-arrays.js';
import { TRUSTED } from './mode.js';
import { leavesOf, makePlace } from './places.js';
import { newPosition } from './references/holders.js';
import type { Alias } from './references/parts.js';
import { refuseSharing } from './references/sharing.js';
import { markStaleReferences } from './references/stale.js';
import { removeUnread } from './unread.js';
import type { Value } from './values.js';

/** A kernel in phases. Its body is the library's own code, and gets a `Group` and then the parameters. */
export interface KernelSource {
  /**
   * The parameters, which are passed in the order declared. A scalar is one argument, a text is a pointer to its words,
   * and a struct is its fields. An array is a pointer for each leaf, and then its length unless its type fixes that.
   */
  readonly parameters: StructShape;
  readonly groupSize: number;
  readonly body: DeviceFunction;
  /** As in a `MachineKernel`. */
  readonly runsAlone?: boolean;
}

export interface Translation {
  readonly kernel: TypedKernel;
  readonly failures: readonly FailureSite[];
  readonly logs: boolean;
  /** The positions of the pointer parameters that it may read, and those that it may write. */
  readonly reads: ReadonlySet<unknown>;
  readonly writes: ReadonlySet<unknown>;
  /** Pairs of pointer parameters, by position, for which one array would give other answers than in JavaScript. */
  readonly mustDiffer: readonly number[][];
}

/** The deepest nesting of statements. Later passes recurse, and have to stay well inside the stack. */
const MAX_NESTING = 600;
/** Each array that moves to memory takes a pass. */
const MAX_PASSES = 500;

const PARAMETER = {
  problem: "All lanes share a kernel's parameters, so only the arrays among them can change.",
  remedy: 'Copy the value into a local variable, or write to an array.',
};

/** Translates a kernel and all that it calls or captures, as they are now. */
export function translate(source: KernelSource, captures: Captures): Translation {
  const firstPosition = newPosition();
  for (let pass = 0; pass < MAX_PASSES; pass++) {
    try {
      const translation = translateOnce(new Context(captures, firstPosition, compileCall), source);
      if (translation) return translation;
    } catch (error) {
      if (error === TRANSLATE_AGAIN) continue;
      if (!(error instanceof RangeError && /call stack/.test(error.message))) throw error;
      throw tooDeep(error);
    }
  }
  throw limitExceeded(
    `This code sorts or resizes too many temporary arrays to compile: the limit is about ${MAX_PASSES}, with every ` +
      'helper inlined at each call. Use fewer, or call those helpers from a loop.',
  );
}

/** One pass over the kernel. Returns undefined if it finds references that another pass has to move. */
function translateOnce(context: Context, source: KernelSource): Translation | undefined {
  const { parameters: shape, groupSize, body, runsAlone } = source;
  const { ir, notes } = context;
  const parameters: (Storage | 'pointer')[] = [];
  const args = readParameter(context, shape, parameters);
  ir.completes(() => context.call(hostClosure(context, body, TRUSTED), [makeGroup(context, groupSize), args]));
  for (const check of context.finalChecks) check();
  const aliases = new Set<Alias>();
  if (notes.some((note) => note.is === 'assign' || note.is === 'store')) {
    if (markStaleReferences(ir.region.statements, notes, aliases)) return undefined;
    refuseSharing(ir.region.statements, aliases);
  }
  removeUnread(ir.region.statements);
  if (nestingOf(ir.region.statements) > MAX_NESTING) throw tooDeep();
  const constants = new Uint8Array(context.usedBytes.constant);
  for (const table of context.tables.values()) if (table) constants.set(table.bytes, table.offset);
  const kernel = {
    parameters,
    groupSize,
    runsAlone,
    sharedBytes: context.usedBytes.shared,
    localBytes: context.peakLocalBytes,
    laneStateBytes: context.laneStateBytes,
    constants,
    functions: context.functions,
    body: ir.region.statements,
    idCount: ir.ticks,
  };
  const mustDiffer = Array.from(aliases, (alias) => alias.split(' ').map(Number));
  return {
    kernel,
    failures: context.failures,
    logs: context.logs,
    reads: context.readSpaces,
    writes: context.writtenSpaces,
    mustDiffer,
  };
}

const tooDeep = (cause?: unknown): GpuActorsError =>
  new GpuActorsError(
    'LIMIT_EXCEEDED',
    `This code is nested too deeply to compile: the limit is ${MAX_NESTING} levels, and each \`else if\` or \`case\` is ` +
      'one. Flatten it, or look the answer up in a captured array.',
    cause ? { cause } : undefined,
  );

function nestingOf(body: readonly Statement[]): number {
  let depth = 0;
  for (const statement of body) for (const inner of bodiesOf(statement)) depth = Math.max(depth, nestingOf(inner));
  return body.length > 0 ? depth + 1 : 0;
}

function readParameter(context: Context, shape: Shape, parameters: (Storage | 'pointer')[]): Value {
  const scalar = (storage: Storage): Scalar => {
    const out = context.ir.temp(STORAGE[storage].kind);
    context.ir.emit({ kind: 'parameter', out, index: parameters.push(storage) - 1, storage });
    return out;
  };
  if (shape.kind === 'scalar') return scalar(shape.storage);
  if (shape.kind === 'struct') {
    const fields = mapFields(shape, (field) => readParameter(context, field, parameters));
    return { ...makeObject(context, fields), frozen: PARAMETER };
  }
  const leaves = leavesOf(shape, () => ({ space: parameters.push('pointer') - 1, displacement: 0 }));
  return makePlace(shape, leaves, shape.kind === 'array' && shape.length === undefined ? scalar('u32') : undefined);
}
