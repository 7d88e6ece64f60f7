import { GpuActorsError } from '../base/errors.js';
import { keepShapeOf, latest, pendingPromise } from '../base/hot-path.js';
import { stopped } from '../base/lifecycle.js';
import type { Counters } from '../telemetry/counters.js';
import { Call, nameOfGrain, requestOf, type GrainAddress, type Receipt } from './call.js';
import { requireCallOptions, requireKey } from './checks.js';
import { copyEach } from './copy.js';
import { notAsync, type GrainType, type Method } from './grain-type.js';
import { Mailbox, type MailboxParts } from './mailbox.js';
import { GrainReference, KEY, OPTIONS, ORIGIN, TYPE_ID, type ReferenceClass } from './reference.js';
import { refuse, type Failure, type Origin, type Sender } from './sender.js';
import type { GrainCallOptions } from './types.js';

const MAX_CALLS = 1_000_000;

/** The wait before a failed delivery is made again: from 100 ms, doubling up to a minute. */
export const retryDelayMs = (failures: number): number => Math.min(60_000, 50 * 2 ** failures);

export interface RouterParts extends MailboxParts {
  /** Starts a call's telemetry. */
  readonly observe: ((call: Call) => void) | undefined;
  readonly counters: Counters | undefined;
  /** In a cluster, it rejects if another silo has taken this host's grains over. */
  readonly confirmOwner: (() => Promise<void>) | undefined;
}

/** Checks each call to a host's grains, and puts it in its mailbox. */
export class Router {
  /** While the silo stops, a chain of calls can grow by this many. At 0, not even grains can call. */
  maxStopDepth = 100;
  readonly #parts: RouterParts;

  constructor(parts: RouterParts) {
    this.#parts = parts;
  }

  /** Makes a call through a reference. It replaces the items of `args` with copies. */
  call(
    type: GrainType,
    method: Method,
    key: unknown,
    args: unknown[],
    options: GrainCallOptions | undefined,
    origin: Origin | undefined,
  ): Promise<unknown> {
    const { calls, lifecycle } = this.#parts;
    const reply = pendingPromise();
    const { resolve, reject } = latest;
    try {
      const call = calls.create(type, method, typeof key === 'string' ? key : requireKey(key, type.id), args);
      call.resolve = resolve;
      call.reject = reject;
      call.origin = origin;
      copyEach(args, method.label, call, method.borrows);
      const sender = origin?.sender();
      if (!lifecycle.isRunning) call.stopDepth = this.admitWhileStopping(method.label, sender);
      if (sender !== undefined || options !== undefined) {
        inherit(call, sender, options);
        calls.time(call);
      }
      this.route(call, origin === undefined && options === undefined);
      if (options) calls.watch(call, options.timeoutMs, options.signal);
      return reply;
    } catch (error) {
      return refuse(error, options, origin);
    }
  }

  /** Queues a call, or throws if it is refused. Every call, tick and delivery passes through here. */
  route(call: Call, mayStart = false): void {
    const { calls, directory, observe } = this.#parts;
    const { type, key } = call;
    const mailboxes = directory[type.index];
    let mailbox = mailboxes.get(key);
    if (calls.count >= MAX_CALLS) throw this.#overloaded(call, 'This silo', MAX_CALLS);
    if (!mailbox) requireKey(key, type.id);
    else if (mailbox.length >= type.mailboxLimit) throw this.#overloaded(call, nameOfGrain(call), mailbox.length);
    call.transaction?.admit(call, call.method.label);
    if (!mailbox) mailboxes.set(key, (mailbox = new Mailbox(this.#parts, type, key)));
    observe?.(call);
    calls.add(call);
    mailbox.add(call, mayStart);
  }

  #overloaded({ type, method }: Call, who: string, count: number): Error {
    this.#parts.counters?.addCall(type.id, method.name, true, false);
    const message = `${who} has ${count} grain calls waiting already. Await some before making more.`;
    return new GpuActorsError('OVERLOADED', message);
  }

  /** Throws unless the sender is work that the stop is waiting for. It gives the new call's `stopDepth`. */
  admitWhileStopping(what: string, sender: Sender | undefined): number {
    const depth = sender instanceof Call ? sender.stopDepth + 1 : 1;
    if (!sender || depth > this.maxStopDepth) throw stopped(what);
    return depth;
  }

  /**
   * Makes a call that has no caller, such as a reminder's, reports its errors, and gives whether it counts as handled. It
   * waits until the method has really ended, even past its deadline, so that nothing is retried while it may still succeed.
   */
  deliver({ type, key }: GrainAddress, method: Method, receipt?: Receipt): Promise<boolean> {
    const { calls, tracer } = this.#parts;
    const deliver = (): Promise<boolean> => this.#deliver(calls.create(type, method, key, []), receipt);
    return tracer ? tracer.detached(deliver) : deliver();
  }

  async #deliver(call: Call, receipt: Receipt | undefined): Promise<boolean> {
    const { confirmOwner, lifecycle, settings, states } = this.#parts;
    const report = (error: unknown): void => settings.report(error, call, call.method.name);
    // A host that has been replaced may not know it yet, and its successor makes the same calls.
    const isOwner = confirmOwner?.().then(
      () => lifecycle.isRunning,
      () => false,
    );
    if (isOwner && !(await isOwner)) return false;
    let taken = false;
    call.receipt = receipt && {
      writes: () => (taken ? [] : receipt.writes()),
      taken: () => void (taken || (receipt.taken(), (taken = true))),
    };
    const failure = await new Promise<Failure>((resolve) => {
      call.resolve = () => resolve(undefined);
      call.reject = (error) => (call.abandoned ? report(error) : resolve({ error }));
      call.onLateEnd = resolve;
      try {
        this.route(call);
      } catch (error) {
        resolve({ error });
      }
    });
    if (failure && (lifecycle.isRunning || (call.activation && !call.abandoned))) report(failure.error);
    if (failure || taken || !receipt) return taken || !failure;
    const writes = receipt.writes();
    // It was handled whether or not that can be recorded, so only a restart would repeat it.
    if (writes.length > 0) await states.store.commit(writes).catch(report);
    receipt.taken();
    return true;
  }
}

/** Gives a call its own options, and what it inherits from its sender. */
function inherit(call: Call, sender: Sender | undefined, options: GrainCallOptions | undefined): void {
  if (options !== undefined) {
    const { timeoutMs } = requireCallOptions(options, call.method.label);
    if (timeoutMs !== undefined) call.timeoutMs = timeoutMs;
  }
  call.request = requestOf(sender, options?.request);
  if (!sender || options?.detached) return;
  call.caller = sender;
  call.freesMemory = sender instanceof Call && sender.freesMemory;
  call.transaction = sender.transaction;
}

/** The class of references whose calls go straight to a grain on this host. */
export function hostedReference(router: Router, type: GrainType): ReferenceClass {
  class Reference extends GrainReference {}
  const define = (name: string | symbol, value: unknown): unknown =>
    Object.defineProperty(Reference.prototype, name, { value });
  define(TYPE_ID, type.id);
  for (const [name, method] of type.methods) {
    define(name, function (this: GrainReference, ...args: unknown[]) {
      return router.call(type, method, this[KEY], args, this[OPTIONS], this[ORIGIN]);
    });
  }
  for (const name of type.helpers) {
    define(name, function (this: GrainReference) {
      return refuse(notAsync(type, name), this[OPTIONS], this[ORIGIN]);
    });
  }
  keepShapeOf(new Reference('', undefined, undefined));
  return Reference;
}
