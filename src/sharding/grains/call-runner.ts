import { expiryError } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import { metAnother } from '../../grains/attempt.js';
import { Call } from '../../grains/call.js';
import { notAsync } from '../../grains/catalog.js';
import { decode } from '../../grains/encoding.js';
import type { Host } from '../../grains/host.js';
import type { RequestContext } from '../../grains/types.js';
import { continueTrace } from '../../telemetry/trace-context.js';
import type { Ticket } from '../links/request-store.js';
import type { Envelope } from '../links/envelope.js';
import { failure, outcomeOf } from './outcomes.js';
import type { Participant, ShareOfRun } from './participant.js';
import { LOST, type GrainRequest, type GrainValue } from './requests.js';

const WITHDRAWN = new Error('It is left for the next owner.');

const unknown = (label: string): Error =>
  new GpuActorsError(
    'UNKNOWN_ACTOR',
    `The silo that hosts its grain has no method ${label}. Use the class of the newest silos.`,
  );

const cutOff = (label: string): Error =>
  new GpuActorsError(
    'OUTCOME_UNKNOWN',
    `${label} had reached a silo that then died, or stopped and could not wait for it. It may have taken effect, and is not run again. Read the state, or make such calls in a transaction.`,
  );

/** Turns a shard's requests into calls on its host. Each is marked in the log before it runs, so that none runs twice. */
export class CallRunner {
  /** The calls from afar, each with the name of whoever waits for it. */
  readonly callers = new WeakMap<Call, string | undefined>();
  /** The last call's mark, behind which later requests keep their order. */
  marked: Promise<void> | undefined;
  readonly #shard: string;
  readonly #host: Host;
  readonly #participant: Participant;
  readonly #abandoned: AbortSignal;
  readonly #cancellable = new Map<string, AbortController>();

  constructor(shard: string, host: Host, participant: Participant, abandoned: AbortSignal) {
    this.#shard = shard;
    this.#host = host;
    this.#participant = participant;
    this.#abandoned = abandoned;
  }

  async run(request: GrainRequest, ticket: Ticket, { leftMs, trace }: Envelope): Promise<GrainValue> {
    const host = this.#host;
    const { transaction: tag, name } = request;
    const label = `${request.type}.${request.method}()`;
    const type = host.catalog.types.get(request.type);
    const method = type?.methods.get(request.method);
    if (!type || !method)
      return failure(type?.helpers.includes(request.method) ? notAsync(type, request.method) : unknown(label));
    if (ticket.wasBegun)
      return tag ? { ...failure(metAnother()), shares: [[this.#shard, LOST]] } : failure(cutOff(label));

    const call = new Call(host.nextId(), type, method, request.key, [], (host.recentMs = host.clock.monotonicMs()));
    const cancelling = name === undefined ? undefined : new AbortController();
    if (cancelling) this.#cancellable.set(name!, cancelling);
    await (method.readonly && !tag ? this.marked : (this.marked = ticket.begin()));
    this.#abandoned.throwIfAborted();
    let share: ShareOfRun | undefined;
    const result = new Promise((resolve, reject) => {
      if (tag && host.stopping) throw metAnother();
      share = tag && this.#participant.shareFor(tag);
      const [args, context] = decode(request.payload, `The arguments of ${label}`, host.catalog, call) as [
        unknown[],
        RequestContext,
      ];
      Object.assign(call, { args, request: Object.freeze(context), resolve, reject, transaction: share?.transaction });
      call.deadlineMs = call.madeMs + (call.timeoutMs = Math.max(0, leftMs));
      this.callers.set(call, request.caller);
      if (cancelling?.signal.aborted) throw expiryError(label, { aborted: cancelling.signal.reason }, false);
      if (host.telemetry.tracer) continueTrace(trace, () => host.route(call));
      else host.route(call);
      host.watchdog.watch(call, undefined, cancelling?.signal);
    });
    const value = await outcomeOf(label, result);
    if (cancelling) this.#cancellable.delete(name!);
    if (value.hasFailed && (await result.catch((error: unknown) => error)) === WITHDRAWN) return ticket.handBack();
    if (!tag) return value;
    await share?.branch.answered(call);
    return { ...value, shares: [[this.#shard, share?.mark ?? LOST], ...(share?.branch.shares ?? [])] };
  }

  cancel(name: string): void {
    this.#cancellable.get(name)?.abort();
  }

  /** Leaves the calls that have not started to the next owner. */
  withdrawWaiting(): void {
    const { watchdog } = this.#host;
    for (const call of watchdog.calls())
      if (this.callers.has(call) && !call.activation && !call.transaction) watchdog.giveUp(call, WITHDRAWN);
  }
}
