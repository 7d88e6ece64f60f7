import { GpuActorsError } from '../base/errors.js';
import { compile } from '../compiler/compile.js';
import type { Failure } from '../compiler/front/context.js';
import { translate, type KernelSource, type Translation } from '../compiler/front/kernel.js';
import type { MachineKernel } from '../compiler/ir/machine.js';
import { hasLaneState } from '../compiler/passes/lane-arrays.js';
import { Captures } from '../compiler/source/closure.js';
import { layoutOf } from '../schema/layout.js';
import { defineShape, isAtom, structShape, type ArrayShape, type Shape } from '../schema/shape.js';
import type { AnyBackend, Backend, LaunchArguments, Program } from './backend.js';

/** An array argument: the address of each of its leaves, or of its only one. */
export type ArrayArgument =
  number | readonly number[] | { readonly addresses: readonly number[]; readonly length: number };

/** The type of an array parameter whose length the kernel does not need. */
export const pointerTo = (of: unknown): ArrayShape =>
  defineShape({ kind: 'array', of: of as Shape, length: 2 ** 31 - 1 });

/** What reading a kernel gives. */
interface Reading {
  readonly parameters: Shape;
  readonly failures: readonly Failure[];
  /** The paths of the array parameters that it may read or write, and of those that it may write. */
  readonly used: ReadonlySet<string>;
  readonly written: ReadonlySet<string>;
  code: { typed: Translation['kernel'] } | { machine: MachineKernel };
  /** Kept if it has values that last between phases, for which a GPU gets code of its own. */
  readonly withLaneState: Translation['kernel'] | undefined;
}

function read(source: KernelSource, captures: Captures): Reading {
  const { parameters } = source;
  const { kernel, failures, reads, writes } = translate(source, captures);
  const paths = pathsOf(parameters, []).map((path) => JSON.stringify(path));
  return {
    parameters,
    failures,
    used: new Set(paths.filter((_, position) => reads.has(position) || writes.has(position))),
    written: new Set(paths.filter((_, position) => writes.has(position))),
    code: { typed: kernel },
    withLaneState: hasLaneState(kernel) ? kernel : undefined,
  };
}

/** A kernel in phases. It is read when it is made, and compiled when it is first needed. */
export class Routine {
  readonly groupSize: number;
  readonly #reading: Reading;
  readonly #programs = new WeakMap<Backend, Program>();

  constructor(
    source: (Omit<KernelSource, 'parameters'> & { parameters: object }) | Routine,
    captures = new Captures(),
  ) {
    this.groupSize = source.groupSize;
    this.#reading =
      source instanceof Routine
        ? source.#reading
        : read({ ...source, parameters: structShape(source.parameters, 'parameters') }, captures);
  }

  /** The same kernel, loaded and unloaded apart from this one. */
  twin(): Routine {
    return new Routine(this);
  }

  get machine(): MachineKernel {
    if ('typed' in this.#reading.code) this.#reading.code = { machine: compile(this.#reading.code.typed) };
    return this.#reading.code.machine;
  }

  machineFor(kind: AnyBackend['kind']): MachineKernel {
    return kind === 'gpu' && this.#reading.withLaneState ? compile(this.#reading.withLaneState, true) : this.machine;
  }

  /** `path` leads through the parameters to one leaf of an array. */
  uses(...path: string[]): boolean {
    return this.#reading.used.has(JSON.stringify(path));
  }

  writes(...path: string[]): boolean {
    return this.#reading.written.has(JSON.stringify(path));
  }

  programOn(backend: Backend): Program {
    let program = this.#programs.get(backend);
    // One that failed to build, perhaps for lack of memory, gets a new try.
    if (program?.error) program.release();
    if (!program || program.error) this.#programs.set(backend, (program = backend.load(this.machine)));
    return program;
  }

  unloadFrom(backend: Backend): void {
    this.#programs.get(backend)?.release();
    this.#programs.delete(backend);
  }

  /** Lists named values in the order of the kernel's parameters. A text is given as the address of its words. */
  arguments(values: object): LaunchArguments {
    const list: (number | bigint)[] = [];
    flatten(this.#reading.parameters, values, list);
    return list;
  }

  /** The error for a failure that the kernel reported. */
  error(failure: number, detail = ''): GpuActorsError {
    const { code, message, reason } = this.#reading.failures[failure - 1];
    return new GpuActorsError(code, message + detail, { reason });
  }
}

function pathsOf(shape: Shape, path: string[]): string[][] {
  if (isAtom(shape)) return [path];
  if (shape.kind === 'struct')
    return Object.entries(shape.fields).flatMap(([name, field]) => pathsOf(field, [...path, name]));
  const leaves = layoutOf(shape).leaves.map((leaf) => [...path, ...leaf.path]);
  return shape.length === undefined ? [...leaves, path] : leaves;
}

function flatten(shape: Shape, value: unknown, list: (number | bigint)[]): void {
  if (isAtom(shape)) {
    list.push(typeof value === 'bigint' ? value : Number(value));
  } else if (shape.kind === 'struct') {
    for (const name in shape.fields) flatten(shape.fields[name], (value as Record<string, unknown>)[name], list);
  } else {
    const array = value as ArrayArgument;
    if (typeof array === 'number') list.push(array);
    else list.push(...('addresses' in array ? array.addresses : array));
    if (shape.length === undefined) list.push((array as { length: number }).length);
  }
}
