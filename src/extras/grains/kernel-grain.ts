import { GpuActorsError, Grain } from '../../index.js';
import type { KernelGrainOptions } from './runner.js';

/** Callers name the ready-made classes, and a silo hosts subclasses of them that know its catalog. */
export abstract class KernelGrain<S = unknown> extends Grain<S> {
  declare protected readonly setup: KernelGrainOptions | undefined;

  protected get hosting(): KernelGrainOptions {
    if (this.setup) return this.setup;
    throw new GpuActorsError(
      'INVALID_ARGUMENT',
      `${this.constructor.name} has no catalog. Host it with startSilo({ actors: kernelGrains({ catalog }) }).`,
    );
  }
}
