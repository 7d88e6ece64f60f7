import type { Traced } from '../telemetry/tracer.js';
import { Activation, type ActivationMailbox, type ActivationParts } from './activation.js';
import type { Call } from './call.js';
import type { Dispatcher } from './dispatcher.js';
import type { GrainType } from './grain-type.js';
import type { CallTransaction } from './sender.js';

/** A host's mailboxes, by the index of their type and then by key. Only a grain that is active or has calls has one. */
export type Directory = readonly Map<string, Mailbox>[];

export interface MailboxParts extends ActivationParts {
  readonly directory: Directory;
  readonly dispatcher: Dispatcher;
  readonly collector: ActivationParts['collector'] & { delays(mailbox: Mailbox): boolean };
}

/** One attempt at a transaction, as the grains that it locks see it. */
export interface LockHolder extends CallTransaction {
  /** Lower is older. */
  readonly age: number;
  /** Its place in the order of this host's calls. */
  readonly arrival: number;
  /** Takes the lock for a call that is about to start. It throws if the grain's state could not be rolled back. */
  lock(mailbox: Mailbox, mayWrite: boolean): void;
  /** Rolls it back so that another can go first. It then runs again. */
  yield(): void;
  releaseIfOver(mailbox: Mailbox): void;
}

/** The transaction that must lock the grain before a call starts. Stateless workers need no lock. */
const lockerOf = ({ transaction, type }: Call): LockHolder | undefined =>
  transaction === undefined || type.stateless ? undefined : (transaction as LockHolder);

/**
 * One grain's waiting calls, and the rules for which runs next. Only a mailbox makes activations, and it lasts while it has
 * any or has calls. So a grain is never active twice, and its calls keep their order from one activation to the next.
 */
export class Mailbox implements ActivationMailbox {
  readonly parts: MailboxParts;
  readonly type: GrainType;
  readonly key: string;
  /** At most one, except for a stateless worker. */
  readonly activations: Activation[] = [];
  lockedBy: LockHolder | undefined = undefined;
  length = 0;
  scheduled = false;
  /** Its activation, unless it may have several. */
  #sole: Activation | undefined = undefined;
  #first: Call | undefined = undefined;
  #last: Call | undefined = undefined;
  /** Calls that need the lock wait in a queue of their own, the oldest transaction's first. */
  #lockQueue: Call[] | undefined = undefined;

  constructor(parts: MailboxParts, type: GrainType, key: string) {
    this.parts = parts;
    this.type = type;
    this.key = key;
  }

  /** Whether anything other than a timer's tick is waiting. */
  get hasCallers(): boolean {
    for (let call = this.#first; call; call = call.next) if (!call.method.background) return true;
    return Boolean(this.#lockQueue?.length);
  }

  /** With `mayStart`, a call to an idle grain can start before this returns. */
  add(call: Call, mayStart: boolean): void {
    call.mailbox = this;
    const sole = this.#sole;
    if (mayStart && sole && this.#isIdle(sole) && !call.traced && this.parts.dispatcher.startAtOnce(sole, call)) return;
    this.length++;
    const locker = lockerOf(call);
    if (locker) this.#queueForLock(call, locker.age);
    else {
      call.previous = this.#last;
      if (this.#last) this.#last.next = call;
      else this.#first = call;
      this.#last = call;
      // The running call's end schedules it.
      if (sole && sole.runningCount > 0 && !call.method.interleaves) return;
    }
    this.schedule();
  }

  #isIdle({ phase, isStopping, runningCount }: Activation): boolean {
    return this.length === 0 && runningCount === 0 && phase === 'active' && !isStopping && !this.lockedBy;
  }

  /** Ends a call that has not started. */
  withdraw(call: Call): void {
    this.#remove(call);
    this.parts.calls.remove(call);
    this.schedule();
  }

  schedule(): void {
    this.parts.dispatcher.schedule(this);
  }

  /** Starts whatever can start. */
  pump(): void {
    for (const activation of this.activations)
      if (activation.isStopping && !this.lockedBy) activation.deactivateIfFree();
    for (let call = this.#nextInLine(); call; call = this.#nextInLine()) {
      const activation = this.#activationFor(call);
      if (!activation) return call.traced ? this.#activateFor(call.traced) : this.#activateIfNeeded();
      this.#start(call, activation);
    }
    if (this.activations.length > 0 || this.length > 0) return;
    const mailboxes = this.parts.directory[this.type.index];
    if (mailboxes.get(this.key) === this) mailboxes.delete(this.key);
  }

  /** An activation that could run a waiting call now, if the calls ahead of it were not there. */
  activationOutOfTurn(call: Call): Activation | undefined {
    return this.lockedBy || call.transaction ? undefined : this.activations.find((each) => each.hasRoomFor(call));
  }

  /** Starts such a call, to break a cycle. */
  startOutOfTurn(call: Call): void {
    const activation = this.activationOutOfTurn(call);
    if (activation) this.#start(call, activation);
  }

  forget(activation: Activation): void {
    this.activations.splice(this.activations.indexOf(activation), 1);
    this.#sole = undefined;
    // Its timers' ticks would only wake the grain again.
    for (const call of this.#waiting()) {
      if (!call.method.background) continue;
      this.withdraw(call);
      call.resolve(undefined);
    }
    this.schedule();
  }

  /** Rejects each waiting call, with an error of its own. */
  failAll(makeError: () => unknown): void {
    for (const call of this.#waiting()) call.giveUp(makeError() as Error);
  }

  #waiting(): Call[] {
    const calls = [...(this.#lockQueue ?? [])];
    for (let call = this.#first; call; call = call.next) calls.push(call);
    return calls;
  }

  /** Wound-wait: an older transaction rolls a younger holder back instead of waiting, so no two wait for each other. */
  #queueForLock(call: Call, age: number): void {
    const queue = (this.#lockQueue ??= []);
    queue.splice(queue.findLastIndex((other) => lockerOf(other)!.age <= age) + 1, 0, call);
    if (this.lockedBy && this.lockedBy.age > age) this.lockedBy.yield();
  }

  #nextInLine(): Call | undefined {
    const locking = this.#lockQueue?.[0];
    if (this.lockedBy) return locking?.transaction === this.lockedBy ? locking : undefined;
    return locking && !(this.#first && this.#first.id < lockerOf(locking)!.arrival) ? locking : this.#first;
  }

  #activationFor(call: Call): Activation | undefined {
    // A transaction starts from a state that no running call is changing.
    const takesLock = !this.lockedBy && lockerOf(call) !== undefined;
    for (const activation of this.activations) {
      if (activation.isStopping && !this.lockedBy) continue;
      if (activation.hasRoomFor(call) && !(takesLock && activation.runningCount > 0)) return activation;
    }
    return undefined;
  }

  /** This and `#runTraced` are methods of their own so that `pump` and `#start`, which every call passes, make no closure. */
  #activateFor(traced: Traced): void {
    traced.within(() => this.#activateIfNeeded());
  }

  #runTraced(call: Call, activation: Activation): void {
    call.traced!.within(() => activation.run(call));
  }

  #activateIfNeeded(): void {
    const { activations, type } = this;
    if (activations.length >= type.maxWorkers) return;
    if (!this.#last?.freesMemory && this.parts.collector.delays(this)) return;
    let needed = this.length - activations.filter(({ phase }) => phase === 'activating').length;
    for (; needed > 0 && activations.length < type.maxWorkers; needed--) {
      const activation = new Activation(this);
      activations.push(activation);
      if (type.maxWorkers === 1) this.#sole = activation;
      activation.activate();
    }
  }

  #start(call: Call, activation: Activation): void {
    try {
      lockerOf(call)?.lock(this, !call.method.readonly);
    } catch (error) {
      return call.giveUp(error as Error);
    }
    this.#remove(call);
    if (call.traced) this.#runTraced(call, activation);
    else activation.run(call);
  }

  #remove(call: Call): void {
    this.length--;
    if (lockerOf(call)) return void this.#lockQueue!.splice(this.#lockQueue!.indexOf(call), 1);
    if (call.previous) call.previous.next = call.next;
    else this.#first = call.next;
    if (call.next) call.next.previous = call.previous;
    else this.#last = call.previous;
    call.previous = call.next = undefined;
  }
}
