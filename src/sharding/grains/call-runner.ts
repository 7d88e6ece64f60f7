import { DEFAULT_TIMEOUT_MS, expiryError } from '../../base/deadline.js';
import { GpuActorsError } from '../../base/errors.js';
import { conflict } from '../../grains/attempt.js';
import { WITHDRAWN, type Call } from '../../grains/call.js';
import { decode, encode } from '../../grains/encoding.js';
import { notAsync } from '../../grains/grain-type.js';
import type { Host } from '../../grains/host.js';
import type { RequestContext } from '../../grains/types.js';
import { continueTrace } from '../../telemetry/trace-context.js';
import type { Envelope } from '../links/envelope.js';
import type { Ticket } from '../links/request-store.js';
import type { Branch, Branches } from './branches.js';
import { encodeThrown, LOST, type GrainRequest, type GrainValue } from './requests.js';

const failure = (thrown: unknown): GrainValue => ({ outcome: encodeThrown(thrown), hasFailed: true });

const unknown = (label: string): Error =>
  new GpuActorsError(
    'UNKNOWN_ACTOR',
    `The silo that hosts its grain has no method ${label}. Use the class of the newest silos.`,
  );

const interrupted = (label: string): Error =>
  new GpuActorsError(
    'OUTCOME_UNKNOWN',
    `${label} had reached a silo that then died, or stopped and could not wait for it. It may have taken effect, and is not run again. Read the state, or make such calls in a transaction.`,
  );

export interface CallRunnerParts {
  readonly shard: string;
  readonly host: Pick<Host, 'calls' | 'catalog' | 'router' | 'stopping'>;
  readonly branches: Branches;
  readonly isTraced: boolean;
  /** Fires when the shard closes. */
  readonly closed: AbortSignal;
}

/** Turns a shard's requests into calls on its host. Each is stored as begun before it runs, so that none runs twice. */
export class CallRunner {
  /** Settles once the latest call is stored as begun. Later requests wait for it, to keep their order. */
  lastBegun: Promise<void> | undefined;
  readonly #parts: CallRunnerParts;
  readonly #requested = new WeakSet<Call>();
  readonly #cancellable = new Map<string, AbortController>();

  constructor(parts: CallRunnerParts) {
    this.#parts = parts;
  }

  async run(request: GrainRequest, ticket: Ticket, { leftMs, trace }: Envelope): Promise<GrainValue> {
    const { shard, host, branches, isTraced, closed } = this.#parts;
    const { transaction: tag, name } = request;
    const label = `${request.type}.${request.method}()`;
    const type = host.catalog.types.get(request.type);
    const method = type?.methods.get(request.method);
    if (!type || !method)
      return failure(type?.helpers.includes(request.method) ? notAsync(type, request.method) : unknown(label));
    if (ticket.wasBegun) return tag ? { ...failure(conflict()), shares: [[shard, LOST]] } : failure(interrupted(label));

    const call = host.calls.create(type, method, request.key, []);
    host.calls.time(call);
    const cancelling = name === undefined ? undefined : new AbortController();
    if (cancelling) this.#cancellable.set(name!, cancelling);
    await (method.readonly && !tag ? this.lastBegun : (this.lastBegun = ticket.begin()));
    closed.throwIfAborted();
    let branch: Branch | undefined;
    let value: GrainValue;
    try {
      if (tag && host.stopping) throw conflict();
      branch = tag && branches.branchFor(tag);
      const payload = decode(request.payload, `The arguments of ${label}`, host.catalog, call);
      const [args, context] = payload as [unknown[], RequestContext];
      Object.assign(call, { args, request: Object.freeze(context), caller: request.caller, transaction: branch });
      call.timeoutMs = Math.max(0, leftMs);
      if (cancelling?.signal.aborted) throw expiryError(label, { aborted: cancelling.signal.reason }, false);
      const result = new Promise((resolve, reject) => Object.assign(call, { resolve, reject }));
      this.#requested.add(call);
      if (isTraced) continueTrace(trace, () => host.router.route(call));
      else host.router.route(call);
      // As on a lone silo, a short deadline gets a timer of its own, and the usual one is left to the sweep.
      const isShort = leftMs < DEFAULT_TIMEOUT_MS / 2;
      host.calls.watch(call, isShort ? call.timeoutMs : undefined, cancelling?.signal);
      value = { outcome: encode(await result, label, true), hasFailed: false };
    } catch (thrown) {
      if (thrown === WITHDRAWN) return ticket.handBack();
      value = failure(thrown);
    } finally {
      if (cancelling) this.#cancellable.delete(name!);
    }
    if (!tag) return value;
    await branch?.callsAnswered(call);
    return { ...value, shares: [[shard, branch?.mark ?? LOST], ...(branch?.marks ?? [])] };
  }

  cancel(name: string): void {
    this.#cancellable.get(name)?.abort();
  }

  /** Leaves the calls that have not started to the shard's next owner. */
  withdrawWaiting(): void {
    for (const call of this.#parts.host.calls.list())
      if (this.#requested.has(call) && !call.activation && !call.transaction) call.giveUp(WITHDRAWN);
  }
}
