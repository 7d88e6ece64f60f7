import { serialize } from 'node:v8';
import { Attempt, metAnother } from '../../grains/attempt.js';
import { NO_REQUEST } from '../../grains/call.js';
import type { Host } from '../../grains/host.js';
import { calledTooLate } from '../../grains/transactions.js';
import type { StoreKey, StoreWrite } from '../../storage/store.js';
import { storedUnder } from '../links/changes.js';
import { ask, uniqueName, type ClusterNetwork } from '../links/network.js';
import type { RequestSender } from '../links/request-sender.js';
import { Branch, branches } from './branch.js';
import { encodeThrown } from './outcomes.js';
import { LOST, nameOfRun, nameOfTransaction, type RunTag, type Vote, type VoteRequest } from './requests.js';

const [PREPARED, DECIDED] = [
  ['transaction', 'prepared'],
  ['transaction', 'decided'],
];
/** A prepared share that has heard nothing for this long asks its home, which aborts the run if it can. */
const DOUBT_MS = 2000;

interface Prepared {
  readonly tag: RunTag;
  readonly home: string;
  readonly writes: readonly StoreWrite[];
}

/** One run's hold on one shard's grains. */
export class ShareOfRun extends Attempt {
  readonly mark: string;
  readonly branch: Branch;
  /** From its vote until it has committed or been rolled back. It never rejects. */
  ending: Promise<Vote> | undefined;
  /** While it is prepared. */
  doubt: { readonly home: string; sinceMs: number; decide(isCommitted: boolean): void } | undefined;
  readonly #requestSender: RequestSender;

  constructor(host: Host, requestSender: RequestSender, tag: RunTag) {
    super(host, tag.age, NO_REQUEST, 0, host.nextId());
    this.mark = uniqueName(requestSender.network);
    this.branch = new Branch(tag, (error) => this.abort(error));
    this.#requestSender = requestSender;
    branches.set(this.transaction, this.branch);
    host.transactions.attempts.set(this.id, this);
  }

  /** Its grains may be waiting for others, and cannot be rolled back until they stop. */
  override abort(error: unknown): void {
    if (this.ended) return;
    super.abort(error);
    const { tag, called } = this.branch;
    this.branch.end(() => this.refusal());
    for (const shard of called)
      this.#requestSender
        .request('transaction()', shard, { op: 'abort', tag, mark: undefined } satisfies VoteRequest)
        .catch(() => {});
  }
}

export interface ParticipantParts {
  readonly host: Host;
  readonly member: ClusterNetwork;
  readonly requestSender: RequestSender;
  /** Fires when the shard is given up. */
  readonly signal: AbortSignal;
}

/** A shard's side of two-phase commit. With no stored decision at its home, a run counts as aborted. */
export class Participant {
  /** By transaction: the share of its latest run. One that was aborted stays, to refuse that run's late calls. */
  readonly shares = new Map<string, ShareOfRun>();
  readonly #parts: ParticipantParts;
  /** The runs that have committed here, and have prepared shares that may not know. */
  readonly #decided = new Set<string>();

  constructor(parts: ParticipantParts) {
    this.#parts = parts;
  }

  async load(): Promise<void> {
    for await (const [[run], others] of storedUnder<[string], string[]>(this.#parts.host.store, DECIDED))
      this.#spread(run, others);
  }

  /** Finishes the shares that an earlier owner had prepared. No grain may be active before that. */
  async recover(): Promise<void> {
    const { store } = this.#parts.host;
    const finishing = [];
    for await (const [[run], { tag, home, writes }] of storedUnder<[string], Prepared>(store, PREPARED))
      finishing.push(
        this.#askHome(home, tag).then((isCommitted) =>
          store.commit([...(isCommitted ? writes : []), { key: [...PREPARED, run] }]),
        ),
      );
    await Promise.all(finishing);
  }

  /** The share that a call belongs to. It throws if its run is over. */
  shareFor(tag: RunTag): ShareOfRun {
    const known = this.shares.get(nameOfTransaction(tag));
    if (known?.branch.tag.run === tag.run) return known;
    if (known && known.branch.tag.run > tag.run) throw metAnother();
    if (known) this.#drop(known);
    const share = new ShareOfRun(this.#parts.host, this.#parts.requestSender, tag);
    this.shares.set(nameOfTransaction(tag), share);
    return share;
  }

  /** `receipt` gives the writes that record a vote as its request's answer. */
  async vote({ op, tag, mark, home, prepared }: VoteRequest, receipt: (vote: Vote) => StoreWrite[]): Promise<Vote> {
    const share = this.#find(tag);
    const isLost = mark === LOST || (mark !== undefined && share?.mark !== mark);
    if (op === 'abort') {
      share?.abort(metAnother());
      share?.doubt?.decide(false);
      return isLost || share?.yielded ? 'yielded' : 'yes';
    }
    if (!share || isLost) return 'yielded';
    return op === 'commit' ? this.#commit(share, prepared!, receipt) : this.#prepare(share, home!, receipt);
  }

  async finish(run: string): Promise<void> {
    const share = this.shares.get(run.slice(0, run.lastIndexOf('.')));
    if (!share || nameOfRun(share.branch.tag) !== run) return;
    share.doubt?.decide(true);
    await share.ending;
  }

  /** Gives whether a run whose home this is has committed. If it has not, it never will. */
  async resolve(tag: RunTag): Promise<boolean> {
    const share = this.#find(tag);
    share?.yield();
    await share?.ending;
    const isCommitted = this.#decided.has(nameOfRun(tag));
    await this.#parts.host.store.commit([]);
    return isCommitted;
  }

  /** Frees the grains of runs whose coordinators have ended or died. With `isClosing`, it waits for none of them. */
  sweep(isClosing = false): void {
    for (const share of this.shares.values()) {
      const {
        doubt,
        branch: { tag },
      } = share;
      if (
        doubt &&
        doubt.sinceMs < Infinity &&
        (isClosing || this.#parts.member.clock.monotonicMs() - doubt.sinceMs > DOUBT_MS)
      ) {
        doubt.sinceMs = Infinity;
        this.#askHome(doubt.home, tag).then(doubt.decide, () => {});
      } else if (isClosing) share.yield();
      else if (!share.ending && this.#parts.member.directory.isTransactionOver(tag.member, tag.number))
        this.#drop(share);
    }
  }

  #find(tag: RunTag): ShareOfRun | undefined {
    const share = this.shares.get(nameOfTransaction(tag));
    return share?.branch.tag.run === tag.run ? share : undefined;
  }

  #drop(share: ShareOfRun): void {
    const name = nameOfTransaction(share.branch.tag);
    share.yield();
    // Its coordinator has gone on to another run, so this one's home has not committed.
    share.doubt?.decide(false);
    if (this.shares.get(name) === share) this.shares.delete(name);
    this.#parts.host.transactions.attempts.delete(share.id);
  }

  #commit(share: ShareOfRun, prepared: readonly string[], receipt: (vote: Vote) => StoreWrite[]): Promise<Vote> {
    const run = nameOfRun(share.branch.tag);
    const decision = prepared.length > 0 ? [{ key: [...DECIDED, run], value: serialize(prepared) }] : [];
    return this.#end(share, async (writes) => {
      await this.#parts.host.store.commit([...writes, ...decision, ...receipt('yes')]);
      if (prepared.length > 0) this.#spread(run, prepared);
      return true;
    });
  }

  #prepare(share: ShareOfRun, home: string, receipt: (vote: Vote) => StoreWrite[]): Promise<Vote> {
    const { store } = this.#parts.host;
    const { tag } = share.branch;
    const key: StoreKey = [...PREPARED, nameOfRun(tag)];
    return new Promise((vote) => {
      const send = async (writes: StoreWrite[]): Promise<boolean> => {
        if (writes.length === 0) return (vote('no-changes'), true);
        const decision = new Promise<boolean>(
          (decide) => (share.doubt = { home, sinceMs: this.#parts.member.clock.monotonicMs(), decide }),
        );
        await store.commit([{ key, value: serialize({ tag, home, writes } satisfies Prepared) }, ...receipt('yes')]);
        vote('yes');
        const isCommitted = await decision;
        await store.commit([...(isCommitted ? writes : []), { key }]);
        return isCommitted;
      };
      void this.#end(share, send).then(vote);
    });
  }

  #end(share: ShareOfRun, send: (writes: StoreWrite[]) => Promise<boolean>): Promise<Vote> {
    if (!share.ended) share.branch.end(calledTooLate);
    return (share.ending = share
      .commit(send)
      .then(
        (): Vote => 'yes',
        (error: unknown): Vote => (share.yielded ? 'yielded' : { failure: encodeThrown(error) }),
      )
      .finally(() => this.#drop(share)));
  }

  #spread(run: string, others: readonly string[]): void {
    const { requestSender, host } = this.#parts;
    this.#decided.add(run);
    void Promise.all(
      others.map((shard) => requestSender.send(shard, { op: 'finish', run }, { deadlineMs: Infinity })),
    ).then((answers) => {
      if (answers.some((answer) => !answer || answer.error)) return;
      this.#decided.delete(run);
      host.store.commit([{ key: [...DECIDED, run] }]).catch(() => {});
    });
  }

  async #askHome(home: string, tag: RunTag): Promise<boolean> {
    const { member, signal } = this.#parts;
    for (;;) {
      const answer = await ask(member, home, { op: 'resolve', tag }, signal);
      if (!answer) throw new Error('The shard was given up.');
      if (!answer.error) return answer.value as boolean;
    }
  }
}
