import type { CallOptions, Column, GpuActorsError, Input, Output, Results, Value, Values } from '../../../index.js';
import type { PersistentKernel, Signature } from './kernel.js';

/** The running instances of a silo's persistent kernels. */
export interface KernelHost {
  /** A new instance, with fresh state. */
  create<S extends Signature>(kernel: PersistentKernel<S>): Promise<RunningKernel<S>>;
  /** Those that have not been destroyed, oldest first. */
  list(): RunningKernel[];
}

export interface RunningKernel<S extends Signature = Signature> extends AsyncDisposable {
  /** The kernel's name and a number that its host does not use again. */
  readonly id: string;
  /** Runs the inputs in order, after all earlier ones. It settles once every reader of `results` has room for them. */
  submit(inputs: readonly Input<Values<S['input']>>[], options?: CallOptions): Promise<SubmittedBatch<S>>;
  /** The batches that are submitted from now on, in order, until it is destroyed. */
  results(): AsyncIterableIterator<SubmittedBatch<S>>;
  health(): Health;
  /** Finishes the batches that were submitted, and frees its state. */
  destroy(): Promise<void>;
}

/** The results of one `submit`. An input that failed changed nothing. */
export interface SubmittedBatch<S extends Signature = Signature> extends Results<
  Output<Value<S['output']>, Column<S['output']>>
> {
  /** Batches are numbered from 0. */
  batch: number;
}

export interface Health {
  /** It has `failed` once a batch has found its silo stopped or its device lost. */
  status: 'running' | 'failed' | 'destroyed';
  /** How many have been run, and how many are waiting to run or for a reader. */
  batches: number;
  pendingBatches: number;
  uptimeMs: number;
  lastError: GpuActorsError | undefined;
  /** The size of its state on the device. */
  memoryBytes: number;
}
