import type { PendingCall } from '../../base/pending-call.js';
import { Attempt, conflict } from '../../grains/attempt.js';
import type { Call } from '../../grains/call.js';
import type { Participant } from '../../grains/coordinator.js';
import { decode, type GrainTypes } from '../../grains/encoding.js';
import type { Sender } from '../../grains/sender.js';
import type { RequestContext } from '../../grains/types.js';
import { valueOf } from '../links/envelope.js';
import type { ClusterNetwork } from '../links/network.js';
import type { RequestSender, SendOptions } from '../links/request-sender.js';
import { LOST, nameOfTransaction, type BranchMark, type AttemptTag, type Vote, type VoteRequest } from './requests.js';

/** How a caller, or a shard's grains, reach the shards. */
export interface ShardAccess {
  /** Names the caller in the cluster. */
  readonly name: string;
  readonly member: ClusterNetwork;
  readonly requestSender: RequestSender;
  readonly references: GrainTypes;
}

type VoteFields = Omit<VoteRequest, 'tag' | 'mark'>;

/** The name of a call or a transaction in the cluster's graph of who waits for whom. */
export const nameOfWaiter = ({ name }: ShardAccess, waiter: Sender): string =>
  waiter instanceof ClusterAttempt ? nameOfTransaction(waiter.tag) : `${name}.${(waiter as Call).id}`;

/** An attempt whose calls go to shards. The coordinator has one, and so has each shard that it reaches. */
export class ClusterAttempt extends Attempt {
  readonly tag: AttemptTag;
  /** By shard, the marks of the branches that the answers to its calls have reported. */
  readonly marks = new Map<string, string>();
  readonly #access: ShardAccess;
  /** The shards that it has called, whether or not they have answered. */
  readonly #called = new Set<string>();
  readonly #callsOf = new WeakMap<Sender, Promise<unknown>[]>();
  #abortVotes: Promise<Vote[]> | undefined;

  constructor(access: ShardAccess, tag: AttemptTag, request: RequestContext, arrival = 0) {
    super(tag.age, arrival, request, tag.caller);
    this.tag = tag;
    this.#access = access;
  }

  /** Makes a call as part of the attempt. `send` sends it to the shard. */
  call(sender: Sender, label: string, shard: string, send: () => Promise<unknown>): Promise<unknown> {
    const call: { giveUp(error: unknown): void } = { giveUp() {} };
    this.admit(call, label);
    this.#called.add(shard);
    const reply = new Promise((resolve, reject) => void send().then(resolve, (call.giveUp = reject)));
    const answered = reply.then(
      () => this.answered(call, undefined),
      (error: unknown) => this.answered(call, { error }),
    );
    if (!this.#callsOf.get(sender)?.push(answered)) this.#callsOf.set(sender, [answered]);
    return reply;
  }

  /** Settles once the calls that a method has made are answered, whether or not it awaited them. */
  callsAnswered(sender: Sender): Promise<unknown> {
    return Promise.all(this.#callsOf.get(sender) ?? []);
  }

  /** Two marks for one shard mean that its first branch was lost. */
  addMarks(marks: readonly BranchMark[]): void {
    for (const [shard, mark] of marks) this.marks.set(shard, (this.marks.get(shard) ?? mark) === mark ? mark : LOST);
  }

  /** Also aborts it on every shard that it has reached. */
  override abort(error: unknown): void {
    if (!this.canAbort) return;
    super.abort(error);
    const { member } = this.#access;
    const { member: coordinator, number } = this.tag;
    // Once the coordinator's heartbeat shows that the transaction is over, each shard drops its branch by itself.
    const isAbandoned = (): boolean =>
      !(coordinator === member.member && member.transactions.has(number)) &&
      member.isTransactionOver(coordinator, number);
    const shards = [...new Set([...this.marks.keys(), ...this.#called])];
    const votes = shards.map((shard) => this.#ask(shard, { op: 'abort' }, { deadlineMs: Infinity, isAbandoned }));
    this.#abortVotes = Promise.all(votes).catch(() => []);
  }

  /** A call may have failed only because its branch gave way to another transaction, which its shard's vote tells. */
  override async shouldRetry(): Promise<boolean> {
    return (await this.#abortVotes)?.includes('yielded') || this.yielded;
  }

  /** Its shards, for the coordinator of `call`. It throws if a branch has been lost. */
  participants(call: PendingCall): Participant[] {
    if ([...this.marks.values()].includes(LOST)) this.#requireYes('yielded');
    const options = { deadlineMs: call.deadlineMs, isAbandoned: () => call.isOver };
    const commitOptions = { ...options, trace: this.#access.requestSender.trace(), onSent: call.begin };
    return Array.from(this.marks.keys(), (name) => ({
      name,
      prepare: async (home) =>
        this.#requireYes(await this.#ask(name, { op: 'prepare', home }, options, call)) === 'yes',
      commit: async (prepared) => {
        const vote = await this.#ask(name, { op: 'commit', prepared }, commitOptions, call);
        // Only the home's no makes it safe to abort the others.
        this.phase = vote === 'yes' ? 'committed' : 'preparing';
        this.#requireYes(vote);
      },
    }));
  }

  #requireYes(vote: Vote): Vote {
    if (typeof vote === 'object') throw decode(vote.failure, "A transaction's failure", this.#access.references);
    if (vote !== 'yielded') return vote;
    this.yielded = true;
    throw conflict();
  }

  async #ask(shard: string, fields: VoteFields, options: SendOptions, call?: PendingCall): Promise<Vote> {
    const request: VoteRequest = { ...fields, tag: this.tag, mark: this.marks.get(shard) };
    const answer = await this.#access.requestSender.send(shard, request, options);
    if (answer) return valueOf(answer);
    call?.cancel('stopped');
    throw new Error(`The request to ${shard} was given up.`);
  }
}
