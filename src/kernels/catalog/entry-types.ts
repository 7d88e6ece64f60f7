// The types of a catalog entry's inputs and outputs. An entry that was found by its name gives loose types.

import type { AnyCatalogEntry, KernelFunction } from './types.js';

/** What `register` or `get` gives. */
export interface Entry {
  readonly name: string;
  on(...args: never[]): unknown;
}

type PartsOf<E extends Entry> =
  ReturnType<E['on']> extends KernelFunction<infer In, infer Out, infer Columns, infer OnDevice>
    ? { input: In; output: Out; columns: Columns; onDevice: OnDevice }
    : never;

export type InputOf<E extends Entry> = PartsOf<E>['input'];
export type OutputOf<E extends Entry> = PartsOf<E>['output'];
export type ColumnsOf<E extends Entry> = PartsOf<E>['columns'];
export type OnDeviceOf<E extends Entry> = PartsOf<E>['onDevice'];

/** The field `constants`, which is needed only if the kernel has some. */
export type WithConstants<E extends Entry> =
  Parameters<E['on']> extends [unknown, infer Constants]
    ? { constants: Constants }
    : { constants?: AnyCatalogEntry extends E ? object : never };

/** A last parameter that may be left out if all its fields may. */
export type OptionsParameter<Options> = object extends Options ? [options?: Options] : [options: Options];
