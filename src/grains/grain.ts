import type { GrainContext } from './types.js';

let nextContext: GrainContext | undefined;

/**
 * A virtual actor that runs on the host, one call at a time. Its `async` methods are what callers see.
 *
 * @example
 * class Counter extends Grain<{ count: number }> {
 *   static readonly id = 'Counter';
 *   protected state = { count: 0 };
 *
 *   async add(amount: number): Promise<number> {
 *     this.state.count += amount;
 *     await this.context.save();
 *     return this.state.count;
 *   }
 * }
 */
export abstract class Grain<S = unknown> {
  declare protected readonly context: GrainContext;
  /** The field's initial value, until a saved one exists. */
  declare protected state: S;

  constructor() {
    // Taken here so that a subclass's constructor and fields can use it.
    (this as unknown as Innards).context = nextContext;
    nextContext = undefined;
  }

  /** Runs once the state is loaded, before the first call. If it throws, the calls that are waiting fail. */
  protected onActivate?(): Promise<void>;
  /** Runs after the last call. It does not run if the process dies. */
  protected onDeactivate?(): Promise<void>;
  protected onReminder?(name: string): Promise<void>;
}

/** A grain as its host sees it. */
export interface Innards {
  context: GrainContext | undefined;
  state: unknown;
  onActivate?(): Promise<void>;
  onDeactivate?(): Promise<void>;
  onReminder?(name: string): Promise<void>;
}

/** The first grain that `construct` makes gets the context. */
export function constructWith<T>(context: GrainContext, construct: () => T): T {
  nextContext = context;
  try {
    return construct();
  } finally {
    nextContext = undefined;
  }
}
