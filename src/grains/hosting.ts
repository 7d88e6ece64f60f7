import type { Clock } from '../base/clock.js';
import { stopped } from '../base/lifecycle.js';
import type { Random } from '../base/random.js';
import { actorShapeOf } from '../schema/actor.js';
import { requireEvent } from '../schema/contract.js';
import type { Store } from '../storage/store.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { requireGrainClass } from './checks.js';
import type { Abroad, Host } from './host.js';
import { unhostedReference, type Origin } from './reference.js';
import { EventStream, NamedStream, type EventSources, type WithStreams } from './streams/stream.js';
import type { Hosted, Silo } from './types.js';

export interface Surroundings {
  readonly silo: Silo;
  readonly events: EventSources;
  /** The silo's durable store, which its owner closes after `stop`. With none, everything is kept in memory. */
  readonly store?: Store;
  readonly clock?: Clock;
  readonly random?: Random;
  readonly abroad?: Abroad;
  readonly telemetry?: Telemetry;
}

/** How a silo or a client reaches grains, streams and transactions. `origin` is the grain or transaction that asks. */
export interface GrainAccess {
  get(type: unknown, key: unknown, options: unknown, origin?: Origin): object;
  stream(args: unknown[], origin?: Origin): object;
  transaction(args: unknown[], origin?: Origin): Promise<unknown>;
  /** Finishes what has been asked for. It never rejects, and gives nothing if there is nothing to wait for. */
  stop(): Promise<void> | undefined;
  /** Makes `stop` give up on whatever is left. */
  close(): void;
}

export function streamOf(
  [name, event]: unknown[],
  withStreams: WithStreams,
  events: EventSources,
  origin?: Origin,
): object {
  if (event === undefined) return new NamedStream(name, withStreams, origin);
  return new EventStream(name, requireEvent(actorShapeOf(name), event), events);
}

/** All that a silo knows of its grains, streams and transactions. With no grains, their code loads at its first use. */
export class Grains implements GrainAccess {
  readonly #classes: readonly unknown[];
  readonly #actors: readonly { readonly name: string }[];
  readonly #options: unknown;
  #surroundings!: Surroundings;
  #host: Host | undefined;
  #loading: Promise<Host> | undefined;
  /** What was asked for while the host was loading. */
  readonly #early: ((host: Host) => void)[] = [];
  #stopping = false;

  constructor(hosted: readonly Hosted[], options: unknown) {
    this.#classes = hosted.filter((entry) => typeof entry === 'function').map(requireGrainClass);
    this.#actors = hosted.flatMap((entry) => (typeof entry === 'function' ? [] : [entry.type]));
    this.#options = options;
  }

  /** The silo's actors already answer. */
  async start(surroundings: Surroundings): Promise<void> {
    this.#surroundings = surroundings;
    if (this.#classes.length > 0 || this.#options !== undefined) await (this.#loading = this.#load());
  }

  get(type: unknown, key: unknown, options: unknown, origin?: Origin): object {
    if (this.#host) return this.#host.get(type, key, options, origin);
    return new (unhostedReference(requireGrainClass(type).id))(key, undefined, origin);
  }

  stream(args: unknown[], origin?: Origin): object {
    return streamOf(args, this.#withStreams, this.#surroundings.events, origin);
  }

  async transaction([work, options]: unknown[], origin?: Origin): Promise<unknown> {
    return this.#withHost((host) => host.transactions.run(work, options, origin));
  }

  stop(): Promise<void> | undefined {
    this.#stopping = true;
    return this.#host?.stop() ?? this.#loading?.then((host) => host.stop(), ignore);
  }

  close(): void {
    this.#host?.cutOff();
  }

  readonly #withStreams: WithStreams = (action) => this.#withHost((host) => action(host.streams));

  #withHost<T>(action: (host: Host) => T): T | Promise<Awaited<T>> {
    if (this.#host) return action(this.#host);
    if (this.#stopping) throw stopped('A stream or a transaction');
    return new Promise((resolve, reject) => {
      this.#early.push((host) => void new Promise((settle) => settle(action(host))).then(resolve as never, reject));
      (this.#loading ??= this.#load()).catch(reject);
    });
  }

  async #load(): Promise<Host> {
    const { loadHost } = await import('./load.js');
    const host = await loadHost(this.#classes, this.#actors, this.#options, this.#surroundings, this);
    this.#host = host;
    host.start();
    for (const action of this.#early.splice(0)) action(host);
    return host;
  }
}

const ignore = (): void => {};
