import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { COUNT, FUNCTION, OBJECT, requireOptions, TEXT, TIMEOUT, type Rule } from '../../base/options.js';
import { type Actor, type AnyCatalogEntry, type Contract, type Device, type Silo } from '../../index.js';
import { kernelStage, messageStage } from './device-stages.js';
import { batchStage, flatStage, parallelStage } from './flow-stages.js';
import { runStages } from './run.js';
import { andThen, DROPPED, stepStage, type Stage } from './stage.js';
import type { Pipeline, PipelineRunOptions, Source, StageContext, StageMetrics } from './types.js';

type Callback = (item: unknown, context: StageContext) => unknown;

const DEVICE_RULES: Record<string, Rule> = {
  from: OBJECT,
  keep: [(value) => Array.isArray(value) && value.every(TEXT[0]), "an array of fields' names"],
};

/**
 * A pipeline with no stages yet. Kernels need a device or a silo, and messages a silo.
 *
 * @example
 * const prices = pipeline<Order>(device).batch(4096).kernel(convert, { constants: { rate }, keep: ['id'] }).flat();
 * for await (const { id, euros } of prices.stream(orders)) console.log(id, euros);
 */
export function pipeline<In>(on?: Device | Silo): Pipeline<In, In> {
  if (on !== undefined && !(OBJECT[0](on) && ('allocate' in on || 'many' in on)))
    throw invalidArgument(`pipeline() got ${describe(on)}. Pass an open device, a silo, or nothing.`);
  return new Builder(on, []) as never;
}

class Builder {
  readonly #on: Device | Silo | undefined;
  readonly #stages: readonly Stage[];
  readonly #metrics = new Map<Stage, StageMetrics>();

  constructor(on: Device | Silo | undefined, stages: readonly Stage[]) {
    this.#on = on;
    this.#stages = stages;
    const all = (some: readonly Stage[]): Stage[] => some.flatMap((stage) => [stage, ...all(stage.inner ?? [])]);
    for (const stage of all(stages))
      this.#metrics.set(stage, { name: stage.name, kind: stage.kind, received: 0, emitted: 0, failed: 0, busyMs: 0 });
  }

  transform(fn: Callback, options?: object): Builder {
    return this.#calling('transform', fn, options, (result) => result);
  }

  filter(test: Callback, options?: object): Builder {
    return this.#calling('filter', test, options, (passes, item) => (passes ? item : DROPPED));
  }

  tap(fn: Callback, options?: object): Builder {
    return this.#calling('tap', fn, options, (_, item) => item);
  }

  batch(size: number, options?: object): Builder {
    check(size, COUNT, 'batch()');
    const { name = 'batch', waitMs = Infinity } = optionsOf<{ waitMs?: number }>('batch', options, { waitMs: TIMEOUT });
    return this.#with(batchStage(name, size, waitMs));
  }

  flat(options?: object): Builder {
    return this.#with(flatStage(optionsOf('flat', options).name ?? 'flat'));
  }

  parallel(concurrency: number, build: (stages: Builder) => unknown, options?: object): Builder {
    check(concurrency, COUNT, 'parallel()');
    check(build, FUNCTION, 'parallel()');
    const inner = build(new Builder(this.#on, []));
    if (!(inner instanceof Builder))
      throw invalidArgument(
        `The function of parallel() gave ${describe(inner)}. Write (stages) => stages.transform(…).`,
      );
    return this.#with(parallelStage(optionsOf('parallel', options).name ?? 'parallel', concurrency, inner.#stages));
  }

  kernel(entry: AnyCatalogEntry, options?: object): Builder {
    const on = this.#on;
    if (!on) throw invalidArgument('A kernel stage needs a device. Start with pipeline(device).');
    if (typeof entry?.on !== 'function')
      throw invalidArgument(`kernel() got ${describe(entry)}. Pass an entry of a catalog.`);
    const checked = optionsOf('kernel', options, { ...DEVICE_RULES, constants: OBJECT });
    return this.#with(kernelStage('many' in on ? on.device : on, entry, checked));
  }

  message(type: Actor<Contract>, message: string, options?: object): Builder {
    const on = this.#on;
    if (!on || !('many' in on)) throw invalidArgument('A message stage needs a silo. Start with pipeline(silo).');
    if (!type?.contract) throw invalidArgument(`message() got ${describe(type)}. Pass a type of actor.`);
    const checked = optionsOf('message', options, { ...DEVICE_RULES, onError: FUNCTION });
    return this.#with(messageStage(on, type, message, checked));
  }

  async run(input: unknown, options?: PipelineRunOptions): Promise<unknown> {
    const results = await this.runAll([input], options);
    if (results.length <= 1) return results[0];
    throw invalidArgument(`This input gave ${results.length} results, and run() gives one. Use runAll([input]).`);
  }

  async runAll(inputs: Source<unknown>, options?: PipelineRunOptions): Promise<unknown[]> {
    const results: unknown[] = [];
    for await (const result of this.stream(inputs, options)) results.push(result);
    return results;
  }

  async drain(inputs: Source<unknown>, options?: PipelineRunOptions): Promise<void> {
    const results = this.stream(inputs, options);
    while (!(await results.next()).done);
  }

  stream(inputs: Source<unknown>, options?: PipelineRunOptions): AsyncGenerator<unknown, void> {
    return runStages(this.#stages, (stage) => this.#metrics.get(stage)!, inputs, options);
  }

  metrics(): StageMetrics[] {
    return Array.from(this.#metrics.values(), (metrics) => ({ ...metrics }));
  }

  #with(stage: Stage): Builder {
    return new Builder(this.#on, [...this.#stages, stage]);
  }

  #calling(
    kind: Stage['kind'],
    fn: Callback,
    options: object | undefined,
    outputOf: (result: unknown, item: unknown) => unknown,
  ): Builder {
    check(fn, FUNCTION, `${kind}()`);
    const { name = kind } = optionsOf(kind, options);
    const step: Callback = (item, { signal }) => andThen(fn(item, { signal }), (result) => outputOf(result, item));
    return this.#with(stepStage({ name, kind }, step));
  }
}

function check(value: unknown, [test, wanted]: Rule, what: string): void {
  if (!test(value)) throw invalidArgument(`${what} got ${describe(value)}. Pass ${wanted}.`);
}

const optionsOf = <T = object>(
  kind: string,
  options: object = {},
  rules: Record<string, Rule> = {},
): T & { name?: string } => requireOptions(options, `${kind}()`, { name: TEXT, ...rules }) as never;
