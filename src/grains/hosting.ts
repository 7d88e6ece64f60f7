import { Lifecycle } from '../base/lifecycle.js';
import type { PendingCall } from '../base/pending-call.js';
import type { ClockKind } from '../storage/stored-time.js';
import { requireGrainClass } from './checks.js';
import { GrainScope } from './grain-scope.js';
import type { Host, HostedGrains, SiloParts } from './host.js';
import { References, type GrainAccess } from './reference.js';
import type { Origin } from './sender.js';
import { streamOf, type WithStreams } from './streams/stream.js';
import type { Hosted } from './types.js';

/** The grains, streams and transactions of a silo with no cluster. If it has no grains, the host loads at its first use. */
export class Grains implements GrainAccess {
  readonly scope = new GrainScope();
  readonly #hosted: HostedGrains;
  #parts!: SiloParts;
  #host: Host | undefined;
  #loading: Promise<Host> | undefined;
  /** What was asked for while the host was loading. */
  readonly #early: ((host: Host) => void)[] = [];
  readonly #lifecycle = new Lifecycle();

  constructor(hosted: readonly Hosted[], options: unknown, clockKind?: ClockKind) {
    const classes = hosted.filter((entry) => typeof entry === 'function').map(requireGrainClass);
    const actors = hosted.flatMap((entry) => (typeof entry === 'function' ? [] : [entry.type]));
    this.#hosted = { classes, actors, options, clockKind };
  }

  get hasClasses(): boolean {
    return this.#hosted.classes.length > 0;
  }

  /** Call it once the silo's actors answer, since a reminder may use them at once. */
  async start(parts: SiloParts): Promise<void> {
    this.#parts = parts;
    if (this.#hosted.classes.length > 0 || this.#hosted.options !== undefined) await (this.#loading = this.#load());
  }

  get(type: unknown, key: unknown, options: unknown, origin?: Origin): object {
    return (this.#host?.references ?? new References()).get(type, key, options, origin);
  }

  stream(args: unknown[], origin?: Origin): object {
    return streamOf(args, this.#withStreams, this.#parts.silo.eventSources, origin);
  }

  async transaction([work, options]: unknown[], origin?: Origin): Promise<unknown> {
    return this.#withHost((host) => host.transactions.run(work, options, origin));
  }

  advance(toMs: number, call: PendingCall<void>): void {
    const ticks = this.#host!.manualTicks;
    if (this.scope.isInside) return void ticks.advanceLater(toMs).then(call.resolve, call.reject);
    ticks
      .advance(toMs, () => call.isOver)
      .then((hasArrived) => (hasArrived ? call.resolve() : call.cancel('stopped')), call.reject);
  }

  stop(): Promise<void> | undefined {
    void this.#lifecycle.close();
    return this.#onceLoaded((host) => host.stop());
  }

  close(): void {
    void this.#onceLoaded((host) => void host.close());
  }

  /** Runs an action on the host, if there is one or one is loading. */
  #onceLoaded(action: (host: Host) => Promise<void> | undefined): Promise<void> | undefined {
    return this.#host ? action(this.#host) : this.#loading?.then(action, () => {});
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
    const host = new Host({ ...this.#hosted, ...this.#parts, grains: this });
    await host.load();
    this.#host = host;
    host.start();
    for (const action of this.#early.splice(0)) action(host);
    return host;
  }
}
