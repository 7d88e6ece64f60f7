import { endpointOf } from '../../actors/call-batch.js';
import type { ActorCallOptions, Replies, Silo, SiloOptions } from '../../actors/client-types.js';
import { endedWhenDropped } from '../../actors/dropped-feeds.js';
import { makeHostColumn } from '../../actors/host-column.js';
import { checkSiloOptions } from '../../actors/options.js';
import { referenceClass, type Caller, type Reach, type ReferenceClass } from '../../actors/reference.js';
import { checkName } from '../../actors/repeatable.js';
import { systemClock } from '../../base/clock.js';
import { ACTOR_CALL_OPTIONS, checkOptions, expiryError, watch, type CallOptions } from '../../base/deadline.js';
import { describe } from '../../base/describe.js';
import { GpuActorsError, invalidArgument } from '../../base/errors.js';
import { stopped } from '../../base/lifecycle.js';
import { countRows } from '../../engine/call-counts.js';
import {
  findType,
  outlinePlan,
  requireType,
  withBehaviour,
  type Method,
  type Plan,
  type TypePlan,
} from '../../engine/plan.js';
import { analysePlan } from '../../engine/analysis.js';
import { Grains } from '../../grains/hosting.js';
import { actorShapeOf, behaviourOf } from '../../schema/actor.js';
import { requireEvent, type ActorShape } from '../../schema/contract.js';
import { requireSuitable } from '../../schema/wanted-device.js';
import { NO_TELEMETRY, type Telemetry } from '../../telemetry/telemetry.js';
import { sendable } from './arguments.js';
import { addressOf } from './dial.js';
import { ORDINARY_MEMORY } from './host-columns.js';
import { Link } from './link.js';
import { portableActor } from './portable-actor.js';
import { allWork, manyWork, type Work } from './remote-bulk.js';
import { RemoteCalls } from './remote-calls.js';
import { deviceClosed, RemoteDevice } from './remote-device.js';
import { RemoteDeadLetters, RemoteEvents, tapDeadLetters } from './remote-feeds.js';
import { remoteQueries } from './remote-queries.js';

export async function startRemoteSilo(url: string, options: SiloOptions, telemetry = NO_TELEMETRY): Promise<Silo> {
  const { behaviours, seed } = checkSiloOptions(options);
  if (options.storage !== undefined) {
    const message = 'A silo on a remote device cannot be durable. Leave `storage` out, or run the silo beside the GPU.';
    throw new GpuActorsError('UNSUPPORTED', message);
  }
  const grains = new Grains(options.actors, options.grains);
  const { plan } = analysePlan(outlinePlan(behaviours));
  const actors = plan.types.map((type) => portableActor(plan, type, behaviours[type.id]));
  const link = await Link.open(addressOf(url, options.token));
  const silo = new RemoteSilo(link, plan, grains, telemetry);
  try {
    for (const { actor, device } of behaviours) requireSuitable(actor.name, device, link.greeting.device);
    const deadLetters = tapDeadLetters(link, telemetry);
    await link.call({
      label: 'startSilo()',
      fields: { op: 'startSilo', actors, seed, limits: options.limits, deadLetters },
    });
    const events = { open: silo.events.bind(silo), forget: async () => {} };
    await grains.start({ silo, events, telemetry });
    return silo;
  } catch (error) {
    await silo.stop();
    throw error;
  }
}

/** A silo whose actors are on a GPU service. Its grains, streams and transactions run in this process. */
class RemoteSilo implements Silo {
  readonly device: RemoteDevice;
  readonly #link: Link;
  readonly #plan: Plan;
  readonly #grains: Grains;
  readonly #calls: RemoteCalls;
  readonly #telemetry: Telemetry;
  readonly #references = new WeakMap<object, Record<'One' | 'Many' | 'All', ReferenceClass>>();
  readonly #ending = new AbortController();
  readonly lifetime = this.#ending.signal;

  readonly #queries = remoteQueries({
    typeOf: (type) => this.#typeOf(actorShapeOf(type)),
    send: (label, options, fields) => this.#submit(label, options, () => ({ fields }), false),
  });
  readonly scan = this.#queries.scan;
  readonly count = this.#queries.count;
  readonly sum = this.#queries.sum;
  readonly min = this.#queries.min;
  readonly max = this.#queries.max;
  readonly top = this.#queries.top;

  constructor(link: Link, plan: Plan, grains: Grains, telemetry: Telemetry) {
    this.device = new RemoteDevice(link, () => this.#drain());
    this.#link = link;
    this.#plan = plan;
    this.#grains = grains;
    this.#telemetry = telemetry;
    this.#calls = new RemoteCalls(link, plan, telemetry.counters);
  }

  get(type: unknown, key: unknown, options?: CallOptions): never {
    if (typeof type === 'function') return this.#grains.get(type, key, options) as never;
    return new (this.#referencesTo(type).One)(key, options) as never;
  }

  many(type: unknown, keys: unknown, options?: CallOptions): never {
    return new (this.#referencesTo(type).Many)(keys, options) as never;
  }

  all(type: unknown, options?: CallOptions): never {
    return new (this.#referencesTo(type).All)(undefined, options) as never;
  }

  stream(...args: unknown[]): never {
    return this.#grains.stream(args) as never;
  }

  transaction(...args: unknown[]): never {
    return this.#grains.transaction(args) as never;
  }

  setTables(type: unknown, given: unknown, options?: CallOptions): Promise<void> {
    return this.#submit('setTables()', options, () => {
      const hosted = this.#typeOf(actorShapeOf(type));
      if (typeof given !== 'object' || given === null)
        throw invalidArgument(`setTables() got ${describe(given)}. Pass an object of columns.`);
      const tables = Object.entries(given).map(([name, column]) => [name, this.#tableColumn(hosted, name, column)]);
      return { fields: { op: 'setTables', type: hosted.id, tables: Object.fromEntries(tables) } };
    });
  }

  patchTable(type: unknown, name: unknown, rows: unknown, values: unknown, options?: CallOptions): Promise<void> {
    return this.#submit('patchTable()', options, () => {
      const hosted = this.#typeOf(actorShapeOf(type));
      return {
        fields: { op: 'patchTable', type: hosted.id, name, rows, values: this.#tableColumn(hosted, name, values) },
      };
    });
  }

  replace(implementation: unknown, options?: CallOptions): Promise<void> {
    return this.#submit('replace()', options, () => {
      const behaviour = behaviourOf(implementation);
      const type = this.#typeOf(behaviour.actor);
      const { plan } = analysePlan(withBehaviour(this.#plan, type, behaviour));
      return { fields: { op: 'replace', actor: portableActor(plan, type, behaviour) } };
    });
  }

  events(type: unknown, name: unknown, options: { consumer?: string; signal?: AbortSignal } = {}): never {
    this.#admit('events()');
    const hosted = this.#typeOf(actorShapeOf(type));
    requireEvent(hosted.actor, name);
    const subject = this.#plan.events.find((event) => event.type === hosted && event.name === name)!;
    const { signal } = checkOptions(options, 'events()', ['consumer']);
    checkName(options.consumer, 'events(): consumer');
    this.#calls.flush();
    return endedWhenDropped(new RemoteEvents(this.#link, subject, signal, this.#telemetry.logger)) as never;
  }

  deadLetters(): ReturnType<Silo['deadLetters']> {
    return endedWhenDropped(new RemoteDeadLetters(this.#link, this.lifetime.aborted ? AbortSignal.abort() : undefined));
  }

  /** No memory is faster to send than any other. */
  column(type: unknown, length: number): never {
    this.#admit('column()');
    return makeHostColumn(ORDINARY_MEMORY, type, length, () => {}) as never;
  }

  async stop(options: { timeoutMs?: number } = {}): Promise<void> {
    const { timeoutMs = Infinity } = checkOptions(options, 'stop()');
    const unwatch = watch(systemClock, { timeoutMs }, () => {
      this.#grains.cutOff();
      this.#link.cutOff(({ request, isSent }) => expiryError(request.label, 'stopped', isSent), deviceClosed());
    });
    await this.device.close().finally(unwatch);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  #drain(): Promise<void> | undefined {
    const stop = (): undefined => {
      this.#ending.abort();
      this.#calls.flush();
    };
    this.#link.stopHolding();
    return this.#grains.stop()?.then(stop) ?? stop();
  }

  #typeOf(actor: ActorShape): TypePlan {
    return requireType(this.#plan, actor);
  }

  /** The service refuses a name that is no table's. */
  #tableColumn({ actor: { tables } }: TypePlan, name: unknown, column: unknown): unknown {
    if (typeof name !== 'string' || !Object.hasOwn(tables.fields, name)) return column === undefined ? column : null;
    return sendable(this.device, tables.fields[name], column, `The table ${name}`);
  }

  #referencesTo(type: unknown): Record<'One' | 'Many' | 'All', ReferenceClass> {
    const known = this.#references.get(type as object);
    if (known) return known;
    const actor = actorShapeOf(type);
    const hosted = findType(this.#plan, actor);
    const methods = this.#plan.methods.filter((method): method is Method => method?.type === hosted);
    const make = (reach: Reach, caller: (method: Method) => Caller): ReferenceClass =>
      referenceClass(
        actor,
        reach,
        (position) => (hosted ? caller(methods[position]) : async () => this.#typeOf(actor)),
        this.#telemetry,
      );
    const bulk = (
      reach: Reach,
      work: (method: Method, keys: unknown, args: unknown, output: unknown) => Work,
    ): ReferenceClass =>
      make(
        reach,
        (method) => (keys, options, args, output) =>
          this.#counted(
            method,
            keys,
            this.#submit(method.label, options, () => {
              const { fields, ...rest } = work(method, keys, args, output);
              return { ...rest, fields: { ...fields, idempotencyKey: keyOf(method, options) } };
            }),
          ),
      );
    const references = {
      One: make('get', (method) => this.#singleCaller(method)),
      Many: bulk('many', (method, keys, args, output) => manyWork(this.device, method, keys, args, output)),
      All: bulk('all', (method, _, args) => allWork(this.device, method, args)),
    };
    this.#references.set(type as object, references);
    return references;
  }

  /** A call to all the actors has keys only in its reply. One that is rejected may not have been sent. */
  #counted(method: Method, keys: unknown, call: Promise<Replies<unknown> & { keys?: unknown }>): Promise<unknown> {
    const { counters } = this.#telemetry;
    if (!counters) return call;
    return call.then((replies) => {
      countRows(counters, method, ((keys ?? replies.keys) as { length: number }).length, replies.errors.length);
      return replies;
    });
  }

  #singleCaller(method: Method): Caller {
    const endpoint = endpointOf(method);
    return (key, options, args) => {
      try {
        return this.#calls.add(
          endpoint,
          key,
          args,
          this.#admit(method.label, options),
          options && keyOf(method, options),
        );
      } catch (error) {
        return Promise.reject(error);
      }
    };
  }

  /** The work takes its place in the order before this returns, and settles as soon after its reply as a batch does. */
  #submit(label: string, given: CallOptions | undefined, makeWork: () => Work, changesState = true): Promise<never> {
    return new Promise((resolve, reject) => {
      const options = this.#admit(label, given) ?? {};
      const work = makeWork();
      this.#calls.flush();
      const call = this.#link.start({ ...work, label, yields: true });
      const unwatch = watch(systemClock, options, (why) => {
        const error = expiryError(
          label,
          why,
          call.isSent && changesState,
          call.isSent ? undefined : this.#link.holdReason,
        );
        call.reject(error);
        this.#link.withdraw(call, error);
      });
      void call.result.then(resolve as never, reject).then(unwatch);
    });
  }

  #admit(label: string, given?: CallOptions): CallOptions | undefined {
    if (this.lifetime.aborted) throw stopped(label);
    const options = given === undefined ? undefined : checkOptions(given, label, ACTOR_CALL_OPTIONS);
    if (options?.signal?.aborted) throw expiryError(label, { aborted: options.signal.reason }, false);
    return options;
  }
}

const keyOf = ({ label }: Method, options: ActorCallOptions | undefined): string | undefined =>
  checkName(options?.idempotencyKey, `${label}: idempotencyKey`);
