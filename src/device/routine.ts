import { invalidArgument } from '../base/errors.js';
import { compile } from '../compiler/compile.js';
import type { FailureSite } from '../compiler/front/failure.js';
import { translate, type KernelSource } from '../compiler/front/kernel.js';
import type { HostFunction, MachineKernel } from '../compiler/ir/machine.js';
import { usesParameter } from '../compiler/ir/typed.js';
import { hasLaneState } from '../compiler/passes/lane-arrays.js';
import { sizeOfAll } from '../compiler/recorded.js';
import { Captures } from '../compiler/source/closure.js';
import { layoutOf } from '../schema/layout.js';
import { defineShape, isAtom, structShape, type ArrayShape, type Shape } from '../schema/shape.js';
import { u32, u64, u8, type Type, type Value } from '../schema/types.js';
import type { View } from '../schema/value-types.js';
import type { AnyBackend, Backend, LaunchArguments, Program } from './backend.js';

/** An array argument: the address of each of its leaves, or of its only one. */
type ArrayArgument = number | readonly number[] | { readonly addresses: readonly number[]; readonly length: number };

/** The type of an array parameter whose length the kernel does not need. */
export const pointerTo = <T>(of: T): ArrayShape & Type<View<Value<T>>> =>
  defineShape({ kind: 'array', of: of as Shape, length: 2 ** 31 - 1 });

export const [BYTES, WORDS, LONG_WORDS] = [pointerTo(u8), pointerTo(u32), pointerTo(u64)];

/** What a kernel on the `js` device calls as it runs. It may know more of a failure than the kernel does. */
export interface KernelHost {
  readonly call: HostFunction;
  siteOf(failure: number): FailureSite;
}
export type MakeHost = (sites: readonly FailureSite[]) => KernelHost;

/** A kernel as the compiler's front end gives it. */
function read(source: KernelSource, captures: Captures) {
  const { kernel, failures, logs, reads, writes, mustDiffer } = translate(source, captures);
  const paths = pathsOf(source.parameters, []).map((path) => JSON.stringify(path));
  return {
    parameters: source.parameters,
    listArguments: listerOf(source.parameters),
    failures,
    logs,
    failureWords: failures.reduce((most, { recorded }) => Math.max(most, sizeOfAll(recorded)), 0),
    mustDiffer,
    /** The paths of the array parameters that it may read or write, and of those that it may write. */
    used: new Set(paths.filter((_, position) => reads.has(position) || writes.has(position))),
    written: new Set(paths.filter((_, position) => writes.has(position))),
    code: { typed: kernel } as { typed: typeof kernel } | { machine: MachineKernel },
    /** The typed kernel, if it has per-lane values that last between phases. A GPU then gets code of its own. */
    withLaneState: hasLaneState(kernel) ? kernel : undefined,
  };
}

/**
 * A function that runs on a device, for the engine or around a user's kernel. It is translated when it is made, and
 * compiled when it is first needed.
 */
export class Routine {
  readonly groupSize: number;
  readonly #translated: ReturnType<typeof read>;
  readonly #programs = new WeakMap<Backend, Program>();
  #host: KernelHost | undefined;

  constructor(
    source: (Omit<KernelSource, 'parameters'> & { parameters: object }) | Routine,
    captures = new Captures(),
  ) {
    this.groupSize = source.groupSize;
    this.#translated =
      source instanceof Routine
        ? source.#translated
        : read({ ...source, parameters: structShape(source.parameters, 'parameters') }, captures);
  }

  /** A copy that shares the code, and is loaded and unloaded apart from this one. */
  clone(makeHost?: MakeHost): Routine {
    const copy = new Routine(this);
    copy.#host = makeHost?.(this.sites);
    return copy;
  }

  get machine(): MachineKernel {
    if ('typed' in this.#translated.code) this.#translated.code = { machine: compile(this.#translated.code.typed) };
    return this.#translated.code.machine;
  }

  machineFor(kind: AnyBackend['kind']): MachineKernel {
    return kind === 'gpu' && this.#translated.withLaneState
      ? compile(this.#translated.withLaneState, true)
      : this.machine;
  }

  /** Whether it may read or write an array. `path` leads through the parameters to one leaf. */
  uses(...path: string[]): boolean {
    return this.#translated.used.has(JSON.stringify(path));
  }

  /** Whether it may use a scalar parameter. Once it has been compiled, that is no longer known, and it may. */
  usesScalar(name: string): boolean {
    const { code, parameters } = this.#translated;
    const index = pathsOf(parameters, []).findIndex(([first]) => first === name);
    return !('typed' in code) || usesParameter(code.typed, index);
  }

  writes(...path: string[]): boolean {
    return this.#translated.written.has(JSON.stringify(path));
  }

  /** Refuses one array for two parameters, where the kernel would then differ from JavaScript. */
  requireDistinct(args: LaunchArguments, name: string): void {
    const { mustDiffer, parameters } = this.#translated;
    for (const [a, b] of mustDiffer) {
      if (args[a] !== args[b]) continue;
      const [first, second] = [a, b].map((position) => pathsOf(parameters, [])[position].join('.'));
      throw invalidArgument(
        `${name} assigns a whole struct or array at ${first} while it still uses an object at ${second}, so they ` +
          'cannot be the same array. Pass a copy, or have the kernel keep one, as in { ...points[i] }.',
      );
    }
  }

  programOn(backend: Backend): Program {
    let program = this.#programs.get(backend);
    // A program that failed to build, perhaps for lack of memory, is loaded again.
    if (program?.error) program.release();
    if (!program || program.error)
      this.#programs.set(backend, (program = backend.load(this.machine, this.#host?.call)));
    return program;
  }

  unloadFrom(backend: Backend): void {
    this.#programs.get(backend)?.release();
    this.#programs.delete(backend);
  }

  /** Lists named values in the order of the kernel's parameters. A text is given as the address of its words. */
  arguments(values: object): LaunchArguments {
    const list: (number | bigint)[] = [];
    this.#translated.listArguments(values, list);
    return list;
  }

  get sites(): readonly FailureSite[] {
    return this.#translated.failures;
  }

  /** Where a failure that the kernel reported happened. */
  siteOf(failure: number): FailureSite {
    return this.#host?.siteOf(failure) ?? this.sites[failure - 1];
  }

  get logs(): boolean {
    return this.#translated.logs;
  }

  /** The most words that any of its failures records. */
  get failureWords(): number {
    return this.#translated.failureWords;
  }
}

export function pathsOf(shape: Shape, path: string[]): string[][] {
  if (isAtom(shape)) return [path];
  if (shape.kind === 'struct')
    return Object.entries(shape.fields).flatMap(([name, field]) => pathsOf(field, [...path, name]));
  const leaves = layoutOf(shape).leaves.map((leaf) => [...path, ...leaf.path]);
  return shape.length === undefined ? [...leaves, path] : leaves;
}

/** Adds a value of some type to a launch's arguments. */
type Lister = (value: unknown, list: (number | bigint)[]) => void;

const listAtom: Lister = (value, list) => void list.push(typeof value === 'bigint' ? value : Number(value));

const listAddresses: Lister = (value, list) => {
  const array = value as ArrayArgument;
  if (typeof array === 'number') list.push(array);
  else for (const address of 'addresses' in array ? array.addresses : array) list.push(address);
};

const listWithLength: Lister = (value, list) => {
  listAddresses(value, list);
  list.push((value as { length: number }).length);
};

function listerOf(shape: Shape): Lister {
  if (isAtom(shape)) return listAtom;
  if (shape.kind !== 'struct') return shape.length === undefined ? listWithLength : listAddresses;
  const [names, listers] = [Object.keys(shape.fields), Object.values(shape.fields).map(listerOf)];
  return (value, list) => {
    for (let i = 0; i < names.length; i++) listers[i]((value as Record<string, unknown>)[names[i]], list);
  };
}
