import { onAbort } from '../base/abort.js';
import type { Clock } from '../base/clock.js';
import { describe } from '../base/describe.js';
import { GpuActorsError, invalidArgument } from '../base/errors.js';
import type { StoreWrite } from '../storage/store.js';
import type { Activation } from './activation.js';
import { NO_REQUEST, type GrainAddress } from './call.js';
import { notTransactional, requireName, requireSchedule } from './checks.js';
import type { GrainAccess } from './reference.js';
import type { Reminders } from './reminders.js';
import type { Router } from './router.js';
import type { Origin } from './sender.js';
import type { Subscriptions } from './streams/subscriptions.js';
import type { TickClock } from './ticks.js';
import type { GrainContext, RequestContext, Silo } from './types.js';

export interface ContextParts {
  readonly clock: Clock;
  readonly ticks: TickClock;
  readonly router: Pick<Router, 'deliver'>;
  readonly reminders: Reminders;
  readonly subscriptions: Pick<Subscriptions, 'add' | 'remove'>;
  readonly silo: Silo;
  readonly grains: GrainAccess;
}

/** A grain's `this.context`. Its request, signal and deadline are those of whichever of the grain's calls is running. */
export class Context implements GrainContext {
  readonly key: string;
  readonly #parts: ContextParts;
  readonly #activation: Activation;
  #silo: Silo | undefined;

  constructor(parts: ContextParts, activation: Activation) {
    this.#parts = parts;
    this.key = activation.mailbox.key;
    this.#activation = activation;
  }

  get silo(): Silo {
    return (this.#silo ??= siloSeenBy(this.#activation, this.#parts));
  }

  get etag(): string | undefined {
    return this.#activation.saved.etag;
  }

  get now(): number {
    return this.#parts.ticks.now();
  }

  get request(): RequestContext {
    return this.#activation.sender()?.request ?? NO_REQUEST;
  }

  get signal(): AbortSignal {
    return this.#activation.sender()?.signal ?? this.lifetime;
  }

  get deadlineMs(): number {
    const { clock } = this.#parts;
    const call = this.#activation.sender();
    const endMs = call ? this.#activation.mailbox.parts.calls.time(call) : Infinity;
    return Math.round(clock.now() + endMs - clock.monotonicMs());
  }

  get lifetime(): AbortSignal {
    return this.#activation.lifetime;
  }

  save(): Promise<void> {
    try {
      this.#requireWriter('save()');
      if (this.#activation.sender()?.transaction) return Promise.resolve();
      return this.#write(this.#activation.saved.snapshot());
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async clear(): Promise<void> {
    this.#requireWriter('clear()');
    this.#requireNoTransaction('clear()');
    this.deactivate();
    await this.#write(this.#activation.saved.deletion());
  }

  deactivate(): void {
    this.#activation.stop();
  }

  setTimer(action: () => unknown, schedule: unknown): Disposable {
    if (typeof action !== 'function') throw invalidArgument(`setTimer() got ${describe(action)}. Pass a function.`);
    this.#requireStateful('setTimer()');
    this.#requireNoTransaction('setTimer()');
    const { delayMs, periodMs } = requireSchedule(schedule, 'setTimer()');
    const [{ mailbox, lifetime }, { ticks, router }] = [this.#activation, this.#parts];
    let cancel: (() => void) | undefined;
    let ended = lifetime.aborted;
    const end = (): void => {
      ended = true;
      cancel?.();
      unwatch();
    };
    const unwatch = onAbort(lifetime, end);
    const method = mailbox.type.method('timer', () => (ended ? undefined : ticks.runCode(action)), {
      background: true,
    });
    const tick = async (): Promise<void> => {
      if (!ended) await router.deliver(mailbox, method);
      if (periodMs === undefined) end();
      else wait(periodMs);
    };
    const wait = (ms: number): void => void (ended || (cancel = ticks.after(ms, tick)));
    wait(delayMs);
    return { [Symbol.dispose]: end };
  }

  async setReminder(name: unknown, schedule: unknown): Promise<void> {
    const grain = this.#requireDurableChange('setReminder()');
    if (!this.#activation.grain?.onReminder)
      throw invalidArgument(`${grain.type.id} cannot be reminded. Give it an onReminder(name) method.`);
    const checked = requireName(name, "A reminder's name");
    await this.#parts.reminders.set(grain, checked, requireSchedule(schedule, 'setReminder()'));
  }

  async cancelReminder(name: unknown): Promise<void> {
    const grain = this.#requireDurableChange('cancelReminder()');
    await this.#parts.reminders.cancel(grain, requireName(name, "A reminder's name"));
  }

  async reminders(): ReturnType<GrainContext['reminders']> {
    return this.#parts.reminders.list(this.#activation.mailbox);
  }

  async subscribe(stream: unknown, method: string): Promise<void> {
    const grain = this.#requireDurableChange('subscribe()');
    if (!grain.type.methods.has(method))
      throw invalidArgument(`${grain.type.id} has no async method ${describe(method)}.`);
    await this.#parts.subscriptions.add(grain, stream, method);
  }

  async unsubscribe(stream: unknown): Promise<void> {
    await this.#parts.subscriptions.remove(this.#requireDurableChange('unsubscribe()'), stream);
  }

  #write(write: StoreWrite): Promise<void> {
    const call = this.#activation.sender();
    const saving = this.#activation.saved.save(write, call?.receipt);
    if (call) {
      const done = (): void => void (call.saving === saving && (call.saving = undefined));
      call.saving = saving;
      saving.then(done, done);
    }
    return saving;
  }

  /** Checks that the grain may change its reminders or subscriptions. */
  #requireDurableChange(what: string): GrainAddress {
    this.#requireNoTransaction(what);
    this.#requireStateful(what);
    if (this.#activation.isGone)
      throw new GpuActorsError('STOPPED', `${what} was called after ${this.#activation.name} had deactivated.`);
    return this.#activation.mailbox;
  }

  #requireStateful(what: string): void {
    const { type } = this.#activation.mailbox;
    if (type.stateless) throw invalidArgument(`${type.id} is a stateless worker, so it cannot use ${what}.`);
  }

  #requireWriter(what: string): void {
    this.#requireStateful(what);
    const { mailbox, grain } = this.#activation;
    const call = this.#activation.sender();
    if (!grain) throw invalidArgument(`${mailbox.type.id}'s constructor cannot use ${what}. Use onActivate().`);
    if (call?.method.readonly) throw invalidArgument(`${call.method.label} is readonly, so it cannot use ${what}.`);
    if (mailbox.lockedBy && !call) {
      throw new GpuActorsError(
        'STATE_CONFLICT',
        `${this.#activation.name} used ${what} outside any call, while a transaction held it. Save from a call or a timer.`,
      );
    }
  }

  #requireNoTransaction(what: string): void {
    if (this.#activation.sender()?.transaction) throw notTransactional(what);
  }
}

/** A grain's `context.silo`: the silo, with that grain as the origin of its references, streams and transactions. */
function siloSeenBy(origin: Origin, { silo, grains }: ContextParts): Silo {
  const own: Record<string | symbol, unknown> = {
    get: (type: never, key: never, options: never) =>
      typeof type === 'function' ? grains.get(type, key, options, origin) : silo.get(type, key, options),
    stream: (...args: unknown[]) => grains.stream(args, origin),
    transaction: (...args: unknown[]) => grains.transaction(args, origin),
    advance: (...args: Parameters<Silo['advance']>) => grains.scope.run(() => silo.advance(...args)),
  };
  return new Proxy(silo, {
    get(_, name) {
      if (Object.hasOwn(own, name)) return own[name];
      const value: unknown = Reflect.get(silo, name);
      return typeof value === 'function' ? (own[name] = value.bind(silo)) : value;
    },
  });
}
