import type { PortSilo } from '../../actors/client.js';
import { every, sleep } from '../../base/clock.js';
import { watch } from '../../base/deadline.js';
import { Lifecycle } from '../../base/lifecycle.js';
import type { Activation } from '../../grains/activation.js';
import { IDLE_AT_STOP_MS, Host, MAX_STOP_ROUNDS, type HostedGrains } from '../../grains/host.js';
import type { Store } from '../../storage/store.js';
import { answerOf, type Envelope, type Reply, type Shard } from '../links/envelope.js';
import type { ClusterNetwork } from '../links/network.js';
import { RequestStore } from '../links/request-store.js';
import { Branches } from './branches.js';
import { CallRunner } from './call-runner.js';
import { CycleSearch } from './cycles.js';
import { GrainCaller, isOfGrains } from './grain-caller.js';
import type { GrainAdvanceRequest, GrainSummary, GrainShardRequest } from './requests.js';

const SWEEP_MS = 250;
/** How long a shard that is being handed over waits for its running methods, before and after it stops its host. */
export const GRAIN_LIMITS = { handoverMs: 5000 };
/** How long a shard holds new calls up for a move that could also be made later. */
const PAUSE_MS = 1000;
/** How many batches of ticks one request runs, which bounds the work for a caller that has given up. */
const BATCHES_PER_ADVANCE = 256;

/** Whether a handover should wait for a grain. An `onDeactivate` has its own deadline, past which the host closes it. */
const canDeactivate = ({ phase, running, mailbox }: Activation): boolean =>
  phase === 'deactivating' || (phase === 'active' && running.length === 0 && !mailbox.lockedBy);

export interface GrainShardParts extends HostedGrains {
  readonly name: string;
  readonly member: ClusterNetwork;
  readonly store: Store;
  /** Makes the silo that this shard's grains see, which has its own port to actors. */
  siloWith(grains: GrainCaller): PortSilo;
}

/** A grain host for one slice of some classes' keys. Its grains call out through a client that ends with the shard. */
export class GrainShard implements Shard {
  readonly #host: Host;
  readonly #requestStore: RequestStore;
  readonly #client: PortSilo;
  readonly #grains: GrainCaller;
  readonly #branches: Branches;
  readonly #runner: CallRunner;
  readonly #cycles: CycleSearch;
  readonly #lifecycle = new Lifecycle();
  readonly #closed = new AbortController();
  readonly #running = new Set<Promise<unknown>>();
  /** Whose requests it takes. It takes none until it has recovered its prepared transactions. */
  #accepts: 'none' | 'all' | 'grains' | 'own-grains' = 'none';

  static async open(parts: GrainShardParts): Promise<GrainShard> {
    const shard = new GrainShard(parts, await RequestStore.open(parts.store, parts.member.clock));
    await shard.#lifecycle.closeOnError(() => shard.#host.load().then(() => shard.#branches.load()));
    // Recovery is not awaited: this shard must answer as a home meanwhile, or two shards could wait for each other.
    shard.#branches.recover().then(
      () => shard.#start(),
      () => {},
    );
    return shard;
  }

  private constructor({ name, member, siloWith, ...parts }: GrainShardParts, requestStore: RequestStore) {
    const [{ clock, random, telemetry }, { store }] = [member, parts];
    const grains: GrainCaller = (this.#grains = new GrainCaller(member, () => silo.eventSources, store));
    const silo = (this.#client = siloWith(grains));
    const host = (this.#host = new Host({ ...parts, silo, grains, remoteGrains: grains, clock, random, telemetry }));
    this.#requestStore = requestStore;
    const [closed, isTraced] = [this.#closed.signal, telemetry.tracer !== undefined];
    this.#branches = new Branches({ store, calls: host.calls, access: grains, closed });
    this.#runner = new CallRunner({ shard: name, host, branches: this.#branches, isTraced, closed });
    this.#cycles = new CycleSearch(name, host.calls, grains);
    const stopSweeping = every(clock, SWEEP_MS, () => (this.#branches.sweep(), void this.#cycles.search()));
    // A stopping silo waits for its calls first. If one is slow, that must not cost the idle grains their onDeactivate.
    const stopDeactivating = every(clock, IDLE_AT_STOP_MS, () => {
      if (grains.silo.caller?.isRunning === false) host.collector.deactivateIdle();
    });
    // One step, so that nothing is answered or run in between.
    this.#lifecycle.defer(() => {
      this.#closed.abort();
      stopSweeping();
      stopDeactivating();
      requestStore.close();
      silo.rejectCalls();
      void silo.drain();
      host.close();
    });
  }

  async receive(envelope: Envelope): Promise<Reply> {
    const request = envelope.request as GrainShardRequest;
    if (this.#lifecycle.isClosed) return 'again';
    if (request.op === 'waits') return { value: this.#cycles.waits() };
    if (request.op === 'census') return answerOf(() => this.#summaryOf(request.type, request.key));
    if (request.op === 'cancel') return { value: this.#runner.cancel(request.name) };
    if (request.op === 'resolve')
      return this.#branches.resolve(request.tag).then(
        (value) => ({ value }),
        () => 'again',
      );
    const reply = this.#requestStore.receive(envelope, this.#acceptsFrom(envelope.from), (ticket) => {
      if (request.op === 'grain') return this.#runner.run(request, ticket, envelope);
      if (request.op === 'finish') return this.#branches.finish(request.run);
      if (request.op === 'advance') return this.#advance(request);
      if (request.op === 'skip') return undefined;
      // A vote or an abort must not overtake its attempt's calls.
      return Promise.resolve(this.#runner.lastBegun).then(() => this.#branches.vote(request, ticket.receipt));
    });
    this.#running.add(reply);
    return reply.finally(() => this.#running.delete(reply));
  }

  async pause(): Promise<boolean> {
    if (this.#accepts !== 'all' || (await this.#finishCalls(PAUSE_MS))) return true;
    if (this.#lifecycle.isRunning) this.#accepts = 'all';
    return false;
  }

  windDown(): boolean {
    if (this.#accepts === 'none' || !this.#lifecycle.isRunning) return true;
    this.#accepts = 'grains';
    void this.#host.stopBackgroundCalls();
    if (this.#running.size === 0) this.#host.collector.deactivateIdle();
    return this.#running.size + this.#host.collector.count === 0;
  }

  stop(): Promise<void> {
    return this.#lifecycle.stop(() => this.#handOver());
  }

  close(): Promise<void> {
    return this.#lifecycle.close();
  }

  /** It pauses once the shard starts to move, and the next owner is asked for the rest. */
  async #advance({ toMs, waits }: GrainAdvanceRequest): Promise<boolean> {
    const ticks = this.#host.manualTicks;
    if (!waits) return ticks.advanceLater(toMs).then(() => true);
    let batches = 0;
    return ticks.advance(toMs, () => batches++ === BATCHES_PER_ADVANCE || this.#accepts !== 'all');
  }

  async #summaryOf(type: string, key: string | undefined): Promise<GrainSummary> {
    const { activeCount, stateOf } = this.#host.view;
    return { active: activeCount(type), state: key === undefined ? undefined : await stateOf(type, key) };
  }

  #start(): void {
    if (!this.#lifecycle.isRunning) return;
    this.#accepts = 'all';
    this.#host.start();
  }

  #acceptsFrom(sender: string): boolean {
    if (this.#accepts === 'own-grains') return sender === this.#grains.name;
    return this.#accepts === 'all' || (this.#accepts === 'grains' && isOfGrains(sender));
  }

  /** Gives whether the work finished before the limit, and before the shard closed. */
  #finishesInTime(work: Promise<unknown>, timeoutMs = GRAIN_LIMITS.handoverMs): Promise<boolean> {
    const { signal } = this.#closed;
    return new Promise((resolve, reject) => {
      if (signal.aborted) resolve(false);
      const unwatch = watch(this.#grains.member.clock, { timeoutMs, signal }, () => (unwatch(), resolve(false)));
      void work.then(() => resolve(true), reject).finally(unwatch);
    });
  }

  #finishCalls(timeoutMs?: number): Promise<boolean> {
    // The running calls may need other shards' grains to call back.
    this.#accepts = 'grains';
    this.#branches.sweep(true);
    return this.#finishesInTime(Promise.all(this.#running), timeoutMs);
  }

  async #handOver(): Promise<void> {
    if (this.#accepts === 'none') return;
    const isQuiet = await this.#finishCalls();
    this.#accepts = 'own-grains';
    if (!isQuiet) {
      this.#runner.withdrawWaiting();
      await new Promise<void>((resume) => this.#grains.member.clock.immediate(resume));
      if (!(await this.#finishesInTime(this.#requestStore.saved(), Infinity))) return;
    }
    await this.#finishesInTime(this.#releaseLocks());
    if (!this.#lifecycle.isClosed) await this.#stopHost();
  }

  /** A host cannot stop while transactions have locked its grains. */
  async #releaseLocks(): Promise<void> {
    for (this.#branches.sweep(true); this.#branches.isBusy && !this.#lifecycle.isClosed; this.#branches.sweep(true))
      await sleep(this.#grains.member.clock, 5);
  }

  /**
   * A grain may save only in `onDeactivate`, so none is closed for being slow there, or for another's endless method.
   * That holds for the grains that those hooks wake too, up to as many generations as a lone silo's stop allows.
   */
  async #stopHost(): Promise<void> {
    const { collector } = this.#host;
    let generation = [...collector.activations()];
    const stopping = this.#host
      .stop()
      .then(() => Promise.all(this.#running))
      .then(() => this.#client.drain());
    for (
      let round = 1;
      !(await this.#finishesInTime(stopping)) && !this.#lifecycle.isClosed;
      collector.deactivateIdle()
    ) {
      if (generation.some(canDeactivate)) continue;
      generation = [...collector.activations()];
      if (++round > MAX_STOP_ROUNDS || !generation.some(canDeactivate)) return;
    }
  }
}
