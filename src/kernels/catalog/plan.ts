import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import type { DeviceArray } from '../../device/device-types.js';
import { MAX_LANES } from '../../device/extent.js';
import { definitionOf, type KernelDefinition } from '../../device/kernel-definition.js';
import type { Kernel, LaunchSize } from '../../device/kernel-types.js';
import { fieldOf } from '../../schema/arrow-column.js';
import { requireCount, rowBytesOf, splitColumn } from '../../schema/columns.js';
import { knownFields } from '../../schema/contract.js';
import { layoutOf } from '../../schema/layout.js';
import { invalidSchema, namedEntries, type ArrayShape, type Shape } from '../../schema/shape.js';
import type { Fields } from '../../schema/types.js';

export type Named = Record<string, unknown>;
type Measure<T> = (args: Named) => T;

/** Tests for a method and not a class, since the array may be another provider's. */
export const isDeviceArray = (value: unknown): value is DeviceArray<unknown> =>
  typeof (value as DeviceArray<unknown> | undefined)?.read === 'function';

/** A kernel's checked signature, which gives the sizes of each call. */
export class Plan {
  readonly name: string;
  readonly kernel: Kernel<Fields>;
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly constants: readonly string[];
  readonly elementwise: boolean;
  readonly metadata: Readonly<Named>;
  readonly #definition: KernelDefinition;
  readonly #size: Measure<LaunchSize>;
  readonly #lengths = new Map<string, Measure<number>>();
  #writesOnlyOutputs = false;

  constructor(name: string, kernel: Kernel<Fields>, signature: unknown) {
    const what = `The signature of ${describe(name)}`;
    const given = knownFields(signature, ['inputs', 'outputs', 'elementwise', 'size', 'lengths', 'metadata'], what);
    const { elementwise = false, lengths = {}, metadata = {} } = given;
    this.name = name;
    this.kernel = kernel;
    this.#definition = definitionOf(kernel);
    const all = Object.keys(this.#definition.parameters.fields);
    const arrays = all.filter((each) => this.shapeOf(each).kind === 'array');
    const unsized = arrays.filter((each) => this.arrayOf(each).length === undefined);
    if (typeof elementwise !== 'boolean') throw invalidSchema(`${what}: elementwise is not a boolean. Make it one.`);
    this.elementwise = elementwise;
    this.inputs = namesAmong(given.inputs, elementwise ? unsized : all, `${what}: inputs`);
    this.outputs = namesAmong(given.outputs, elementwise ? unsized : arrays, `${what}: outputs`);
    this.constants = all.filter((each) => !this.inputs.includes(each) && !this.outputs.includes(each));
    this.metadata = Object.freeze(Object.fromEntries(namedEntries(metadata, `${what}: metadata`)));
    if (elementwise && this.inputs.length === 0) throw invalidSchema(`${what} is elementwise. Give it an input.`);

    const first = this.inputs.find((each) => arrays.includes(each));
    const measure = <T>(fn: unknown, field: string): Measure<T | number> => {
      if (typeof fn === 'function') return fn as Measure<T>;
      if (fn === undefined && first !== undefined) return (args) => (args[first] as { length: number }).length;
      throw invalidSchema(`${what}: ${field} is ${describe(fn)}. Give a function of the arguments.`);
    };
    this.#size = measure<LaunchSize>(given.size, 'size');
    const measured = this.outputs.filter((each) => unsized.includes(each) && !this.inputs.includes(each));
    const own = knownFields(lengths, elementwise ? [] : measured, `${what}: lengths`);
    for (const output of measured) {
      this.#lengths.set(output, measure(Object.hasOwn(own, output) ? own[output] : undefined, `lengths.${output}`));
    }
  }

  shapeOf(parameter: string): Shape {
    return this.#definition.parameters.fields[parameter];
  }

  arrayOf(parameter: string): ArrayShape {
    return this.shapeOf(parameter) as ArrayShape;
  }

  /** Picks the named fields from what a caller passed. The device checks their types. */
  pick(value: unknown, names: readonly string[], what: string): Named {
    if (typeof value !== 'object' || value === null) {
      throw invalidArgument(`${this.name}: ${what} is ${describe(value)}. Pass { ${names.join(', ')} }.`);
    }
    return Object.fromEntries(names.map((name) => [name, fieldOf(value, name)]));
  }

  /** The count of a run with these inputs and constants, and the length of each output. */
  measure(args: Named): { size: LaunchSize; lengthOf(output: string): number } {
    this.requireOnlyOutputsWritten();
    const measured = { ...args };
    for (const name of [...this.inputs, ...this.constants]) {
      if (this.shapeOf(name).kind === 'array') measured[name] = { length: this.#rowsOf(name, args[name]) };
    }
    const given = (name: string): number => (measured[name] as { length: number }).length;
    const uneven = this.elementwise ? this.inputs.find((name) => given(name) !== given(this.inputs[0])) : undefined;
    if (uneven !== undefined) {
      throw invalidArgument(`${this.name}: ${uneven} and ${this.inputs[0]} differ in length. Give both the same rows.`);
    }
    const lengthOf = (output: string): number => {
      const length = this.#lengths.get(output);
      if (length) return requireCount(length(measured), `${this.name}: the length of ${output}`, MAX_LANES);
      return this.arrayOf(output).length ?? given(output);
    };
    return { size: this.#size(measured), lengthOf };
  }

  /** Whether a run with a lane for each row of an output writes all of it, and reads none. */
  fills(output: string): boolean {
    const { leaves } = layoutOf(this.arrayOf(output).of);
    return leaves.every((leaf) => this.#definition.bytesFilledByLane?.([output, ...leaf.path]) === rowBytesOf(leaf));
  }

  #rowsOf(name: string, column: unknown): number {
    const { of, length } = this.arrayOf(name);
    if (length !== undefined) return length;
    if (!isDeviceArray(column)) return splitColumn(of, column, `${this.name}: args.${name}`).rows;
    // A flat device array may be seen as rows of several elements.
    return of.kind === 'array' ? Math.floor(column.byteLength / layoutOf(of).bytes) : column.length;
  }

  /** Throws if the kernel writes to anything but its outputs. A failed batch could not then be run again in parts. */
  requireOnlyOutputsWritten(): void {
    if (this.#writesOnlyOutputs) return;
    for (const name of [...this.inputs, ...this.constants]) {
      const isWritten = arrayPaths(this.shapeOf(name), [name]).some((path) => this.#definition.writes(path));
      if (isWritten && !this.outputs.includes(name)) {
        throw invalidSchema(
          `${this.name} may write to ${name}, which is not among its outputs. List it there, or in a native kernel's readOnly.`,
        );
      }
    }
    this.#writesOnlyOutputs = true;
  }
}

/** The paths to the leaves of the arrays in a parameter. */
function arrayPaths(shape: Shape, path: readonly string[]): string[][] {
  if (shape.kind === 'array') return layoutOf(shape).leaves.map((leaf) => [...path, ...leaf.path]);
  if (shape.kind !== 'struct') return [];
  return Object.entries(shape.fields).flatMap(([name, field]) => arrayPaths(field, [...path, name]));
}

function namesAmong(names: unknown, allowed: readonly string[], what: string): readonly string[] {
  if (Array.isArray(names) && names.every((name) => allowed.includes(name)) && new Set(names).size === names.length) {
    return Object.freeze([...(names as string[])]);
  }
  throw invalidSchema(`${what} is ${describe(names)}. List some of these, once each: ${allowed.join(', ')}.`);
}
