// The host's side of the `js` device's turns. `protocol.ts` has what passes between it and a kernel.

import { isDeepStrictEqual } from 'node:util';
import { GpuActorsError } from '../../base/errors.js';
import type { FailureSite } from '../../compiler/front/failure.js';
import { stubContentsOf } from '../../compiler/source/portable/stubs.js';
import type { CpuBackend, Memory } from '../../device/backend.js';
import type { KernelHost } from '../../device/routine.js';
import { elementDecoderOf } from '../../schema/codec.js';
import { splitState, type Entry, type Header } from '../../schema/collections.js';
import { layoutOf } from '../../schema/layout.js';
import { placeOf } from '../../schema/place.js';
import type { ArrayShape, CollectionShape } from '../../schema/shape.js';
import { viewOf } from '../../schema/storage.js';
import { HAS_VALUES } from '../code/reporter.js';
import type { RunnerContext } from '../executor.js';
import type { Method, Plan, TypePlan } from '../plan.js';
import { reused } from '../reuse.js';
import { isStall } from '../stall.js';
import type { ActorStore } from '../store/actor-store.js';
import { hasValues } from '../turn-reports.js';
import { callHandler } from './call-handler.js';
import { Effects, numberOf } from './effects.js';
import { codeOf, KernelFailures } from './failures.js';
import { actorIdOf, KeptCollections } from './kept-collections.js';
import { OpenCollection, sizeOf, type Collection } from './open-collection.js';
import { exchangeBytesOf, protocolOf, SIGNAL, VALUE_OFFSET, type Input, type Protocol } from './protocol.js';
import { tablesOf } from './table-view.js';
import { runFailedTurn } from './time-limit.js';

/** Room for the frames of the library's checks, above those of the handler. */
const CHECK_FRAMES = 20;

/** A call of a handler, whose turn has not ended. */
interface Call {
  readonly method: Method;
  readonly input: Input;
  readonly effects: Effects;
  readonly collections: OpenCollection[];
  /** Whether it was made only to be seen, since its dry run had failed. */
  readonly isDoomed: boolean;
  /** The state's fields, if it returned. */
  fields?: Record<string, unknown>;
  thrown?: { readonly value: unknown };
  hasCommitted?: boolean;
}

const decoderFor = (shape: ArrayShape) => reused([shape, elementDecoderOf], () => elementDecoderOf(shape));

/** Calls one engine's handlers for its kernels. */
export class TurnHost {
  readonly #plan: Plan;
  readonly #backend: CpuBackend;
  readonly #stores: readonly ActorStore[];
  readonly #failureValues: number;
  readonly #memory: Memory;
  readonly #status: DataView;
  readonly #value: Uint8Array;
  readonly #view: DataView;
  readonly #kept = new KeptCollections();
  readonly #tables = new Map<TypePlan, object>();
  #requests: Iterator<number, void> | undefined;
  #current: Call | undefined;
  /** A stalled turn is the next to run, unless it is given up. */
  #stalled: Call | undefined;

  constructor({
    analysis: { plan },
    device,
    stores,
    reports,
  }: Pick<RunnerContext, 'analysis' | 'device' | 'stores' | 'reports'>) {
    const backend = device.backend as CpuBackend;
    const methods = plan.methods.filter((method) => method !== undefined);
    if (methods.some(({ handler }) => stubContentsOf(handler.fn)))
      throw new GpuActorsError(
        'UNSUPPORTED',
        "The js device cannot run handlers from another process. Give the GPU service another device, or start the silo with device: 'js'.",
      );
    [this.#plan, this.#backend, this.#stores] = [plan, backend, stores];
    this.#failureValues = reports.addresses.failureValues;
    const bytes = methods.reduce(
      (most, method) => Math.max(most, exchangeBytesOf(protocolOf(plan, method))),
      VALUE_OFFSET,
    );
    this.#memory = backend.allocate(bytes);
    const exchange = backend.view(this.#memory.address, bytes);
    this.#status = viewOf(exchange);
    this.#value = exchange.subarray(VALUE_OFFSET);
    this.#view = viewOf(this.#value);
  }

  /** Makes the host of one kernel. */
  hostOf(sites: readonly FailureSite[]): KernelHost {
    const failures = new KernelFailures(sites);
    const call = (address: number, signal: number): number => {
      if (signal === SIGNAL.locate) return this.#memory.address - address;
      if (signal === SIGNAL.overwrite) return (this.#forgetActors(), 0);
      if (signal === SIGNAL.commit) return ((this.#current!.hasCommitted = true), 0);
      const failure = this.#status.getUint32(0, true);
      if (signal === SIGNAL.end) return this.#end(failure, failures);
      if (signal >= SIGNAL.begin)
        this.#requests = this.#serve(
          this.#plan.methods[signal - SIGNAL.begin]!,
          failure ? sites[this.#siteNumberOf(failure) - 1] : undefined,
        );
      return this.#requests!.next().value ?? 0;
    };
    return { call, siteOf: (failure) => failures.siteOf(failure) };
  }

  /** Comes between batches, before anything but a turn may change a table. */
  forgetTables(): void {
    this.#tables.clear();
    this.#stalled = undefined;
  }

  close(): void {
    this.#forgetActors();
    this.#memory.free();
  }

  #forgetActors(): void {
    this.#kept.clear();
    this.#stalled = undefined;
  }

  #siteNumberOf(failure: number): number {
    if (!hasValues(failure)) return failure;
    return viewOf(this.#backend.view(this.#failureValues + 4 * (failure - HAS_VALUES), 4)).getUint32(0, true);
  }

  /** Gives a turn's requests. `failure` is that of its dry run. */
  *#serve(method: Method, failure: FailureSite | undefined): Generator<number, void> {
    const protocol = protocolOf(this.#plan, method);
    const input = decoderFor(protocol.input)(this.#view, 0) as Input;
    const stalled = this.#stalled;
    const isSame =
      stalled?.method === method && (failure || !stalled.isDoomed) && isDeepStrictEqual(stalled.input, input);
    this.#current = isSame ? stalled : yield* this.#call(method, input, protocol, failure);
    if (!failure) yield* this.#current.effects.requests(this.#value);
  }

  *#call(method: Method, input: Input, protocol: Protocol, failure: FailureSite | undefined): Generator<number, Call> {
    const { type, upgrades } = method;
    const call: Call = { method, input, effects: new Effects(protocol), collections: [], isDoomed: Boolean(failure) };
    const [collections, oldCollections]: Record<string, Collection>[] = [{}, {}];
    const taken = type.collections.length > 0 ? this.#kept.take(actorIdOf(method, input.key)) : undefined;
    // Only turns change collections, so a copy is out of date only if its actor has been removed.
    const kept = input.isNew ? undefined : taken;
    for (const { name, shape } of type.collections) {
      const length = input.lengths[name];
      collections[name] = kept?.get(name) ?? (yield* this.#read(protocol, 'read', name, shape, length));
      call.collections.push(new OpenCollection(name, shape, collections[name]));
    }
    for (const [name, shape] of upgrades ? splitState(upgrades.state).collections : [])
      oldCollections[name] = yield* this.#read(protocol, 'readOld', name, shape, (input.old[name] as Header).length);
    if (!this.#tables.has(type)) this.#tables.set(type, tablesOf(this.#stores[type.id], this.#backend));
    const around = { collections, oldCollections, tables: this.#tables.get(type)! };

    const { effects } = call;
    function run(): void {
      try {
        const fields = (call.fields = callHandler(method, input, around, effects));
        if (failure || method.message.readonly) return;
        for (const each of call.collections) each.addEffects(fields[each.name] as Collection, effects);
        effects.add('state', '', fields);
      } catch (value) {
        call.thrown = { value };
        effects.clear();
        effects.add('fail', codeOf(value));
      }
    }
    if (!failure) return (run(), call);
    Error.stackTraceLimit += CHECK_FRAMES;
    try {
      // One that is cut short may be in the middle of a change, which is then in no log.
      if (!runFailedTurn(failure.code, run)) call.collections.length = 0;
    } finally {
      Error.stackTraceLimit -= CHECK_FRAMES;
    }
    return call;
  }

  *#read(
    protocol: Protocol,
    kind: 'read' | 'readOld',
    name: string,
    shape: CollectionShape,
    length: number,
  ): Generator<number, Collection> {
    const number = numberOf(protocol, kind, name);
    const { value } = protocol.requests[number - 1];
    const [decode, entries] = [decoderFor(value), [] as unknown[]];
    // The first read is of position 0, and each leaves the position of the next.
    this.#value.fill(0, 0, layoutOf(value).bytes);
    while (entries.length < length) {
      yield number;
      const { entry } = decode(this.#view, 0) as { entry: Entry };
      entries.push(shape.kind === 'list' ? entry.value : [entry.key, entry.value]);
    }
    const values = shape.kind === 'list' ? entries : new Map(entries as [unknown, unknown][]);
    return placeOf(shape, values, `${kind === 'read' ? 'state' : 'old'}.${name}`, true) as Collection;
  }

  #end(failure: number, failures: KernelFailures): number {
    const call = this.#current;
    this.#current = this.#requests = undefined;
    this.#stalled = isStall(failure) ? (call ?? this.#stalled) : undefined;
    if (!call || isStall(failure)) return failure;
    // Actors that are upgraded are still being recovered.
    if (!call.method.upgrades) this.#keepCollections(call);
    if (failure === 0 || !call.thrown) return failure;
    if (!call.isDoomed) return failures.addUnforeseen(failure, call.method, call.thrown.value);
    failures.noteStack(this.#siteNumberOf(failure), call.thrown.value);
    return failure;
  }

  #keepCollections(call: Call): void {
    const copies =
      call.hasCommitted && !call.method.message.readonly
        ? call.collections.map(({ name }) => [name, call.fields![name] as Collection] as const)
        : call.collections.filter(({ isChanged }) => !isChanged).map(({ name, copy }) => [name, copy] as const);
    const worthKeeping = copies.filter(([, copy]) => sizeOf(copy) > 0);
    if (worthKeeping.length > 0) this.#kept.keep(actorIdOf(call.method, call.input.key), new Map(worthKeeping));
  }
}
