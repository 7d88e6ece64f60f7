import { shareFunctions } from '../base/copies.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import { ANY, FLAG, requireOptions, TEXT } from '../base/options.js';
import { UserCode } from '../compiler/intrinsics.js';
import { Captures } from '../compiler/source/closure.js';
import { requireSynchronous } from '../schema/actor.js';
import { type StructShape } from '../schema/shape.js';
import type { Fields } from '../schema/types.js';
import type { AnyBackend, Extent } from './backend.js';
import { MAX_GROUPS } from './checks.js';
import { whenDropped } from './dropped.js';
import { extentOf, requireGroupSize, volumeOf } from './extent.js';
import { defineKernel, parametersOf } from './kernel-definition.js';
import type { KernelDefinition, LoadedKernel, Variant } from './kernel-definition.js';
import { filledByLanes, GROUP_FORM, LANE_FORM, type KernelForm } from './kernel-routines.js';
import type { GroupKernelBody, GroupKernelOptions, Kernel, KernelBody, KernelOptions } from './kernel-types.js';
import type { LineFormats } from './lines.js';
import type { Routine } from './routine.js';

export { definitionOf } from './kernel-definition.js';

const DEFAULT_GROUP_SIZE: Extent = [256, 1, 1];
const RULES = { name: TEXT, fastMath: FLAG, unchecked: FLAG };

/**
 * Declares a function that a device runs once for each index, all at the same time.
 *
 * @example
 * const scale = kernel({ factor: f32, xs: array(f32) }, (i, { factor, xs }) => {
 *   xs[i] *= factor;
 * });
 * await device.run(scale, values.length, { factor: 2, xs: values });
 */
export function kernel<P extends Fields>(params: P, body: KernelBody<P>, options: KernelOptions = {}): Kernel<P> {
  const given = requireOptions<KernelOptions>(options, 'kernel()', RULES, 'INVALID_SCHEMA');
  const code = codeOf(body, given, 'kernel()', false);
  const definition = new CompiledKernel(parametersOf(params), code, LANE_FORM, DEFAULT_GROUP_SIZE);
  return defineKernel(params, definition, [kernel, definition.parameters.fields, body, { ...given }]);
}

/**
 * Declares a function that a device runs once for each group of lanes. The lanes work in phases, and can share memory.
 *
 * @example
 * const reverse = groupKernel({ xs: array(f32) }, (group, { xs }) => {
 *   const tile = group.shared(f32, 64);
 *   group.each((lane) => (tile[lane] = xs[group.index * 64 + lane]));
 *   group.each((lane) => (xs[group.index * 64 + lane] = tile[63 - lane]));
 * }, { groupSize: 64 });
 * await device.run(reverse, values.length / 64, { xs: values });
 */
export function groupKernel<P extends Fields>(
  params: P,
  body: GroupKernelBody<P>,
  options: GroupKernelOptions,
): Kernel<P> {
  const rules = { ...RULES, groupSize: ANY };
  const given = requireOptions<GroupKernelOptions>(options, 'groupKernel()', rules, 'INVALID_SCHEMA');
  const groupSize = requireGroupSize(extentOf(given.groupSize, 'The groupSize of groupKernel()'));
  const code = codeOf(body, given, 'groupKernel()', true);
  const definition = new CompiledKernel(parametersOf(params), code, GROUP_FORM, groupSize);
  return defineKernel(params, definition, [groupKernel, definition.parameters.fields, body, { ...given }]);
}

shareFunctions({ kernel, groupKernel });

function codeOf(body: unknown, options: KernelOptions, what: string, unrolls: boolean): UserCode {
  const { name = 'The kernel', fastMath = false, unchecked = false } = options;
  const mode = { checked: !unchecked, wraps: unchecked, fast: fastMath, unrolls, typedArrays: true, owner: name };
  return new UserCode(requireSynchronous(body, `The body of ${what}`), mode);
}

/** A kernel in the kernel language. Each variant is compiled when a run first needs it. */
export class CompiledKernel implements KernelDefinition {
  readonly name: string;
  readonly parameters: StructShape;
  readonly #code: UserCode;
  readonly #form: KernelForm;
  readonly #groupSize: Extent;
  readonly #routines = new Map<string, Routine>();
  readonly #loaded = new WeakMap<AnyBackend, Map<string, LoadedKernel | Promise<LoadedKernel>>>();
  /** The captured values, read once so that all variants have the same. */
  #captures: Captures | undefined;
  readonly #formats: LineFormats = [];
  #filled: Map<string, number> | undefined;

  constructor(parameters: StructShape, code: UserCode, form: KernelForm, groupSize: Extent) {
    this.name = code.mode.owner;
    this.parameters = parameters;
    this.#code = code;
    this.#form = form;
    this.#groupSize = groupSize;
  }

  readonly routine = (stoppable = false, groupSize = this.#groupSize): Routine => {
    const key = `${stoppable} ${groupSize.join()}`;
    if (!this.#routines.has(key)) {
      const captures = this.#captures ?? new Captures();
      const source = { args: this.parameters, code: this.#code, groupSize, stoppable, formats: this.#formats };
      this.#routines.set(key, this.#form.routine(source, captures));
      this.#captures = captures;
    }
    return this.#routines.get(key)!;
  };

  /** What another process needs to make the same kernel. It throws if the kernel does not compile. */
  get origin(): { code: UserCode; captures: Captures; groupSize: Extent | undefined } {
    this.routine();
    const groupSize = this.#form === GROUP_FORM ? this.#groupSize : undefined;
    return { code: this.#code, captures: this.#captures!, groupSize };
  }

  writes(path: readonly string[]): boolean {
    return this.routine().writes('args', ...path);
  }

  bytesFilledByLane(path: readonly string[]): number {
    if (this.#form !== LANE_FORM) return 0;
    this.#filled ??= filledByLanes(this.parameters, this.#code, this.origin.captures);
    return this.#filled.get(JSON.stringify(path)) ?? 0;
  }

  load(backend: AnyBackend, variant: Variant): LoadedKernel | Promise<LoadedKernel> {
    if (!this.#loaded.has(backend)) this.#loaded.set(backend, new Map());
    const loaded = this.#loaded.get(backend)!;
    const { stoppable, groupSize, readOnly } = variant;
    const key = stoppable || groupSize || readOnly ? JSON.stringify(variant) : '';
    if (loaded.has(key)) return loaded.get(key)!;
    const loading = this.#loadAfresh(backend, variant);
    loaded.set(key, loading);
    // The result replaces the promise, so that later runs need not await it. A failed load is tried again.
    if (loading instanceof Promise)
      loading.then(
        (kernel) => loaded.set(key, kernel),
        () => loaded.delete(key),
      );
    return loading;
  }

  #loadAfresh(backend: AnyBackend, { stoppable, groupSize, readOnly }: Variant): LoadedKernel | Promise<LoadedKernel> {
    const { name } = this;
    const form = this.#form;
    const own = volumeOf(this.#groupSize);
    const isResized = groupSize !== undefined && groupSize !== own;
    if (isResized && form === GROUP_FORM) {
      throw invalidArgument(`${name} is written for groups of ${own} lanes, not ${groupSize}. Leave groupSize out.`);
    }
    const routine = this.routine(stoppable, isResized ? [groupSize, 1, 1] : this.#groupSize);
    const machine = routine.machineFor(backend.kind);
    const program = backend.load(readOnly ? { ...machine, readOnly } : machine);
    const kernel: LoadedKernel = {
      launch(queue, { size, args, report, lines = report.onDevice }) {
        routine.requireDistinct(args, name);
        const count = volumeOf(size);
        const groups = form.groups(count, routine.groupSize);
        if (groups > MAX_GROUPS) {
          throw new GpuActorsError(
            'LIMIT_EXCEEDED',
            `${name} would run ${groups} groups, and the limit is ${MAX_GROUPS}. Use larger groups, or several runs.`,
          );
        }
        queue.launch(program, groups, [...args, count, size[0], size[1], report.onDevice, report.onHost, lines]);
      },
      formats: routine.logs ? this.#formats : undefined,
      failureWords: routine.failureWords,
      error: (failure, size) => form.error(routine, failure, size),
    };
    whenDropped(kernel, backend, program.release.bind(program));
    // A build in the background must not count against a time limit or show in a timing.
    const onceBuilt = program.built?.then(() => {
      if (!program.error) return kernel;
      program.release();
      throw program.error;
    });
    return onceBuilt ?? kernel;
  }
}
