import { invalidArgument } from '../../base/errors.js';
import { Grain } from '../../index.js';
import type { KernelGrainOptions } from './runner.js';

/** The base of the ready-made grains. Callers name those classes, and a silo hosts subclasses that know its catalog. */
export abstract class KernelGrain<S = unknown> extends Grain<S> {
  declare protected readonly setup: KernelGrainOptions | undefined;

  protected get hosting(): KernelGrainOptions {
    if (this.setup) return this.setup;
    throw invalidArgument(
      `${this.constructor.name} has no catalog. Host it with startSilo({ actors: kernelGrains({ catalog }) }).`,
    );
  }
}
