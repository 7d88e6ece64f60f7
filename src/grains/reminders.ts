import type { Clock } from '../base/clock.js';
import { GpuActorsError } from '../base/errors.js';
import { Lifecycle } from '../base/lifecycle.js';
import { entriesOf, SMALL_ENTRIES } from '../storage/ranges.js';
import type { Store, StoreWrite } from '../storage/store.js';
import type { GrainAddress, Receipt } from './call.js';
import { commitError } from './checks.js';
import { decode, encode } from './encoding.js';
import type { Catalog } from './grain-type.js';
import { retryDelayMs, type Router } from './router.js';
import { Throttle } from './throttle.js';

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

/** The write that stores a reminder's next time, or deletes the reminder if there is none. */
const writeOf = ({ type, key, name }: ReminderId, dueMs?: number, periodMs?: number): StoreWrite => ({
  key: ['reminder', type.id, key, name],
  value: dueMs === undefined ? undefined : encode([dueMs, periodMs], 'A reminder'),
});

export interface ReminderParts {
  readonly clock: Clock;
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
  readonly #due: Throttle<Reminder>;
  readonly #firing = new Set<Promise<void>>();

  constructor(parts: ReminderParts) {
    this.#parts = parts;
    this.#due = new Throttle({ clock: parts.clock, start: (reminder) => this.#start(reminder) });
  }

  async load(): Promise<void> {
    const { store, catalog } = this.#parts;
    for (const type of catalog.types.values()) {
      for await (const { key: storeKey, value } of entriesOf(store, ['reminder', type.id], SMALL_ENTRIES)) {
        const [key, name] = storeKey.slice(2) as string[];
        const [dueMs, periodMs] = decode(value, `A reminder of ${type.id}`, catalog) as [number, number | undefined];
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
    const dueMs = this.#parts.clock.now() + schedule.delayMs;
    return this.#change({ type, key, name }, { type, key, name, dueMs, periodMs: schedule.periodMs, failures: 0 });
  }

  cancel({ type, key }: GrainAddress, name: string): Promise<void> {
    return this.#change({ type, key, name }, undefined);
  }

  /** Waits for the ticks that are running. Those that are due and have not started are left for the next silo. */
  stop(): Promise<void> {
    return this.#lifecycle.stop(() => {
      for (const named of this.#byGrain.values()) for (const reminder of named.values()) reminder.cancelWait?.();
      this.#due.clear();
      return Promise.all(this.#firing);
    });
  }

  async #change(id: ReminderId, reminder: Reminder | undefined): Promise<void> {
    const old = this.#put(id, reminder);
    let kept = reminder;
    try {
      await this.#parts.store.commit([writeOf(id, reminder?.dueMs, reminder?.periodMs)]);
    } catch (error) {
      if (this.#find(id) === reminder) this.#put(id, (kept = old && { ...old }));
      throw commitError(`a change to the reminder ${id.name}`, error);
    } finally {
      if (kept) this.#wait(kept, kept.dueMs);
    }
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
    const { clock } = this.#parts;
    if (!this.#lifecycle.isRunning || !this.#isListed(reminder)) return;
    reminder.cancelWait = clock.after(untilMs - clock.now(), () => {
      // A timer measures elapsed time, and the clock may have been set back.
      if (clock.now() < untilMs) return this.#wait(reminder, untilMs);
      this.#due.add(reminder);
    });
  }

  #start(reminder: Reminder): boolean {
    if (!this.#isListed(reminder)) return false;
    const firing: Promise<void> = this.#fire(reminder).then(() => {
      this.#firing.delete(firing);
      this.#due.done(reminder);
    });
    this.#firing.add(firing);
    return true;
  }

  async #fire(reminder: Reminder): Promise<void> {
    const { clock } = this.#parts;
    const { type, name, dueMs, periodMs } = reminder;
    let nextMs: number | undefined;
    const receipt: Receipt = {
      writes: () => {
        // The next tick is the first that is still in the future, so all the missed ticks count as this one.
        if (periodMs) nextMs ??= dueMs + (Math.floor(Math.max(0, clock.now() - dueMs) / periodMs) + 1) * periodMs;
        return this.#isListed(reminder) ? [writeOf(reminder, nextMs, periodMs)] : [];
      },
      taken: () => {
        if (nextMs !== undefined) reminder.dueMs = nextMs;
        else if (this.#isListed(reminder)) this.#put(reminder, undefined);
      },
    };
    const method = type.method('onReminder', (grain) => this.#isListed(reminder) && grain.onReminder?.(name));
    const handled = await this.#parts.router.deliver(reminder, method, receipt);
    reminder.failures = handled ? 0 : reminder.failures + 1;
    const retryMs = Math.min(retryDelayMs(reminder.failures), periodMs ?? Infinity);
    this.#wait(reminder, handled ? reminder.dueMs : clock.now() + retryMs);
  }
}
