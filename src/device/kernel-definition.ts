// The interface between `runKernel` and the kinds of kernel. `runKernel` checks and binds arguments, uploads, and
// copies back. A definition says which arrays it writes, and queues its launch.

import { ownCopyOf, shared } from '../base/copies.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import type { MachineKernel } from '../compiler/ir/machine.js';
import { layoutOf } from '../schema/layout.js';
import { requireNoCollection, structShape, type StructShape } from '../schema/shape.js';
import type { AnyBackend, Extent, LaunchArguments, Queue } from './backend.js';
import type { FirstFailure } from './first-failure.js';
import type { Kernel } from './kernel-types.js';
import type { LineFormats } from './lines.js';

export interface KernelDefinition {
  readonly name: string;
  readonly parameters: StructShape;
  /** Whether it may write a leaf of an array: the parameter's name, then any field names. It may throw. */
  writes(path: readonly string[]): boolean;
  /** The bytes of a leaf that each lane stores at its own index, unless the run fails. It is 0 if the leaf may be read. */
  bytesFilledByLane?(path: readonly string[]): number;
  /** Loads the code for a variant, or throws if it has none. It is called for every run, so it has to cache. */
  load(backend: AnyBackend, variant: Variant): LoadedKernel | Promise<LoadedKernel>;
}

/** The options of a run that need different code. */
export interface Variant {
  /** The run has a time limit or a signal, so the code has to heed the report's stop word. */
  readonly stoppable: boolean;
  readonly groupSize: number | undefined;
  /** Which arrays are in constant or texture memory, by position in `Launch.args`. */
  readonly readOnly: MachineKernel['readOnly'];
}

export interface LoadedKernel {
  /** Queues one launch, and does not wait. */
  launch(queue: Queue, launch: Launch): void;
  /** Present if it logs. */
  readonly formats?: LineFormats;
  /** The most words of values that it reports with a failure. */
  readonly failureWords?: number;
  /** Turns a reported failure into an error. Code that never reports leaves it out. */
  error?(failure: FirstFailure, size: Extent): GpuActorsError;
}

export interface Launch {
  /** The number of lanes or groups. No part is zero, and their product is below 2³². */
  readonly size: Extent;
  /**
   * The parameters in the order declared. A struct is its fields, and a text is the address of its words. An array is
   * the address of each leaf, and then its length unless its type fixes that.
   */
  readonly args: LaunchArguments;
  /** The addresses of the launch's report: see `Report`. */
  readonly report: { readonly onDevice: number; readonly onHost: number };
  /** The address of the buffer for its lines, if it logs. */
  readonly lines?: number;
}

/** As many as CUDA's 4 KiB of parameters hold, once the lengths of arrays are counted. */
const MAX_PARAMETER_FIELDS = 250;

export function parametersOf(params: unknown): StructShape {
  const parameters = structShape(params, 'params');
  for (const [name, shape] of Object.entries(parameters.fields)) requireNoCollection(shape, `params.${name}`);
  if (layoutOf(parameters).leaves.length <= MAX_PARAMETER_FIELDS) return parameters;
  throw new GpuActorsError(
    'LIMIT_EXCEEDED',
    `A kernel's parameters may have ${MAX_PARAMETER_FIELDS} fields. Gather some in an array.`,
  );
}

const definitions = new WeakMap<object, KernelDefinition>();

/** The public function that made a kernel, and its arguments. Another copy of the package makes its own from them. */
type Recipe = readonly [make: (...args: never[]) => object, ...args: unknown[]];
const recipes = shared('kernel recipes', new WeakMap<object, Recipe>());

/** Makes the `Kernel` that users get for a definition. */
export function defineKernel<P>(params: P, definition: KernelDefinition, recipe?: Recipe): Kernel<P> {
  const made = Object.freeze({ params });
  definitions.set(made, definition);
  if (recipe) recipes.set(made, recipe);
  return made;
}

export function definitionOf(value: unknown): KernelDefinition {
  const definition = definitions.get(value as object) ?? defineAgain(value as object);
  if (definition) return definition;
  throw invalidArgument(`Expected a kernel, but got ${describe(value)}. Make one with kernel().`);
}

function defineAgain(kernel: object): KernelDefinition | undefined {
  const [make, ...args] = recipes.get(kernel) ?? [];
  const definition = make && definitions.get(ownCopyOf(make)(...(args as never[])));
  if (definition) definitions.set(kernel, definition);
  return definition;
}
