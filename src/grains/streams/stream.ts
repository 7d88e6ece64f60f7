import { CALL_RULES, type CallOptions } from '../../base/deadline.js';
import { describe } from '../../base/describe.js';
import { invalidArgument } from '../../base/errors.js';
import { COUNT, FLAG, requireOptions, SIGNAL, TEXT, TIMEOUT } from '../../base/options.js';
import { iteratorOf, iteratorOnceOpen, type Iteration } from '../../log/iteration.js';
import { actorShapeOf } from '../../schema/actor.js';
import { requireEvent } from '../../schema/contract.js';
import { notTransactional, requireName } from '../checks.js';
import type { Origin } from '../sender.js';
import { chunksOf } from './chunk.js';
import type { ReadRequest } from './gathering.js';
import type { StreamAccess } from './streams.js';
import type { Gathered, GatherOptions, ReadOptions, Stream, StreamSource, Subscription } from './types.js';

/** Runs an action in order with the others, loading the streams' code first if need be. */
export type WithStreams = <T>(action: (streams: StreamAccess) => T) => T | Promise<Awaited<T>>;

const READ_RULES = { consumer: TEXT, signal: SIGNAL, bufferBytes: COUNT };
const GATHER_RULES = { ...READ_RULES, maxItems: COUNT, waitMs: TIMEOUT, drain: SIGNAL, borrow: FLAG, keepOpen: FLAG };

/** Ends a reader whose iterator has been collected. It would hold publishers back for good, and keep its consumer's name. */
const unreachable = new FinalizationRegistry<Iteration | Promise<Iteration>>((opened) => {
  Promise.resolve(opened).then(
    (reader) => reader.closeWhenIdle(),
    () => {},
  );
});

function checkReadOptions(method: ReadRequest['method'], given: unknown = {}): ReadOptions {
  const options = requireOptions<ReadOptions>(given, `${method}()`, method === 'gather' ? GATHER_RULES : READ_RULES);
  if (options.consumer !== undefined) requireName(options.consumer, "A consumer's name");
  return options;
}

/** The stream that the arguments of `silo.stream()` name. */
export const streamOf = ([name, event]: unknown[], withStreams: WithStreams, events: EventSources, origin?: Origin) =>
  event === undefined ? new NamedStream(name, withStreams, origin) : new EventStream(name, event, events);

/** What named streams and actors' events have in common. */
abstract class Source implements StreamSource<unknown> {
  abstract items(options?: ReadOptions): AsyncIterableIterator<unknown>;
  abstract batches(options?: ReadOptions): AsyncIterableIterator<unknown[]>;
  abstract forget(consumer: string): Promise<void>;

  [Symbol.asyncIterator](): AsyncIterator<unknown> {
    return this.items();
  }

  subscribe(handler: (item: unknown) => unknown, options?: ReadOptions): Subscription {
    if (typeof handler !== 'function') throw invalidArgument(`subscribe() got ${describe(handler)}. Pass a function.`);
    const items = this.items(options);
    let [handling, closing] = [false, false];
    const done = (async (): Promise<void> => {
      for await (const item of items) {
        if (closing) return;
        handling = true;
        await handler(item);
        handling = false;
        // Asking for the next item acknowledges this one. The reader is about to end, so the next stays unread.
        if (closing) return void items.next().catch(() => {});
      }
    })();
    const close = (): Promise<void> => {
      closing = true;
      if (!handling) void items.return!();
      return done;
    };
    return { done, close, [Symbol.asyncDispose]: close };
  }
}

/** A handle on a stream. It holds nothing itself. */
export class NamedStream extends Source implements Stream<unknown> {
  readonly name: string;
  readonly #withStreams: WithStreams;
  readonly #origin: Origin | undefined;

  constructor(name: unknown, withStreams: WithStreams, origin: Origin | undefined) {
    super();
    this.name = requireName(name, "A stream's name");
    this.#withStreams = withStreams;
    this.#origin = origin;
  }

  publish(item: unknown, options?: CallOptions): Promise<void> {
    return this.publishAll([item], options);
  }

  publishAll(items: Iterable<unknown>, options?: CallOptions): Promise<void> {
    try {
      if (typeof items !== 'object' || typeof items?.[Symbol.iterator] !== 'function')
        throw invalidArgument(`publishAll() got ${describe(items)}. Pass an array of items, or use publish().`);
      if (options !== undefined) requireOptions(options, 'publish()', CALL_RULES);
      const sender = this.#origin?.sender();
      if (sender?.transaction) throw notTransactional('publish()');
      const chunks = chunksOf(items);
      return this.#withStreams((streams) => streams.publish(this.name, chunks, options, sender));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  items(options?: ReadOptions): AsyncIterableIterator<unknown> {
    return this.#read('items', options);
  }

  batches(options?: ReadOptions): AsyncIterableIterator<unknown[]> {
    return this.#read('batches', options) as AsyncIterableIterator<unknown[]>;
  }

  gather(options: GatherOptions): AsyncIterableIterator<Gathered<unknown>> {
    if (options?.maxItems === undefined || options.waitMs === undefined)
      throw invalidArgument(`gather() got ${describe(options)}. Pass { maxItems, waitMs }.`);
    return this.#read('gather', { ...options }) as AsyncIterableIterator<Gathered<unknown>>;
  }

  async forget(consumer: string): Promise<void> {
    requireName(consumer, "A consumer's name");
    await this.#withStreams((streams) => streams.forget(this.name, consumer));
  }

  #read(method: ReadRequest['method'], given: unknown): AsyncIterableIterator<unknown> {
    const options = checkReadOptions(method, given) as GatherOptions;
    const opened = this.#withStreams((streams) => streams.read(this.name, { method, options, holder: this.#origin }));
    const iterator = iteratorOnceOpen(opened);
    // `next` is watched, and not the iterator, since a user may keep only that function.
    unreachable.register(iterator.next, opened);
    return iterator;
  }
}

/** Where actors' events come from. */
export interface EventSources {
  open(type: unknown, event: string, options: ReadOptions): AsyncIterable<unknown>;
  forget(type: unknown, event: string, consumer: string): Promise<void>;
}

/** An actor type's events, as a stream whose items are batches of them. */
export class EventStream extends Source {
  readonly actorName: string;
  readonly event: string;
  readonly #type: unknown;
  readonly #sources: EventSources;

  constructor(type: unknown, event: unknown, sources: EventSources) {
    super();
    this.actorName = actorShapeOf(type).name;
    this.event = requireEvent(actorShapeOf(type), event);
    this.#type = type;
    this.#sources = sources;
  }

  items(options?: ReadOptions): AsyncIterableIterator<unknown> {
    const { consumer, signal } = checkReadOptions('items', options);
    const feed = this.#sources.open(this.#type, this.event, { consumer, signal });
    return feed[Symbol.asyncIterator]() as AsyncIterableIterator<unknown>;
  }

  async forget(consumer: string): Promise<void> {
    await this.#sources.forget(this.#type, this.event, requireName(consumer, "A consumer's name"));
  }

  batches(options?: ReadOptions): AsyncIterableIterator<unknown[]> {
    const items = this.items(options);
    return iteratorOf(
      () => items.next().then((step) => (step.done ? step : { value: [step.value], done: false })),
      () => items.return!() as Promise<IteratorResult<unknown[]>>,
    );
  }
}
