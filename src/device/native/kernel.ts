import { shareFunctions } from '../../base/copies.js';
import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { requireOptions } from '../../base/options.js';
import { invalidSchema, type StructShape } from '../../schema/shape.js';
import type { Fields } from '../../schema/types.js';
import type { AnyBackend, Extent } from '../backend.js';
import { descriptions } from '../device.js';
import { whenDropped } from '../dropped.js';
import { volumeOf } from '../extent.js';
import { kernel } from '../kernel.js';
import { defineKernel, definitionOf, parametersOf } from '../kernel-definition.js';
import type { KernelDefinition, LoadedKernel, Variant } from '../kernel-definition.js';
import type { Kernel } from '../kernel-types.js';
import { declaredSources, LANGUAGES, NATIVE_RULES, readSource, type Declared } from './declaration.js';
import { signatureOf, type Signature } from './parameters.js';
import type { NativeKernelOptions } from './types.js';

/**
 * Declares a kernel written in CUDA C, PTX or OpenCL C. A run's count is rounded up to whole groups, and nothing checks
 * the code's accesses, so pass it the bounds that it needs.
 *
 * @example
 * const scale = nativeKernel({ n: u32, factor: f32, xs: array(f32) }, {
 *   entry: 'scale',
 *   cuda: { file: new URL('scale.cu', import.meta.url) },
 *   fallback: (i, { factor, xs }) => void (xs[i] *= factor),
 * });
 * await device.run(scale, values.length, { n: values.length, factor: 2, xs: values });
 */
export function nativeKernel<P extends Fields>(params: P, options: NativeKernelOptions<NoInfer<P>>): Kernel<P> {
  const definition = new NativeKernel(params, options as NativeKernelOptions<Fields>);
  return defineKernel(params, definition, [nativeKernel, definition.parameters.fields, { ...options }]);
}

shareFunctions({ nativeKernel });

export class NativeKernel implements KernelDefinition {
  readonly name: string;
  readonly parameters: StructShape;
  readonly sources: readonly Declared[];
  readonly #signature: Signature;
  readonly #readOnly: readonly unknown[];
  readonly #fallback: KernelDefinition | undefined;
  readonly #loaded = new WeakMap<AnyBackend, LoadedKernel>();

  constructor(params: Fields, options: NativeKernelOptions<Fields>) {
    requireOptions(options, 'nativeKernel()', NATIVE_RULES, 'INVALID_SCHEMA');
    this.parameters = parametersOf(params);
    this.#signature = signatureOf(this.parameters);
    this.sources = declaredSources(options, this.#signature);
    const { name = this.sources[0].entry, readOnly = [], fallback } = options;
    const arrays = new Set(this.#signature.arrays.map(([first]) => first));
    if (!Array.isArray(readOnly) || !readOnly.every((array) => arrays.has(array))) {
      throw invalidSchema(
        `The readOnly of ${name} is ${describe(readOnly)}. List some of its arrays: ${[...arrays].join(', ')}.`,
      );
    }
    this.name = name;
    this.#readOnly = [...readOnly];
    if (fallback !== undefined) this.#fallback = definitionOf(kernel(params, fallback, { name }));
  }

  writes(path: readonly string[]): boolean {
    return !this.#readOnly.includes(path[0]);
  }

  load(backend: AnyBackend, variant: Variant): LoadedKernel | Promise<LoadedKernel> {
    const { id, capabilities } = descriptions.get(backend)!;
    const source = this.sources.find(({ language }) => capabilities.nativeLanguages.includes(language));
    if (!source) return (this.compiledFallback() ?? this.#refuse(id)).load(backend, variant);
    const lanes = volumeOf(source.groupSize);
    if ((variant.groupSize ?? lanes) !== lanes) {
      throw invalidArgument(
        `${this.name} is declared for groups of ${lanes} lanes, not ${variant.groupSize}. Leave groupSize out.`,
      );
    }
    return this.#loaded.get(backend) ?? this.#loadAfresh(backend, source);
  }

  /** The TypeScript fallback, if there is one. It throws if that does not compile, or writes a `readOnly` array. */
  compiledFallback(): KernelDefinition | undefined {
    const fallback = this.#fallback;
    fallback?.writes([]);
    const written = this.#signature.arrays.find((path) => !this.writes(path) && fallback?.writes(path));
    if (!written) return fallback;
    throw new GpuActorsError(
      'COMPILE_ERROR',
      `The fallback of ${this.name} writes to ${written.join('.')}. Take ${written[0]} out of readOnly.`,
    );
  }

  async #loadAfresh(backend: AnyBackend, source: Declared): Promise<LoadedKernel> {
    const program = await backend.loadNative!(await readSource(source));
    const { positions } = this.#signature;
    const [x, y, z] = source.groupSize;
    const loaded: LoadedKernel = {
      launch(queue, { size, args }) {
        const groups: Extent = [Math.ceil(size[0] / x), Math.ceil(size[1] / y), Math.ceil(size[2] / z)];
        const passed = positions.map((position) => args[position]);
        queue.launchNative!(program, groups, passed);
      },
    };
    whenDropped(loaded, backend, program.release.bind(program));
    this.#loaded.set(backend, loaded);
    return loaded;
  }

  #refuse(id: string): never {
    const titles = this.sources.map(({ language }) => LANGUAGES[language].title).join(' and ');
    const lacksNvrtc = id.startsWith('cuda:') && this.sources[0].language === 'cuda';
    const remedy = lacksNvrtc ? 'Install NVRTC or set GPU_ACTORS_NVRTC to its path' : 'Use another device';
    throw new GpuActorsError(
      'UNSUPPORTED',
      `${this.name} is written in ${titles}, which ${id} cannot run. ${remedy}, or give the kernel a fallback.`,
    );
  }
}
