import { randomBelow } from '../../base/random.js';
import { metAnother, rolledBack } from '../../grains/attempt.js';
import { decode, type GrainTypes } from '../../grains/encoding.js';
import { requestOf } from '../../grains/host.js';
import type { Heritage, Origin, TransactionTag } from '../../grains/reference.js';
import { calledTooLate, checkTransaction } from '../../grains/transactions.js';
import type { RequestContext, Transaction } from '../../grains/types.js';
import { valueOf } from '../links/envelope.js';
import type { ClusterNetwork } from '../links/network.js';
import { answered, type RequestSender, type SendOptions } from '../links/request-sender.js';
import { Branch, branches } from './branch.js';
import { LOST, type RunTag, type Vote, type VoteRequest } from './requests.js';

type Work = (transaction: Transaction) => Promise<unknown>;

export interface CoordinatorParts {
  readonly member: ClusterNetwork;
  readonly requestSender: RequestSender;
  readonly types: GrainTypes;
  get(type: unknown, key: unknown, options: unknown, origin: Origin): object;
  nameOf(sender: Heritage): string;
}

const AGAIN = Symbol('again');

/**
 * Runs a transaction's work, and commits it on all the shards that it reached. One of those is its home, whose commit
 * is the decision, so nothing depends on this process once that has been asked for.
 */
export async function runTransaction(
  parts: CoordinatorParts,
  work: unknown,
  given: unknown = {},
  origin?: Origin,
): Promise<unknown> {
  const { member, requestSender } = parts;
  const sender = origin?.sender();
  const options = checkTransaction(work, given, sender, member.transactions.size);
  const request = requestOf(sender, options.request);
  const first = {
    member: member.member,
    number: ++member.lastTransaction,
    run: 1,
    age: member.clock.now() * 1000 + randomBelow(member.random, 1000),
    caller: sender && parts.nameOf(sender),
  };
  let run: Run | undefined;
  member.transactions.add(first.number);
  try {
    return await requestSender.call('transaction()', options, true, async (sendOptions) => {
      for (let tag = first; !sendOptions.isAbandoned!(); tag = { ...tag, run: tag.run + 1 }) {
        const outcome = await (run = new Run(parts, tag, request, sendOptions)).pursue(work as Work);
        if (outcome !== AGAIN) return outcome;
      }
      return undefined;
    });
  } catch (error) {
    void run?.abort(error);
    throw error;
  } finally {
    member.transactions.delete(first.number);
  }
}

export class Run implements Heritage, Origin {
  readonly id = 0;
  readonly request: RequestContext;
  readonly transaction: TransactionTag;
  readonly branch: Branch;
  readonly #parts: CoordinatorParts;
  readonly #sendOptions: SendOptions;
  #failure: { error: unknown } | undefined;
  /** Gives whether any share had yielded, which makes the failure no fault of the work's. */
  #aborting: Promise<boolean> | undefined;
  /** Its home has been asked to commit, and has not said no. */
  #mayCommit = false;

  constructor(parts: CoordinatorParts, tag: RunTag, request: RequestContext, sendOptions: SendOptions) {
    this.request = request;
    this.transaction = { id: this.id, age: tag.age, arrival: this.id };
    this.branch = new Branch(tag, (error) => void this.abort(error));
    this.#parts = parts;
    this.#sendOptions = sendOptions;
    branches.set(this.transaction, this.branch);
  }

  sender(): Heritage {
    return this;
  }

  async pursue(work: Work): Promise<unknown> {
    try {
      const result = await work({ get: (type, key, options) => this.#parts.get(type, key, options, this) as never });
      await this.branch.answered(this);
      if (this.#failure) throw rolledBack(this.#failure.error);
      this.branch.end(calledTooLate);
      await this.#commit();
      return result;
    } catch (error) {
      if ((await this.abort(error === AGAIN ? metAnother() : error)) || error === AGAIN) return AGAIN;
      throw error;
    }
  }

  abort(error: unknown): Promise<boolean> {
    if (this.#mayCommit) return Promise.resolve(false);
    if (this.#aborting) return this.#aborting;
    const { shares, called } = this.branch;
    this.#failure = { error };
    this.branch.end(() => rolledBack(error));
    const votes = [...new Set([...shares.keys(), ...called])].map((shard) =>
      this.#ask(shard, { op: 'abort' }, { deadlineMs: Infinity, isAbandoned: this.#isLongOver }),
    );
    return (this.#aborting = Promise.all(votes).then(
      (each) => each.includes('yielded'),
      () => false,
    ));
  }

  /** By now its shares have seen from the heartbeat that it is over. */
  readonly #isLongOver = (): boolean => {
    const nowMs = this.#parts.member.clock.monotonicMs();
    this.#overMs ??= this.#sendOptions.isAbandoned!() ? nowMs : undefined;
    return nowMs - (this.#overMs ?? Infinity) > 1000;
  };
  #overMs: number | undefined;

  async #commit(): Promise<void> {
    const { shares } = this.branch;
    const [home, ...others] = shares.keys();
    if ([...shares.values()].includes(LOST)) throw AGAIN;
    if (home === undefined) return;
    const { deadlineMs, isAbandoned } = this.#sendOptions;
    const votes = await Promise.all(
      others.map((shard) => this.#ask(shard, { op: 'prepare', home }, { deadlineMs, isAbandoned })),
    );
    votes.forEach(this.#requireConsent);
    if (this.#failure) throw rolledBack(this.#failure.error);
    this.#mayCommit = true;
    const vote = await this.#ask(
      home,
      { op: 'commit', prepared: others.filter((_, i) => votes[i] === 'yes') },
      this.#sendOptions,
    );
    this.#mayCommit = vote === 'yes';
    this.#requireConsent(vote);
  }

  readonly #requireConsent = (vote: Vote): void => {
    if (vote === 'yielded') throw AGAIN;
    if (typeof vote === 'object') throw decode(vote.failure, "A transaction's failure", this.#parts.types);
  };

  async #ask(shard: string, fields: Omit<VoteRequest, 'tag' | 'mark'>, sendOptions: SendOptions): Promise<Vote> {
    const request: VoteRequest = { ...fields, tag: this.branch.tag, mark: this.branch.shares.get(shard) };
    return valueOf(answered(await this.#parts.requestSender.send(shard, request, sendOptions)));
  }
}
