import { clearInterval, setInterval } from 'node:timers';
import { setTimeout } from 'node:timers/promises';
import type { WorkOrder } from '../../device/work-order.js';
import { GpuActorsError } from '../../schema/errors.js';
import type { Silo } from '../../silo/client-types.js';
import { expiryError } from '../../silo/deadline.js';
import { metAnother } from '../../silo/grains/attempt.js';
import { Call } from '../../silo/grains/call.js';
import { notAsync } from '../../silo/grains/catalog.js';
import { decode, encode } from '../../silo/grains/encoding.js';
import type { Host } from '../../silo/grains/host.js';
import { loadHost } from '../../silo/grains/load.js';
import { censusOf } from '../../silo/grains/observe.js';
import type { RequestContext } from '../../silo/grains/types.js';
import type { Store } from '../../storage/store.js';
import { continueTrace } from '../../telemetry/trace-context.js';
import { ActorCaller } from '../actors/actor-caller.js';
import { Desk, type Ticket } from '../links/desk.js';
import { answerOf, type Envelope, type Reply, type Shard } from '../links/envelope.js';
import type { Member } from '../members/member.js';
import { CycleSearch } from './cycles.js';
import { GrainCaller, isOfGrains } from './grain-caller.js';
import { failure, outcomeOf } from './outcomes.js';
import { Participant, type ShareOfRun } from './participant.js';
import { LOST, type Census, type GrainRequest, type GrainShardRequest, type GrainValue } from './requests.js';

const PATROL_MS = 250;
/** How long a shard that is being handed over waits for its calls, and then again for its grains to deactivate. */
const HANDOVER_MS = 5000;

export interface GrainShardParts {
  readonly name: string;
  readonly member: Member;
  readonly device: WorkOrder;
  readonly store: Store;
  readonly classes: readonly unknown[];
  /** The silo's types of actor, and its `grains` options. */
  readonly actors: readonly { readonly name: string }[];
  readonly options: unknown;
  /** The silo, as grains see it whose calls go through these. */
  siloWith(actors: ActorCaller, grains: GrainCaller): Silo;
}

/** A host with a slice of some classes' keys. Its grains have callers of their own, which end with it. */
export class GrainShard implements Shard {
  readonly host: Host;
  readonly #name: string;
  readonly #desk: Desk;
  readonly #actors: ActorCaller;
  readonly #grains: GrainCaller;
  readonly #participant: Participant;
  readonly #cycles: CycleSearch;
  readonly #patrol: NodeJS.Timeout;
  readonly #abandoned = new AbortController();
  readonly #running = new Set<Promise<unknown>>();
  readonly #cancellable = new Map<string, AbortController>();
  /** Whose requests it takes. */
  #audience: 'no-one' | 'all' | 'grains' | 'own-grains' = 'no-one';
  /** The last call's mark, behind which later calls keep their order. */
  #begun: Promise<void> | undefined;
  #closing: Promise<void> | undefined;

  static async open(parts: GrainShardParts): Promise<GrainShard> {
    const { member, store } = parts;
    const actors = new ActorCaller(member, true, parts.device);
    const grains = new GrainCaller(member, actors, store);
    const abroad = {
      streams: grains.streams,
      referenceClass: grains.referenceClass.bind(grains),
      confirm: () => store.commit([]),
    };
    const surroundings = {
      silo: parts.siloWith(actors, grains),
      events: actors,
      store,
      abroad,
      telemetry: member.telemetry,
    };
    const host = await loadHost(parts.classes, parts.actors, parts.options, surroundings, grains);
    const shard = new GrainShard(parts, host, await Desk.open(store), actors, grains);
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
    desk: Desk,
    actors: ActorCaller,
    grains: GrainCaller,
  ) {
    this.host = host;
    this.#name = name;
    this.#desk = desk;
    this.#actors = actors;
    this.#grains = grains;
    this.#participant = new Participant({ host, member, courier: grains.courier, signal: this.#abandoned.signal });
    this.#cycles = new CycleSearch(name, host, member, this.#participant);
    this.#patrol = setInterval(() => (this.#participant.sweep(), void this.#cycles.patrol()), PATROL_MS).unref();
  }

  async receive(envelope: Envelope): Promise<Reply> {
    const request = envelope.request as GrainShardRequest;
    if (this.#abandoned.signal.aborted) return 'again';
    if (request.op === 'waits') return { value: this.#cycles.waits() };
    if (request.op === 'census') return answerOf(() => this.#census(request.type, request.key));
    if (request.op === 'cancel') return { value: this.#cancellable.get(request.name)?.abort() };
    if (request.op === 'resolve')
      return this.#participant.resolve(request.tag).then(
        (value) => ({ value }),
        () => 'again',
      );
    const reply = this.#desk.receive(envelope, this.#listensTo(envelope.from), (ticket) => {
      if (request.op === 'grain') return this.#call(request, ticket, envelope);
      if (request.op === 'finish') return this.#participant.finish(request.run);
      // A vote or an abort must not overtake its run's calls.
      return request.op === 'skip'
        ? undefined
        : Promise.resolve(this.#begun).then(() => this.#participant.vote(request, ticket.receipt));
    });
    this.#running.add(reply);
    return reply.finally(() => this.#running.delete(reply));
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#handOver().finally(() => this.abandon()));
  }

  async abandon(): Promise<void> {
    this.#abandoned.abort();
    clearInterval(this.#patrol);
    this.#desk.refuseAll();
    this.#grains.cutOff();
    this.#actors.cutOff();
    const wasStopping = this.host.stopping;
    this.host.cutOff();
    if (!wasStopping) void this.host.stop();
  }

  async #census(type: string, key: string | undefined): Promise<Census> {
    const { activeCount, stateOf } = censusOf(this.host);
    const found = key === undefined ? undefined : await stateOf(type, key);
    return { active: activeCount(type), state: found && encode(found.state, `The state of a ${type}`) };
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
      (audience === 'own-grains' && from === this.#grains.courier.name)
    );
  }

  async #handOver(): Promise<void> {
    if (this.#audience === 'no-one') return;
    const { signal } = this.#abandoned;
    const inTime = (work: Promise<unknown>): Promise<boolean> =>
      Promise.race([work.then(() => true), setTimeout(HANDOVER_MS, false, { signal }).catch(() => false)]);
    // The calls that it has taken may need others' grains to call back.
    this.#audience = 'grains';
    this.#participant.sweep(true);
    await inTime(Promise.all(this.#running));
    this.#audience = 'own-grains';
    if (!(await inTime(this.#freeGrains()))) return;
    await inTime(
      this.host
        .stop()
        .then(() => Promise.all(this.#running))
        .then(() => Promise.all([this.#grains.stop(), this.#actors.stop()])),
    );
  }

  /** A host cannot stop while transactions hold its grains. */
  async #freeGrains(): Promise<void> {
    const isHeld = (): boolean =>
      [...this.#participant.shares.values()].some(({ held, phase }) => held.size > 0 || phase === 'open');
    for (this.#participant.sweep(true); isHeld() && !this.#abandoned.signal.aborted; this.#participant.sweep(true))
      await setTimeout(5);
  }

  async #call(request: GrainRequest, ticket: Ticket, { leftMs, trace }: Envelope): Promise<GrainValue> {
    const { transaction: tag, name } = request;
    const label = `${request.type}.${request.method}()`;
    const type = this.host.catalog.types.get(request.type);
    const method = type?.methods.get(request.method);
    if (!type || !method)
      return failure(type?.helpers.includes(request.method) ? notAsync(type, request.method) : unknown(label));
    if (ticket.wasBegun)
      return tag ? { ...failure(metAnother()), shares: [[this.#name, LOST]] } : failure(cutOff(label));

    const call = new Call(type, method, request.key, [], (this.host.recentMs = Date.now()));
    const cancelling = name === undefined ? undefined : new AbortController();
    if (cancelling) this.#cancellable.set(name!, cancelling);
    await (method.readonly && !tag ? this.#begun : (this.#begun = ticket.begin()));
    this.#abandoned.signal.throwIfAborted();
    let share: ShareOfRun | undefined;
    const result = new Promise((resolve, reject) => {
      if (tag && this.host.stopping) throw metAnother();
      share = tag && this.#participant.shareFor(tag);
      const [args, context] = decode(request.payload, `The arguments of ${label}`, this.#grains, call) as [
        unknown[],
        RequestContext,
      ];
      Object.assign(call, { args, request: Object.freeze(context), resolve, reject, transaction: share?.transaction });
      call.deadlineMs = call.madeMs + (call.timeoutMs = Math.max(0, leftMs));
      if (request.caller) this.#cycles.callers.set(call, request.caller);
      if (cancelling?.signal.aborted) throw expiryError(label, { aborted: cancelling.signal.reason }, false);
      if (this.host.telemetry.tracer) continueTrace(trace, () => this.host.route(call));
      else this.host.route(call);
      this.host.watchdog.watch(call, undefined, cancelling?.signal);
    });
    const value = await outcomeOf(label, result);
    if (cancelling) this.#cancellable.delete(name!);
    if (!tag) return value;
    await share?.branch.answered(call);
    return { ...value, shares: [[this.#name, share?.mark ?? LOST], ...(share?.branch.shares ?? [])] };
  }
}

const unknown = (label: string): Error =>
  new GpuActorsError(
    'UNKNOWN_ACTOR',
    `The silo that hosts its grain has no method ${label}. Use the class of the newest silos.`,
  );

const cutOff = (label: string): Error =>
  new GpuActorsError(
    'OUTCOME_UNKNOWN',
    `${label} had reached a silo that then died or was cut off, so it may have taken effect, and is not run again. Read the state, or make such calls in a transaction.`,
  );
