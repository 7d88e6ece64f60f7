import { isDeepStrictEqual } from 'node:util';
import type { Clock } from '../../base/clock.js';
import { LineWriter } from '../../engine/changes/line-writer.js';
import type { Recorder } from '../../engine/changes/recorder.js';
import type { Engine } from '../../engine/engine.js';
import type { Plan, TypeHistory, TypePlan } from '../../engine/plan.js';
import { liveKeys } from '../../engine/query/select.js';
import type { Behaviour } from '../../schema/actor.js';
import { EXPIRY, type ActorShape } from '../../schema/contract.js';
import { hasPart, isEncoded } from '../../schema/shape.js';
import { readValue, writeOf } from '../cbor.js';
import { incompatible } from '../errors.js';
import { MemoryStore } from '../memory-store.js';
import { FIRST_FORMAT, FORMAT_VERSION, type Sealed, type Store, type StoreWrite } from '../store.js';
import type { StoredTime } from '../stored-time.js';
import { isSameShape } from './convert.js';
import { KeptReplies } from './kept-replies.js';
import { lossesOf, requireDropped } from './losses.js';
import { removedEvents, StoredEvents } from './stored-events.js';
import { StoredTables } from './stored-tables.js';
import { LOG_SETTINGS, TypeLog, type LogSettings } from './type-log.js';
import { converted, descriptionOf, OldStates, revived, runUpgrade, type Description } from './upgrade.js';

export interface JournalSettings extends LogSettings {
  /** Gives further writes, which have to be committed with the batches so far. */
  readonly extraWrites?: () => StoreWrite[];
  /** Whether a type can have actors in this store. By default all can. */
  readonly isStored?: (type: string) => boolean;
}

/** Something else whose changes are committed with the actors', such as a log of events. */
export interface JournalPart {
  seal(): Sealed;
}

/** How much of a snapshot goes in one commit during recovery, when no call is waiting. */
const IDLE_SWEEP_BYTES = 64 << 20;

interface StoredType {
  /** Its stored version and layout, or nothing if the type is new to the store. */
  readonly description: Description | undefined;
  readonly isOutdated: boolean;
  /** Whether its records have to be converted, for a new version or for other timers. */
  readonly isChanged: boolean;
  readonly dropped: readonly string[];
  readonly log: TypeLog;
  readonly tables: StoredTables;
  /** Deletes the stored events that the new version does not declare. */
  readonly deletions: StoreWrite[];
}

/**
 * All that one engine keeps in a store. Each type has keys of its own, so one that is stored and not hosted is left as
 * it is. Between `open` and the end of `recover`, nothing is written until everything has been found good.
 */
export class Journal<Reply = unknown> {
  readonly store: Store;
  readonly replies: KeptReplies<Reply>;
  readonly #types: readonly StoredType[];
  readonly #settings: JournalSettings;
  #parts: readonly JournalPart[] = [];
  /** The format that the store is marked with. */
  #format: number | undefined;
  #engine!: Engine;
  #time!: StoredTime;
  #isShard = false;
  #hasNewerTypes = false;
  #stored!: readonly TypePlan[];

  static async open<Reply>(
    store: Store,
    behaviours: readonly Behaviour[],
    clock: Clock,
    chosen?: Partial<JournalSettings>,
  ): Promise<Journal<Reply>> {
    const settings = { ...LOG_SETTINGS, ...chosen };
    const format = await readValue<number>(store, ['format']);
    if (format !== undefined && format > FORMAT_VERSION)
      throw incompatible(
        `The storage has format ${format}, and this release reads up to ${FORMAT_VERSION}. Use a newer one.`,
      );
    const types: StoredType[] = [];
    for (const behaviour of behaviours) {
      const isStored = settings.isStored?.(behaviour.actor.name) ?? true;
      types.push(await openType(isStored ? store : new MemoryStore(), behaviour, settings));
    }
    const journal = new Journal<Reply>(store, types, clock, settings);
    journal.#format = format;
    return journal;
  }

  private constructor(store: Store, types: readonly StoredType[], clock: Clock, settings: JournalSettings) {
    this.store = store;
    this.replies = new KeptReplies(store, clock);
    this.#types = types;
    this.#settings = settings;
  }

  /** What the engine's plan needs to know of each type's stored past. */
  get histories(): TypeHistory[] {
    return this.#types.map(({ log, isOutdated, description }) => ({
      hasDrawn: log.hasDraws,
      outdated: isOutdated ? { version: description!.version, state: description!.state } : undefined,
    }));
  }

  /** Gives a fresh engine all that is stored, upgrades what is outdated, and commits that as one. */
  async recover(engine: Engine, plan: Plan, parts: readonly JournalPart[], time: StoredTime): Promise<void> {
    [this.#engine, this.#parts, this.#time] = [engine, [...parts, time], time];
    this.#isShard = plan.received !== undefined;
    this.#hasNewerTypes = plan.types.some(({ actor }) => hasNewerTypes(actor));
    this.#stored = plan.types.filter(({ actor }) => this.#settings.isStored?.(actor.name) ?? true);
    for (const event of plan.events) {
      const { isOutdated, dropped } = this.#types[event.type.id];
      // A shard is not checked at the same version: in a rolling deploy it moves between two contracts, in both directions.
      if (isOutdated || !plan.received) await new StoredEvents(event).requireFit(this.store, dropped);
    }
    const oldStates = new Map<TypePlan, OldStates>();
    for (const method of plan.methods)
      if (method?.upgrades && engine.readsArguments(method))
        oldStates.set(method.type, new OldStates(this.#types[method.type.id].description!, method.type));
    // All of one actor's collections have to fit on the device, so the heaps get their memory before any table grows.
    for (const type of this.#stored)
      await (await engine.open(type)).recorder!.lines?.reserve(this.#types[type.id].log.heapBytes);
    for (const type of this.#stored) await this.#restore(type, oldStates.get(type));
    await this.#upgrade(plan, oldStates);

    const writes: StoreWrite[][] = [];
    for (const type of this.#stored) {
      const { description, isChanged, log, deletions } = this.#types[type.id];
      if (description && !isChanged) continue;
      const records = description ? await log.rewrite((await engine.open(type)).recorder!) : [log.headWrite];
      writes.push(records, deletions, [writeOf(['actors', 'type', type.actor.name], descriptionOf(type.actor))]);
    }
    const rest = await this.seal();
    const all = [...writes, rest.writes].flat();
    if (all.length > 0) await this.store.commit(all);
    rest.onDurable();
    for (const type of this.#stored) await this.#finishSnapshot(type);
  }

  /** Completes a snapshot that is due. A process that is often restarted might otherwise never finish one. */
  async #finishSnapshot(type: TypePlan): Promise<void> {
    const recorder = (await this.#engine.open(type)).recorder!;
    while (recorder.isSweeping)
      await this.store.commit(await this.#types[type.id].log.seal(recorder, IDLE_SWEEP_BYTES));
  }

  async #restore(type: TypePlan, oldStates: OldStates | undefined): Promise<void> {
    const { description, isChanged, dropped, log, tables } = this.#types[type.id];
    const opened = await this.#engine.open(type);
    const [read, nowMs] = [() => log.read(this.store), this.#time.nowMs];
    const lines = isChanged ? new LineWriter(type.tracking!) : undefined;
    for await (const record of lines
      ? converted(description!, type, read, { dropped, oldStates, nowMs, lines })
      : read())
      await opened.recorder!.restore(record);
    await opened.recorder!.lines?.restore(lines?.finish() ?? read());
    await opened.indexTimers();
    await tables.restore(this.store, opened.tables);
  }

  async #upgrade({ methods }: Plan, oldStates: ReadonlyMap<TypePlan, OldStates>): Promise<void> {
    // All keys are listed first, since one upgrade's messages may create actors that need none.
    const jobs = [];
    for (const method of methods)
      if (method?.upgrades) jobs.push({ method, keys: await liveKeys(await this.#engine.open(method.type)) });
    for (const { method, keys } of jobs)
      await runUpgrade(this.#engine, method, keys, oldStates.get(method.type), this.#time.nowMs);
  }

  /** The size of the tables that changes are spread all over. No batch may be running. */
  async widelyChangedBytes(): Promise<number> {
    let bytes = 0;
    for (const type of this.#stored) bytes += await (await this.#engine.open(type)).recorder!.widelyChangedBytes();
    return bytes;
  }

  /** Takes all that has changed since the last call. No batch may be running. */
  async seal(): Promise<Sealed> {
    const sealed: Sealed[] = [];
    for (const type of this.#stored) {
      const [{ log, tables }, opened] = [this.#types[type.id], await this.#engine.open(type)];
      const writes = [...(await log.seal(opened.recorder!)), ...(await tables.seal(opened.tables))];
      sealed.push({ writes, onDurable: () => recycle(opened.recorder!, writes) });
    }
    sealed.push(await this.replies.seal(), ...this.#parts.map((part) => part.seal()));
    return {
      writes: [...sealed.map((each) => each.writes), this.#settings.extraWrites?.() ?? [], this.#formatWrites()].flat(),
      onDurable: () => sealed.forEach((each) => each.onDurable()),
    };
  }

  /** Raises the store's format once it may hold what format 1 has no place for: a time, a newer type, or a shard's answers. */
  #formatWrites(): StoreWrite[] {
    const format =
      this.#time.isKept || this.#hasNewerTypes || (this.#isShard && this.#engine.hasAnswers)
        ? FORMAT_VERSION
        : FIRST_FORMAT;
    return format > (this.#format ?? 0) ? [writeOf(['format'], (this.#format = format))] : [];
  }
}

/** Whether a contract has a type that format 1 lacks. Its messages count too, since replies and dead letters are stored. */
function hasNewerTypes({ key, state, tables, events, messages }: ActorShape): boolean {
  const ofMessages = messages.flatMap(({ args, returns }) => (returns ? [args, returns] : [args]));
  return [key, state, tables, ...Object.values(events), ...ofMessages].some((shape) =>
    hasPart(shape, (part) => isEncoded(part) && part.kind !== 'text'),
  );
}

function recycle(recorder: Recorder, writes: readonly StoreWrite[]): void {
  for (const { value } of writes) if (value) recorder.recycle(value);
}

async function openType(store: Store, { actor, dropped }: Behaviour, settings: LogSettings): Promise<StoredType> {
  const { name, version } = actor;
  const read = await readValue<Description>(store, ['actors', 'type', name]);
  const description = read && revived(read);
  const wanted = descriptionOf(actor);
  const stored = description ?? wanted;
  if (stored.version > version) {
    throw incompatible(
      `${name} is stored at version ${stored.version}, and this contract has version ${version}. Run the newer code.`,
    );
  }
  const isOutdated = stored.version < version;
  const changed = (['key', 'state'] as const).find((part) => !isSameShape(stored[part], actor[part]));
  if (changed && !isOutdated) {
    throw incompatible(
      `The ${changed} of ${name} differs from what is stored at version ${version}. Set its contract's version to ${version + 1}.`,
    );
  }
  const tables = await StoredTables.open(store, actor, isOutdated, dropped);
  const { losses, deletions } = isOutdated ? await removedEvents(store, actor) : { losses: [], deletions: [] };
  const lostTimers = (stored.timers ?? [])
    .filter((timer) => timer !== EXPIRY && !wanted.timers?.includes(timer))
    .map((timer) => ({ name: timer, description: `the timer ${timer}` }));
  requireDropped(name, [...lossesOf(stored.state, actor.state), ...lostTimers, ...tables.losses, ...losses], dropped);
  const isChanged = isOutdated || !isDeepStrictEqual(stored.timers, wanted.timers);
  const log = await TypeLog.open(store, name, !description, settings);
  return { description, isOutdated, isChanged, dropped, log, tables, deletions };
}
