import { GpuActorsError } from '../base/errors.js';
import { Lifecycle } from '../base/lifecycle.js';
import { entriesOf, SMALL_ENTRIES } from '../storage/ranges.js';
import type { Store, StoreWrite } from '../storage/store.js';
import type { GrainAddress, Receipt } from './call.js';
import { commitError } from './checks.js';
import type { Catalog } from './grain-type.js';
import { retryDelayMs, type Router } from './router.js';
import { decodeReminder, encodeReminder } from './stored-time.js';
import type { TickClock } from './ticks.js';

const MAX_PER_GRAIN = 10_000;

interface ReminderId extends GrainAddress {
  readonly name: string;
}

interface Reminder extends ReminderId {
  readonly periodMs: number | undefined;
  dueMs: number;
  failures: number;
  cancelWait?: () => void;
}

const idOf = ({ type, key }: GrainAddress): string => JSON.stringify([type.id, key]);

export interface ReminderParts {
  readonly ticks: TickClock;
  readonly store: Store;
  readonly catalog: Catalog;
  readonly router: Pick<Router, 'deliver'>;
}

/**
 * Every reminder of the hosted classes. A change is applied to this list and sent to the store in one step, and only a
 * listed reminder can fire or be written, so one that was cancelled or replaced never comes back.
 */
export class Reminders {
  readonly #parts: ReminderParts;
  readonly #lifecycle = new Lifecycle();
  readonly #byGrain = new Map<string, Map<string, Reminder>>();
  readonly #firing = new Set<Promise<void>>();

  constructor(parts: ReminderParts) {
    this.#parts = parts;
  }

  async load(): Promise<void> {
    const { store, catalog } = this.#parts;
    for (const type of catalog.types.values()) {
      for await (const { key: storeKey, value } of entriesOf(store, ['reminder', type.id], SMALL_ENTRIES)) {
        const [key, name] = storeKey.slice(2) as string[];
        const [dueMs, periodMs] = decodeReminder(value, `A reminder of ${type.id}`, catalog);
        this.#put({ type, key, name }, { type, key, name, dueMs, periodMs, failures: 0 });
      }
    }
  }

  start(): void {
    for (const named of this.#byGrain.values()) for (const each of named.values()) this.#wait(each, each.dueMs);
  }

  list(grain: GrainAddress): { name: string; dueMs: number; periodMs: number | undefined }[] {
    const named = this.#byGrain.get(idOf(grain));
    return [...(named?.values() ?? [])].map(({ name, dueMs, periodMs }) => ({ name, dueMs, periodMs }));
  }

  set({ type, key }: GrainAddress, name: string, schedule: { delayMs: number; periodMs?: number }): Promise<void> {
    const named = this.#byGrain.get(idOf({ type, key }));
    if (named && named.size >= MAX_PER_GRAIN && !named.has(name))
      throw new GpuActorsError('LIMIT_EXCEEDED', `A grain can have ${MAX_PER_GRAIN} reminders. Cancel some.`);
    const dueMs = this.#parts.ticks.now() + schedule.delayMs;
    const reminder = { type, key, name, dueMs, periodMs: schedule.periodMs, failures: 0 };
    const change = this.#change({ type, key, name }, reminder);
    this.#parts.ticks.holdFor(change);
    return change;
  }

  cancel({ type, key }: GrainAddress, name: string): Promise<void> {
    return this.#change({ type, key, name }, undefined);
  }

  /** Waits for the ticks that are running. Those that are due and have not started are left for the next silo. */
  stop(): Promise<void> {
    return this.#lifecycle.stop(() => {
      for (const named of this.#byGrain.values()) for (const reminder of named.values()) reminder.cancelWait?.();
      return Promise.all(this.#firing);
    });
  }

  async #change(id: ReminderId, reminder: Reminder | undefined): Promise<void> {
    const old = this.#put(id, reminder);
    let kept = reminder;
    try {
      await this.#parts.store.commit([this.#writeOf(id, reminder?.dueMs, reminder?.periodMs)]);
    } catch (error) {
      if (this.#find(id) === reminder) this.#put(id, (kept = old && { ...old }));
      throw commitError(`a change to the reminder ${id.name}`, error);
    } finally {
      if (kept) this.#wait(kept, kept.dueMs);
    }
  }

  /** The write that stores a reminder's next time, or deletes the reminder if there is none. */
  #writeOf({ type, key, name }: ReminderId, dueMs?: number, periodMs?: number): StoreWrite {
    const value = dueMs === undefined ? undefined : encodeReminder([dueMs, periodMs], this.#parts.ticks.isManual);
    return { key: ['reminder', type.id, key, name], value };
  }

  #find(id: ReminderId): Reminder | undefined {
    return this.#byGrain.get(idOf(id))?.get(id.name);
  }

  #isListed(reminder: Reminder): boolean {
    return this.#find(reminder) === reminder;
  }

  /** Lists or removes a reminder, and gives the one that was there. */
  #put(id: ReminderId, reminder: Reminder | undefined): Reminder | undefined {
    const grain = idOf(id);
    const named = this.#byGrain.get(grain) ?? new Map<string, Reminder>();
    const old = named.get(id.name);
    old?.cancelWait?.();
    if (reminder) this.#byGrain.set(grain, named.set(id.name, reminder));
    else if (named.delete(id.name) && named.size === 0) this.#byGrain.delete(grain);
    return old;
  }

  #wait(reminder: Reminder, untilMs: number): void {
    if (this.#mayFire(reminder))
      reminder.cancelWait = this.#parts.ticks.at(untilMs, () => this.#start(reminder), reminder.name);
  }

  #mayFire(reminder: Reminder): boolean {
    return this.#lifecycle.isRunning && this.#isListed(reminder);
  }

  #start(reminder: Reminder): Promise<void> | undefined {
    if (!this.#mayFire(reminder)) return undefined;
    const firing: Promise<void> = this.#fire(reminder).then(() => void this.#firing.delete(firing));
    this.#firing.add(firing);
    return firing;
  }

  async #fire(reminder: Reminder): Promise<void> {
    const { ticks } = this.#parts;
    const { type, name, dueMs, periodMs } = reminder;
    let nextMs: number | undefined;
    const receipt: Receipt = {
      writes: () => {
        // The next tick is the first that is still in the future, so all the missed ticks count as this one.
        if (periodMs) nextMs ??= dueMs + (Math.floor(Math.max(0, ticks.now() - dueMs) / periodMs) + 1) * periodMs;
        return this.#isListed(reminder) ? [this.#writeOf(reminder, nextMs, periodMs)] : [];
      },
      taken: () => {
        if (nextMs !== undefined) reminder.dueMs = nextMs;
        else if (this.#isListed(reminder)) this.#put(reminder, undefined);
      },
    };
    const method = type.method(
      'onReminder',
      (grain) => this.#isListed(reminder) && ticks.runCode(() => grain.onReminder?.(name)),
    );
    const handled = await this.#parts.router.deliver(reminder, method, receipt);
    reminder.failures = handled ? 0 : reminder.failures + 1;
    const retryMs = Math.min(retryDelayMs(reminder.failures), periodMs ?? Infinity);
    this.#wait(reminder, handled ? reminder.dueMs : ticks.now() + retryMs);
  }
}
