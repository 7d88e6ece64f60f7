import { noteCaller } from '../base/callers.js';
import type { Clock } from '../base/clock.js';
import { CALL_RULES, expiryError, watch, type CallOptions } from '../base/deadline.js';
import { invalidArgument } from '../base/errors.js';
import { Lifecycle } from '../base/lifecycle.js';
import { ANY, requireOptions } from '../base/options.js';
import { PendingCall } from '../base/pending-call.js';
import type { Device } from '../device/device-types.js';
import type { StatePreview } from '../engine/engine.js';
import type { Method, RecordType, TypePlan } from '../engine/plan.js';
import { actorShapeOf, behaviourOf } from '../schema/actor.js';
import { requireEvent } from '../schema/contract.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import { checkAdvance } from './advance.js';
import { Backups, type BackupSource } from './backups.js';
import { BorrowedColumns, localArrays } from './borrowed-columns.js';
import { checkAll, manyCheckerOf } from './bulk-call.js';
import { callCounterOf, type CallCounter } from './call-counter.js';
import type { Endpoint } from './call-records.js';
import { endedWhenDropped } from './dropped-feeds.js';
import { makeHostColumn } from './host-column.js';
import { checkName } from './idempotency.js';
import { checkLoad } from './load.js';
import { changesState, checkKeyedCall, type Operation } from './operations.js';
import type { ActorPort, TypeLayout } from './port.js';
import { checkPeek, checkQuery, type Query, type QueryArguments } from './queries.js';
import { referenceClass, type Caller, type ReferenceClass, type ReferenceKind } from './reference.js';
import { SendQueue } from './sends.js';
import { checkPatchTable, checkSetTables } from './tables.js';
import type { ActorCallOptions, ActorClient } from './types.js';

/** How a client reaches grains, streams and transactions, which are a layer above actors. */
export interface GrainPort {
  /** Whether there are any grains, whose time an `advance` has to move too. */
  readonly hasClasses: boolean;
  get(type: unknown, key: unknown, options: unknown): object;
  stream(args: unknown[]): object;
  transaction(args: unknown[]): Promise<unknown>;
  /** Runs the grains' ticks up to a manual time, and settles `call`. */
  advance(toMs: number, call: PendingCall<void>): void;
  /** Finishes what has been asked for. It never rejects, and gives nothing if there is nothing to wait for. */
  stop(): Promise<void> | undefined;
  /** Gives up whatever is left, so that `stop` ends soon. */
  close(): void;
}

type References = Record<ReferenceKind, ReferenceClass>;

export interface ClientParts {
  readonly port: ActorPort;
  /** A client that is only ever asked about actors needs none. */
  readonly grains?: GrainPort;
  readonly clock: Clock;
  readonly telemetry: Telemetry;
  /** It holds whatever else has to be released once the port has stopped. */
  readonly lifecycle?: Lifecycle;
  /** What `backup` copies. */
  readonly storage?: BackupSource;
  /** Hurries that release, when `stop` has run out of time. */
  onStopTimeout?(): void;
}

const ACTOR_CALL_RULES = { idempotencyKey: ANY, ...CALL_RULES };
const NO_COLUMNS = new BorrowedColumns(localArrays(undefined));
/** How many types have their references in a short list as well as in the map. */
const FIRST_TYPES = 8;
const EVENTS_RULES = { consumer: ANY, ...CALL_RULES };

/** Every public method for actors. It checks a call, gives it a deadline and telemetry, and passes it to a port in order. */
export class PortClient implements ActorClient {
  protected readonly lifecycle: Lifecycle;
  readonly #parts: ClientParts;
  readonly #port: ActorPort;
  readonly #layouts = new WeakMap<object, TypeLayout>();
  readonly #references = new WeakMap<object, References>();
  readonly #sends: SendQueue;
  readonly #counter: CallCounter | undefined;
  /** The first few types to be used, which are found sooner here than in the map, and their references. */
  readonly #firstTypes: unknown[] = [];
  readonly #firstReferences: References[] = [];
  /** The calls of `advance` that still need the grains. */
  readonly #advancing = new Set<Promise<unknown>>();
  #draining: Promise<void> | undefined;

  constructor(parts: ClientParts) {
    noteCaller(this);
    this.lifecycle = parts.lifecycle ?? new Lifecycle();
    this.#parts = parts;
    this.#port = parts.port;
    this.#counter = callCounterOf(parts);
    this.#sends = new SendQueue(
      (sends, options) => this.#enqueue('A batch of sends', options, sends, NO_COLUMNS),
      parts.port.shortcut,
      parts,
    );
  }

  get(type: unknown, key: unknown, options?: CallOptions): never {
    if (typeof type === 'function') return this.#parts.grains!.get(type, key, options) as never;
    return new (this.#referencesTo(type).get)(key, options) as never;
  }

  many(type: unknown, keys: unknown, options?: CallOptions): never {
    return new (this.#referencesTo(type).many)(keys, options) as never;
  }

  all(type: unknown, options?: CallOptions): never {
    return new (this.#referencesTo(type).all)(undefined, options) as never;
  }

  send(type: unknown, key: unknown, options?: unknown): never {
    if (options !== undefined) throw invalidArgument('send() takes no options. Give a deadline to flush().');
    return new (this.#referencesTo(type).send)(key, undefined) as never;
  }

  flush(options?: CallOptions): Promise<{ failed: number }> {
    return rejectOnThrow(() => this.#sends.flush(this.checkOptions('flush()', options, CALL_RULES)));
  }

  stream(...args: unknown[]): never {
    return this.#parts.grains!.stream(args) as never;
  }

  transaction(...args: unknown[]): never {
    return this.#parts.grains!.transaction(args) as never;
  }

  readonly scan = (type: unknown, where?: unknown, options?: unknown) => this.#query('scan', type, { where }, options);
  readonly count = (type: unknown, where?: unknown, options?: unknown) =>
    this.#query('count', type, { where }, options);
  readonly sum = (type: unknown, of: unknown, options?: unknown) => this.#query('sum', type, { of }, options);
  readonly min = (type: unknown, of: unknown, options?: unknown) => this.#query('min', type, { of }, options);
  readonly max = (type: unknown, of: unknown, options?: unknown) => this.#query('max', type, { of }, options);
  readonly top = (type: unknown, k: unknown, by: unknown, options?: unknown) =>
    this.#query('top', type, { k, by }, options);

  peek(type: unknown, key: unknown, options?: CallOptions): Promise<never> {
    return this.#submitOn('peek', type, options, (_, hosted) => checkPeek(hosted, key));
  }

  /** `peek` for the dashboard, which shows only the start of a collection. */
  preview(type: unknown, key: unknown, maxEntries: number, options?: CallOptions): Promise<StatePreview | undefined> {
    return this.#submitOn('peek', type, options, (_, hosted) => checkPeek(hosted, key, maxEntries));
  }

  load(type: unknown, actors: unknown, options?: ActorCallOptions): Promise<void> {
    return this.#submitOn('load', type, options, (columns, hosted) =>
      checkLoad(columns, hosted, actors, idempotencyKeyIn(options, `load(${hosted.actor.name})`)),
    ).then(() => {});
  }

  setTables(type: unknown, tables: unknown, options?: CallOptions): Promise<void> {
    return this.#submitOn('setTables', type, options, (columns, hosted) => checkSetTables(columns, hosted, tables));
  }

  patchTable(type: unknown, name: unknown, rows: unknown, values: unknown, options?: CallOptions): Promise<void> {
    return this.#submitOn('patchTable', type, options, (columns, hosted) =>
      checkPatchTable(columns, hosted, { name, rows, values }),
    );
  }

  events(type: unknown, name: unknown, options: { consumer?: string; signal?: AbortSignal } = {}): never {
    const event = this.#eventOf(type, name, 'events()');
    const { signal } = requireOptions<typeof options>(options, 'events()', EVENTS_RULES);
    const consumer = checkName(options.consumer, 'events(): consumer');
    this.#endBatches();
    return endedWhenDropped(this.#port.subscribe(event, consumer, signal)) as never;
  }

  /** Events, as streams use them. */
  readonly eventSources = {
    open: this.events.bind(this),
    forget: async (type: unknown, name: unknown, consumer: string): Promise<void> => {
      const event = this.#eventOf(type, name, 'forget()');
      this.#endBatches();
      await this.#port.forget?.(event, consumer);
    },
  };

  deadLetters(options: { consumer?: string; signal?: AbortSignal } = {}): ReturnType<ActorClient['deadLetters']> {
    const { signal } = requireOptions<typeof options>(options, 'deadLetters()', EVENTS_RULES);
    const consumer = checkName(options.consumer, 'deadLetters(): consumer');
    if (consumer) this.lifecycle.requireRunning('deadLetters()');
    this.#endBatches();
    return endedWhenDropped(this.#port.deadLetters(consumer, signal));
  }

  advance(toMs: number, options?: CallOptions): Promise<void> {
    const [label, { grains, clock }] = ['advance()', this.#parts];
    if (!grains?.hasClasses) return this.submit(label, options, () => checkAdvance(toMs));
    return rejectOnThrow(() => {
      const [checked, operation] = [this.#admit(label, options), checkAdvance(toMs)];
      // The actors go first, since their part has a place among the calls. Both parts have one deadline.
      const actors = this.submit(label, checked, () => operation);
      const call = new PendingCall<void>(clock, label, checked, true);
      const end = (): boolean => this.#advancing.delete(ended);
      const ended: Promise<unknown> = call.result.then(end, end);
      this.#advancing.add(ended);
      call.begin();
      actors.then(() => call.isOver || grains.advance(operation.toMs, call)).catch(call.reject);
      return actors.then(() => call.result);
    });
  }

  column(type: unknown, length: number): never {
    this.lifecycle.requireRunning('column()');
    return makeHostColumn(this.#port, type, length) as never;
  }

  async stop(options: { timeoutMs?: number } = {}): Promise<void> {
    const { timeoutMs = Infinity } = requireOptions<CallOptions>(options, 'stop()', CALL_RULES);
    const unwatch = watch(this.#parts.clock, { timeoutMs }, () => {
      this.rejectCalls();
      this.#parts.onStopTimeout?.();
    });
    await this.finish().finally(unwatch);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** Finishes the calls so far, and releases the lifecycle. Grains go first, since they may call actors to the last. */
  drain(): Promise<void> {
    const stopActors = (): Promise<void> => this.lifecycle.stop(() => (this.#endBatches(), this.#port.stop()));
    const stop = (): Promise<void> => this.#parts.grains?.stop()?.then(stopActors) ?? stopActors();
    this.#port.stopHolding();
    return (this.#draining ??= this.#advancing.size > 0 ? Promise.all(this.#advancing).then(stop) : stop());
  }

  /** Rejects the calls made so far. It releases nothing, so it is not named `close`. */
  rejectCalls(): void {
    this.#parts.grains?.close();
    this.#sends.endBatch();
    this.#port.close();
  }

  /** What `stop` waits for. */
  protected finish(): Promise<void> {
    return this.drain();
  }

  protected typeOf(type: unknown): TypePlan {
    return this.#layoutOf(type).type;
  }

  /** The call takes its place in the order before this returns. Whatever is wrong with it is a rejection. */
  protected submit<T>(
    label: string,
    given: CallOptions | undefined,
    check: (columns: BorrowedColumns) => Operation,
    method?: Method,
  ): Promise<T> {
    const columns = new BorrowedColumns(this.#port.arrays, this.#port.textPacker);
    try {
      return this.#enqueue(label, this.#admit(label, given), check(columns), columns);
    } catch (error) {
      columns.release();
      return this.#refuse(method, error);
    }
  }

  /** Rejects a call as it is made. `method` is given if it is one to a handler. */
  #refuse(method: Method | undefined, error: unknown): Promise<never> {
    if (method) this.#counter?.addRefused(method, error);
    return Promise.reject(error);
  }

  #submitOn<T>(
    method: string,
    type: unknown,
    options: CallOptions | undefined,
    check: (columns: BorrowedColumns, type: TypePlan) => Operation,
  ): Promise<T> {
    return rejectOnThrow(() => {
      const hosted = this.typeOf(type);
      return this.submit(`${method}(${hosted.actor.name})`, options, (columns) => check(columns, hosted));
    });
  }

  #enqueue<T>(
    label: string,
    options: CallOptions | undefined,
    operation: Operation,
    columns: BorrowedColumns,
  ): Promise<T> {
    const call = new PendingCall(this.#parts.clock, label, options, changesState(operation), true);
    try {
      this.#port.endBatch();
      this.#port.submit(operation, call, columns);
    } catch (error) {
      columns.release();
      call.reject(error);
    }
    return (this.#counter?.follow(operation, call) ?? call.result) as Promise<T>;
  }

  #endBatches(): void {
    this.#sends.endBatch();
    this.#port.endBatch();
  }

  /** Checks a call's options, and puts the sends so far ahead of it. */
  #admit(label: string, given: CallOptions | undefined): CallOptions | undefined {
    if (this.#sends.open) this.#sends.endBatch();
    return this.checkOptions(label, given, ACTOR_CALL_RULES);
  }

  protected checkOptions(
    label: string,
    given: CallOptions | undefined,
    rules: typeof CALL_RULES,
  ): CallOptions | undefined {
    this.lifecycle.requireRunning(label);
    return given === undefined ? undefined : requireCallOptions(given, label, rules);
  }

  #query(kind: Query['kind'], type: unknown, args: QueryArguments, options: unknown): Promise<never> {
    return rejectOnThrow(() => {
      const query = checkQuery(kind, this.typeOf(type), args, options);
      return this.submit(query.label, query.options, () => query);
    });
  }

  #eventOf(type: unknown, name: unknown, what: string): RecordType {
    this.lifecycle.requireRunning(what);
    const layout = this.#layoutOf(type);
    requireEvent(layout.type.actor, name);
    return layout.events.find((event) => event.name === name)!;
  }

  #layoutOf(type: unknown): TypeLayout {
    const actor = actorShapeOf(type);
    return this.#layouts.get(actor) ?? this.#layouts.set(actor, this.#port.layoutOf(actor)).get(actor)!;
  }

  #referencesTo(type: unknown): References {
    const first = this.#firstTypes;
    for (let i = 0; i < first.length; i++) if (first[i] === type) return this.#firstReferences[i];
    return this.#references.get(type as object) ?? this.#makeReferences(type);
  }

  #makeReferences(type: unknown): References {
    const actor = actorShapeOf(type);
    const make = (kind: ReferenceKind, callerFor: (endpoint: Endpoint) => Caller): ReferenceClass =>
      referenceClass(actor, kind, this.#parts.telemetry, (position) => {
        try {
          return callerFor(this.#layoutOf(type).endpoints[position]);
        } catch {
          // The type is not hosted. That is for each call to say, and not for its reference.
          const refuse = (): never => this.#layoutOf(type) as never;
          return kind === 'send' ? refuse : async () => refuse();
        }
      });
    const references = {
      get: make('get', (endpoint) => this.#singleCaller(endpoint)),
      send: make('send', (endpoint) => {
        const send = this.#sends.senderFor(endpoint, () => this.lifecycle.requireRunning(endpoint.method.label));
        return this.#counter?.followSender(endpoint.method, send) ?? send;
      }),
      many: make('many', ({ method }) => this.#manyCaller(method)),
      all: make('all', ({ method }) => (_, options, args) => {
        const { label } = method;
        return this.submit(label, options, () => checkAll(method, args, idempotencyKeyIn(options, label)), method);
      }),
    };
    this.#references.set(type as object, references);
    if (this.#firstTypes.length < FIRST_TYPES) this.#firstReferences[this.#firstTypes.push(type) - 1] = references;
    return references;
  }

  #singleCaller(endpoint: Endpoint): Caller {
    const { method } = endpoint;
    const { label } = method;
    const callKeyed: Caller = (key, options, args) =>
      this.submit(label, options, () => checkKeyedCall(endpoint, key, args, idempotencyKeyIn(options, label)!), method);
    const { shortcut } = this.#port;
    return (key, given, args) => {
      if (given?.idempotencyKey !== undefined) return callKeyed(key, given, args, undefined);
      try {
        const options = this.#admit(label, given);
        return (
          (options ? undefined : shortcut?.call(endpoint, key, args)) ?? this.#port.call(endpoint, key, args, options)
        );
      } catch (error) {
        return this.#refuse(method, error);
      }
    };
  }

  #manyCaller(method: Method): Caller {
    const [{ label }, check, { arrays, shortcut, textPacker }] = [method, manyCheckerOf(method), this.#port];
    return (keys, given, args, output) => {
      const columns = new BorrowedColumns(arrays, textPacker);
      try {
        const options = this.#admit(label, given);
        const call = check(columns, keys, args, output, idempotencyKeyIn(options, label));
        const result = options || !columns.areReady ? undefined : shortcut?.many(call);
        return result ? Promise.resolve(result) : this.#enqueue(label, options, call, columns);
      } catch (error) {
        columns.release();
        return this.#refuse(method, error);
      }
    };
  }
}

/** Unlike an async function, it adds no step to the promise, so calls still settle in the order made. */
function rejectOnThrow<T>(call: () => Promise<T>): Promise<T> {
  try {
    return call();
  } catch (error) {
    return Promise.reject(error);
  }
}

function requireCallOptions(given: unknown, label: string, rules: typeof CALL_RULES): CallOptions {
  const options = requireOptions<CallOptions>(given, label, rules);
  if (options.signal?.aborted) throw expiryError(label, { aborted: options.signal.reason }, false);
  return options;
}

const idempotencyKeyIn = (options: ActorCallOptions | undefined, label: string): string | undefined =>
  options && checkName(options.idempotencyKey, `${label}: idempotencyKey`);

/** A client that hosts actors on a device. Closing that device stops it. */
export class PortSilo extends PortClient {
  readonly device: Device;
  readonly lifetime = this.lifecycle.signal;
  readonly #backups: Backups;

  /** The device has to call `drain` before it closes. */
  constructor(parts: ClientParts, deviceFor: (drain: () => Promise<void>) => Device) {
    super(parts);
    this.#backups = new Backups(parts.storage, parts.clock);
    this.device = deviceFor(() => this.drain());
  }

  replace(implementation: unknown, options?: CallOptions): Promise<void> {
    return rejectOnThrow(() => {
      const behaviour = behaviourOf(implementation);
      const type = this.typeOf((implementation as { type: unknown }).type);
      return this.submit(`replace(${type.actor.name})`, options, () => ({ op: 'replace', type, behaviour }));
    });
  }

  backup(folder: string, options?: CallOptions): Promise<void> {
    const label = 'backup()';
    return rejectOnThrow(() =>
      this.#backups.start(folder, this.checkOptions(label, options, CALL_RULES), (snapshot, checked) =>
        this.submit(label, checked, () => snapshot),
      ),
    );
  }

  override rejectCalls(): void {
    this.#backups.close();
    super.rejectCalls();
  }

  protected override finish(): Promise<void> {
    return this.device.close();
  }
}
