import type { PortSilo } from '../../actors/client.js';
import { every, sleep } from '../../base/clock.js';
import { watch } from '../../base/deadline.js';
import type { Activation } from '../../grains/activation.js';
import type { Host } from '../../grains/host.js';
import { loadHost } from '../../grains/load.js';
import { censusOf } from '../../grains/observe.js';
import type { Store } from '../../storage/store.js';
import { answerOf, type Envelope, type Reply, type Shard } from '../links/envelope.js';
import type { ClusterNetwork } from '../links/network.js';
import { RequestStore } from '../links/request-store.js';
import { CallRunner } from './call-runner.js';
import { CycleSearch } from './cycles.js';
import { GrainCaller, isOfGrains } from './grain-caller.js';
import { Participant } from './participant.js';
import type { Census, GrainShardRequest } from './requests.js';

const PATROL_MS = 250;
/** How long a shard that is being handed over waits for its running methods, before and after it stops its host. */
export const GRAIN_LIMITS = { handoverMs: 5000 };
/** How long it holds new calls up for a move that can as well be made later. */
const PAUSE_MS = 1000;

/** Its hook has a deadline of its own, past which a stopping host discards it. */
const canDeactivate = ({ phase, running, mailbox }: Activation): boolean =>
  phase === 'deactivating' || (phase === 'active' && running.length === 0 && !mailbox.holder);

export interface GrainShardParts {
  readonly name: string;
  readonly member: ClusterNetwork;
  readonly store: Store;
  readonly classes: readonly unknown[];
  /** The silo's types of actor, and its `grains` options. */
  readonly actors: readonly { readonly name: string }[];
  readonly options: unknown;
  /** The silo as this shard's grains see it, with a port to actors of its own. */
  siloWith(grains: GrainCaller): PortSilo;
}

/** A host with a slice of some classes' keys. Its grains have callers of their own, which end with it. */
export class GrainShard implements Shard {
  readonly host: Host;
  readonly #requestStore: RequestStore;
  readonly #client: PortSilo;
  readonly #grains: GrainCaller;
  readonly #participant: Participant;
  readonly #calls: CallRunner;
  readonly #cycles: CycleSearch;
  readonly #stopPatrol: () => void;
  readonly #abandoned = new AbortController();
  readonly #running = new Set<Promise<unknown>>();
  /** Whose requests it takes. */
  #audience: 'no-one' | 'all' | 'grains' | 'own-grains' = 'no-one';
  #closing: Promise<void> | undefined;

  static async open(parts: GrainShardParts): Promise<GrainShard> {
    const { member, store } = parts;
    const grains: GrainCaller = new GrainCaller(member, () => client.eventSources, store);
    const client = parts.siloWith(grains);
    const abroad = {
      streams: grains.streams,
      referenceClass: grains.referenceClass.bind(grains),
      confirm: () => store.commit([]),
    };
    const surroundings = {
      silo: client,
      events: client.eventSources,
      store,
      abroad,
      clock: member.clock,
      random: member.random,
      telemetry: member.telemetry,
    };
    const host = await loadHost(parts.classes, parts.actors, parts.options, surroundings, grains);
    const shard = new GrainShard(parts, host, await RequestStore.open(store, member.clock), client, grains);
    await shard.#participant.load();
    // It has to answer as a home meanwhile, or two shards could each wait for the other.
    shard.#participant.recover().then(
      () => shard.#start(),
      () => {},
    );
    return shard;
  }

  private constructor(
    { name, member }: GrainShardParts,
    host: Host,
    requestStore: RequestStore,
    client: PortSilo,
    grains: GrainCaller,
  ) {
    this.host = host;
    this.#requestStore = requestStore;
    this.#client = client;
    this.#grains = grains;
    this.#participant = new Participant({
      host,
      member,
      requestSender: grains.requestSender,
      signal: this.#abandoned.signal,
    });
    this.#calls = new CallRunner(name, host, this.#participant, this.#abandoned.signal);
    this.#cycles = new CycleSearch(name, host, member, this.#participant, this.#calls.callers);
    this.#stopPatrol = every(member.clock, PATROL_MS, () => (this.#participant.sweep(), void this.#cycles.patrol()));
  }

  async receive(envelope: Envelope): Promise<Reply> {
    const request = envelope.request as GrainShardRequest;
    if (this.#abandoned.signal.aborted) return 'again';
    if (request.op === 'waits') return { value: this.#cycles.waits() };
    if (request.op === 'census') return answerOf(() => this.#census(request.type, request.key));
    if (request.op === 'cancel') return { value: this.#calls.cancel(request.name) };
    if (request.op === 'resolve')
      return this.#participant.resolve(request.tag).then(
        (value) => ({ value }),
        () => 'again',
      );
    const reply = this.#requestStore.receive(envelope, this.#listensTo(envelope.from), (ticket) => {
      if (request.op === 'grain') return this.#calls.run(request, ticket, envelope);
      if (request.op === 'finish') return this.#participant.finish(request.run);
      // A vote or an abort must not overtake its run's calls.
      return request.op === 'skip'
        ? undefined
        : Promise.resolve(this.#calls.marked).then(() => this.#participant.vote(request, ticket.receipt));
    });
    this.#running.add(reply);
    return reply.finally(() => this.#running.delete(reply));
  }

  async pause(): Promise<boolean> {
    if (this.#audience !== 'all' || (await this.#finishCalls(PAUSE_MS))) return true;
    if (!this.#closing) this.#audience = 'all';
    return false;
  }

  windDown(): boolean {
    if (this.#audience === 'no-one' || this.#closing || this.#abandoned.signal.aborted) return true;
    this.#audience = 'grains';
    void this.host.stopUpkeep();
    if (this.#running.size === 0) this.host.collector.retireIdle();
    return this.#running.size + this.host.collector.count === 0;
  }

  stop(): Promise<void> {
    return (this.#closing ??= this.#handOver().finally(() => this.close()));
  }

  async close(): Promise<void> {
    this.#abandoned.abort();
    this.#stopPatrol();
    this.#requestStore.refuseAll();
    this.#client.close();
    void this.#client.drain();
    const wasStopping = this.host.stopping;
    this.host.cutOff();
    if (!wasStopping) void this.host.stop();
  }

  async #census(type: string, key: string | undefined): Promise<Census> {
    const { activeCount, stateOf } = censusOf(this.host);
    return { active: activeCount(type), state: key === undefined ? undefined : await stateOf(type, key) };
  }

  #start(): void {
    if (this.#closing || this.#abandoned.signal.aborted) return;
    this.#audience = 'all';
    this.host.start();
  }

  #listensTo(from: string): boolean {
    const audience = this.#audience;
    return (
      audience === 'all' ||
      (audience === 'grains' && isOfGrains(from)) ||
      (audience === 'own-grains' && from === this.#grains.requestSender.name)
    );
  }

  #inTime(work: Promise<unknown>, limitMs = GRAIN_LIMITS.handoverMs): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const { signal } = this.#abandoned;
      if (signal.aborted) resolve(false);
      const end = (isDone: boolean): void => (unwatch(), resolve(isDone));
      const unwatch = watch(this.host.clock, { timeoutMs: limitMs, signal }, () => end(false));
      work.then(
        () => end(true),
        (error: unknown) => (unwatch(), reject(error)),
      );
    });
  }

  #finishCalls(limitMs: number): Promise<boolean> {
    // They may need others' grains to call back.
    this.#audience = 'grains';
    this.#participant.sweep(true);
    return this.#inTime(Promise.all(this.#running), limitMs);
  }

  async #handOver(): Promise<void> {
    if (this.#audience === 'no-one') return;
    const isQuiet = await this.#finishCalls(GRAIN_LIMITS.handoverMs);
    this.#audience = 'own-grains';
    if (!isQuiet) {
      this.#calls.withdrawWaiting();
      await new Promise<void>((resume) => this.host.clock.immediate(resume));
      if (!(await this.#inTime(this.#requestStore.saved(), Infinity))) return;
    }
    await this.#inTime(this.#freeGrains());
    if (this.#abandoned.signal.aborted) return;
    const { collector } = this.host;
    const present = [...collector.activations()];
    const stopping = this.host
      .stop()
      .then(() => Promise.all(this.#running))
      .then(() => this.#client.drain());
    // A grain may save only as it deactivates, so none is cut off for being slow, or for another's endless method.
    while (!(await this.#inTime(stopping)) && !this.#abandoned.signal.aborted && present.some(canDeactivate))
      collector.retireIdle();
  }

  /** A host cannot stop while transactions hold its grains. */
  async #freeGrains(): Promise<void> {
    const isHeld = (): boolean =>
      [...this.#participant.shares.values()].some(({ held, phase }) => held.size > 0 || phase === 'open');
    for (this.#participant.sweep(true); isHeld() && !this.#abandoned.signal.aborted; this.#participant.sweep(true))
      await sleep(this.host.clock, 5);
  }
}
