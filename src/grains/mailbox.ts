import type { Traced } from '../telemetry/tracer.js';
import { Activation } from './activation.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';
import type { GrainType } from './grain-type.js';
import type { Host } from './host.js';

/**
 * One grain's waiting calls, and the rules of who runs next. It outlasts an activation that has calls behind it, and only
 * it makes activations, so a grain is never active twice and its calls keep their order.
 */
export class Mailbox {
  readonly host: Host;
  readonly type: GrainType;
  readonly key: string;
  /** At most one, but for a stateless worker. */
  readonly activations: Activation[] = [];
  /** The transaction that has the grain to itself. */
  holder: Attempt | undefined = undefined;
  length = 0;
  scheduled = false;
  #first: Call | undefined = undefined;
  #last: Call | undefined = undefined;
  /** Transactions' calls wait apart, the oldest transaction's first. */
  #claims: Call[] | undefined = undefined;

  constructor(host: Host, type: GrainType, key: string) {
    this.host = host;
    this.type = type;
    this.key = key;
  }

  /** Whether a call is waiting that is more than a timer's tick. */
  get hasCallers(): boolean {
    for (let call = this.#first; call; call = call.behind) if (!call.method.quiet) return true;
    return Boolean(this.#claims?.length);
  }

  add(call: Call): void {
    call.mailbox = this;
    this.length++;
    if (call.transaction && !this.type.stateless) this.#claim(call, call.transaction.age);
    else {
      call.ahead = this.#last;
      if (this.#last) this.#last.behind = call;
      else this.#first = call;
      this.#last = call;
    }
    this.host.dispatcher.schedule(this);
  }

  withdraw(call: Call): void {
    this.#remove(call);
    this.host.dispatcher.schedule(this);
  }

  /** Starts whatever can start. */
  pump(): void {
    for (const activation of this.activations) if (activation.retiring && !this.holder) activation.deactivateIfFree();
    for (let call = this.#nextInLine(); call; call = this.#nextInLine()) {
      const taker = this.#takerOf(call);
      if (!taker) return call.traced ? this.#activateFor(call.traced) : this.#activateIfNeeded();
      this.#start(call, taker);
    }
    if (this.activations.length === 0 && this.length === 0 && this.type.mailboxes.get(this.key) === this)
      this.type.mailboxes.delete(this.key);
  }

  /** Starts a call that could run beside the running ones, and is only kept back by those ahead of it. */
  admitOutOfTurn(call: Call): boolean {
    if (this.holder || call.transaction) return false;
    const taker = this.activations.find((activation) => activation.hasRoomFor(call));
    if (taker) this.#start(call, taker);
    return taker !== undefined;
  }

  forget(activation: Activation): void {
    this.activations.splice(this.activations.indexOf(activation), 1);
    // Its timers' ticks would only wake the grain again.
    for (let call = this.#first, behind; call; call = behind) {
      behind = call.behind;
      if (!call.method.quiet) continue;
      this.#remove(call);
      this.host.watchdog.remove(call);
      call.resolve(undefined);
    }
    this.host.dispatcher.schedule(this);
  }

  /** Gives each waiting call an error of its own. */
  failAll(makeError: () => unknown): void {
    const calls = [...(this.#claims ?? [])];
    for (let call = this.#first; call; call = call.behind) calls.push(call);
    for (const call of calls) this.host.watchdog.giveUp(call, makeError() as Error);
  }

  /** An older transaction never waits for a younger one that can still be rolled back, so no two wait for each other. */
  #claim(call: Call, age: number): void {
    const claims = (this.#claims ??= []);
    claims.splice(claims.findLastIndex((other) => other.transaction!.age <= age) + 1, 0, call);
    if (this.holder && this.holder.age > age) this.holder.yield();
  }

  #nextInLine(): Call | undefined {
    const claim = this.#claims?.[0];
    if (this.holder) return claim?.transaction!.id === this.holder.id ? claim : undefined;
    return claim && !(this.#first && this.#first.id < claim.transaction!.arrival) ? claim : this.#first;
  }

  #takerOf(call: Call): Activation | undefined {
    // A transaction starts from a state that no running call is changing.
    const needsQuiet = this.#takesHold(call);
    for (const activation of this.activations) {
      if (activation.retiring && !this.holder) continue;
      if (activation.hasRoomFor(call) && !(needsQuiet && activation.running.length > 0)) return activation;
    }
    return undefined;
  }

  #takesHold(call: Call): boolean {
    return call.transaction !== undefined && !this.holder && !this.type.stateless;
  }

  /** This and `#runTraced` are apart so that their callers, which every call passes, make no closure. */
  #activateFor(traced: Traced): void {
    traced.within(() => this.#activateIfNeeded());
  }

  #runTraced(call: Call, taker: Activation): void {
    call.traced!.within(() => taker.run(call));
  }

  #activateIfNeeded(): void {
    const { activations, type } = this;
    if (activations.length >= type.poolSize) return;
    if (!this.#last?.freesMemory && this.host.collector.holds(this)) return;
    let needed = this.length - activations.filter(({ phase }) => phase === 'activating').length;
    for (; needed > 0 && activations.length < type.poolSize; needed--) {
      const activation = new Activation(this);
      activations.push(activation);
      activation.activate();
    }
  }

  #start(call: Call, taker: Activation): void {
    try {
      if (call.transaction) this.host.transactions.enlist(call, this.#takesHold(call));
    } catch (error) {
      return this.host.watchdog.giveUp(call, error as Error);
    }
    this.#remove(call);
    if (call.traced) this.#runTraced(call, taker);
    else taker.run(call);
  }

  #remove(call: Call): void {
    this.length--;
    if (call.transaction && !this.type.stateless) return void this.#claims!.splice(this.#claims!.indexOf(call), 1);
    if (call.ahead) call.ahead.behind = call.behind;
    else this.#first = call.behind;
    if (call.behind) call.behind.ahead = call.ahead;
    else this.#last = call.ahead;
    call.ahead = call.behind = undefined;
  }
}
