import { Lifecycle } from '../base/lifecycle.js';
import { actorShapeOf } from '../schema/actor.js';
import { requireEvent } from '../schema/contract.js';
import { requireGrainClass } from './checks.js';
import type { Host, Surroundings } from './host.js';
import { References, type GrainAccess, type Origin } from './reference.js';
import { EventStream, NamedStream, type EventSources, type WithStreams } from './streams/stream.js';
import type { Hosted } from './types.js';

/** The stream that the arguments of `silo.stream()` name. */
export function streamOf(
  [name, event]: unknown[],
  withStreams: WithStreams,
  events: EventSources,
  origin?: Origin,
): object {
  if (event === undefined) return new NamedStream(name, withStreams, origin);
  return new EventStream(name, requireEvent(actorShapeOf(name), event), events);
}

/** The grains, streams and transactions of a silo with no cluster. If it has no grains, the host loads at its first use. */
export class Grains implements GrainAccess {
  readonly #classes: readonly unknown[];
  readonly #actors: readonly { readonly name: string }[];
  readonly #options: unknown;
  #surroundings!: Surroundings;
  #host: Host | undefined;
  #loading: Promise<Host> | undefined;
  /** What was asked for while the host was loading. */
  readonly #early: ((host: Host) => void)[] = [];
  readonly #lifecycle = new Lifecycle();

  constructor(hosted: readonly Hosted[], options: unknown) {
    this.#classes = hosted.filter((entry) => typeof entry === 'function').map(requireGrainClass);
    this.#actors = hosted.flatMap((entry) => (typeof entry === 'function' ? [] : [entry.type]));
    this.#options = options;
  }

  /** Call it once the silo's actors answer, since a reminder may use them at once. */
  async start(surroundings: Surroundings): Promise<void> {
    this.#surroundings = surroundings;
    if (this.#classes.length > 0 || this.#options !== undefined) await (this.#loading = this.#load());
  }

  get(type: unknown, key: unknown, options: unknown, origin?: Origin): object {
    return (this.#host?.references ?? new References()).get(type, key, options, origin);
  }

  stream(args: unknown[], origin?: Origin): object {
    return streamOf(args, this.#withStreams, this.#surroundings.events, origin);
  }

  async transaction([work, options]: unknown[], origin?: Origin): Promise<unknown> {
    return this.#withHost((host) => host.transactions.run(work, options, origin));
  }

  stop(): Promise<void> | undefined {
    void this.#lifecycle.close();
    return (
      this.#host?.stop() ??
      this.#loading?.then(
        (host) => host.stop(),
        () => {},
      )
    );
  }

  close(): void {
    this.#host?.close();
  }

  readonly #withStreams: WithStreams = (action) => this.#withHost((host) => action(host.streams));

  #withHost<T>(action: (host: Host) => T): T | Promise<Awaited<T>> {
    if (this.#host) return action(this.#host);
    this.#lifecycle.requireRunning('A stream or a transaction');
    return new Promise((resolve, reject) => {
      this.#early.push((host) => void new Promise((settle) => settle(action(host))).then(resolve as never, reject));
      (this.#loading ??= this.#load()).catch(reject);
    });
  }

  async #load(): Promise<Host> {
    const { Host } = await import('./host.js');
    const parts = { ...this.#surroundings, actors: this.#actors, options: this.#options, grains: this };
    const host = (this.#host = await Host.open(this.#classes, parts));
    host.start();
    for (const action of this.#early.splice(0)) action(host);
    return host;
  }
}
