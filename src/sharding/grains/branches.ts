import { encodeValue } from '../../base/codec.js';
import { conflict, type WriteStates } from '../../grains/attempt.js';
import type { CallTable } from '../../grains/call-table.js';
import { NO_REQUEST } from '../../grains/call.js';
import type { Store, StoreKey, StoreWrite } from '../../storage/store.js';
import { storedUnder } from '../links/changes.js';
import { ask, uniqueName } from '../links/network.js';
import { ClusterAttempt, type ShardAccess } from './cluster-attempt.js';
import {
  encodeThrown,
  LOST,
  nameOfAttempt,
  nameOfTransaction,
  type AttemptTag,
  type Vote,
  type VoteRequest,
} from './requests.js';

const PREPARED = ['transaction', 'prepared'];
const DECIDED = ['transaction', 'decided'];
/** A prepared branch that has heard nothing for this long asks its home, which aborts the attempt if it still can. */
const IN_DOUBT_MS = 2000;

interface Prepared {
  readonly tag: AttemptTag;
  readonly home: string;
  readonly writes: readonly StoreWrite[];
}

/** Gives the writes that record a vote as its request's answer. */
type VoteReceipt = (vote: Vote) => StoreWrite[];

/** The part of an attempt that is on one shard. */
export class Branch extends ClusterAttempt {
  /** Tells it from a branch of the same attempt that a later owner of the shard starts. */
  mark = '';
  /** Set from its vote until it has committed or been rolled back. It never rejects. */
  ending: Promise<Vote> | undefined;
  /** Set while it is prepared. `sinceMs` is `Infinity` once its home has been asked. */
  inDoubt: { readonly home: string; sinceMs: number; decide(isCommitted: boolean): void } | undefined;
}

export interface BranchesParts {
  readonly store: Store;
  readonly calls: Pick<CallTable, 'nextId'>;
  readonly access: ShardAccess;
  /** Fires when the shard closes. */
  readonly closed: AbortSignal;
}

/** A shard's side of two-phase commit. An attempt counts as aborted unless its home has stored that it committed. */
export class Branches {
  /** By transaction, the branch of its latest attempt. An aborted one stays, to refuse that attempt's late calls. */
  readonly #branches = new Map<string, Branch>();
  readonly #parts: BranchesParts;
  /** The attempts that have committed with this shard as their home, whose other branches may not know it yet. */
  readonly #decided = new Set<string>();

  constructor(parts: BranchesParts) {
    this.#parts = parts;
  }

  /** Whether any branch has locks, or may take some. */
  get isBusy(): boolean {
    return [...this.#branches.values()].some(({ locked, ended }) => locked.size > 0 || !ended);
  }

  async load(): Promise<void> {
    for await (const [[run], others] of storedUnder<[string], string[]>(this.#parts.store, DECIDED))
      this.#announceCommit(run, others);
  }

  /** Finishes the branches that an earlier owner had prepared. No grain may be active before that. */
  async recover(): Promise<void> {
    const finishing = [];
    for await (const [[run], { tag, home, writes }] of storedUnder<[string], Prepared>(this.#parts.store, PREPARED))
      finishing.push(this.#applyDecision([...PREPARED, run], writes, this.#askHome(home, tag)));
    await Promise.all(finishing);
  }

  /** Finds or starts the branch that a call belongs to. It throws if a later attempt has been here. */
  branchFor(tag: AttemptTag): Branch {
    const { access, calls } = this.#parts;
    const known = this.#branches.get(nameOfTransaction(tag));
    if (known?.tag.run === tag.run) return known;
    if (known && known.tag.run > tag.run) throw conflict();
    if (known) this.#drop(known);
    const branch = new Branch(access, tag, NO_REQUEST, calls.nextId());
    branch.mark = uniqueName(access.member);
    this.#branches.set(nameOfTransaction(tag), branch);
    return branch;
  }

  async vote({ op, tag, mark, home, prepared }: VoteRequest, receipt: VoteReceipt): Promise<Vote> {
    const branch = this.#find(nameOfAttempt(tag));
    const isLost = mark === LOST || (mark !== undefined && branch?.mark !== mark);
    if (op === 'abort') {
      branch?.abort(conflict());
      branch?.inDoubt?.decide(false);
      return isLost || branch?.yielded ? 'yielded' : 'yes';
    }
    if (!branch || isLost) return 'yielded';
    return op === 'commit' ? this.#commit(branch, prepared!, receipt) : this.#prepare(branch, home!, receipt);
  }

  /** Applies a prepared branch, whose home has committed. */
  async finish(run: string): Promise<void> {
    const branch = this.#find(run);
    branch?.inDoubt?.decide(true);
    await branch?.ending;
  }

  /** Gives whether an attempt whose home is this shard has committed. If it has not, it never will. */
  async resolve(tag: AttemptTag): Promise<boolean> {
    const branch = this.#find(nameOfAttempt(tag));
    branch?.yield();
    await branch?.ending;
    const isCommitted = this.#decided.has(nameOfAttempt(tag));
    // This fails if another silo has taken the shard over, or if the decision's own commit did.
    await this.#parts.store.commit([]);
    return isCommitted;
  }

  /** Frees the grains of attempts whose coordinators have ended or died. With `isLeaving`, it frees all that it can. */
  sweep(isLeaving = false): void {
    const { member } = this.#parts.access;
    const { clock } = member;
    for (const branch of this.#branches.values()) {
      const { inDoubt, tag } = branch;
      if (inDoubt && inDoubt.sinceMs < Infinity && (isLeaving || clock.monotonicMs() - inDoubt.sinceMs > IN_DOUBT_MS)) {
        inDoubt.sinceMs = Infinity;
        this.#askHome(inDoubt.home, tag).then(inDoubt.decide, () => {});
      } else if (isLeaving) branch.yield();
      else if (!branch.ending && member.isTransactionOver(tag.member, tag.number)) this.#drop(branch);
    }
  }

  #find(run: string): Branch | undefined {
    const branch = this.#branches.get(run.slice(0, run.lastIndexOf('.')));
    return branch && nameOfAttempt(branch.tag) === run ? branch : undefined;
  }

  #drop(branch: Branch): void {
    const name = nameOfTransaction(branch.tag);
    branch.yield();
    // If it is still prepared, its coordinator has gone on to another attempt, so its home has not committed.
    branch.inDoubt?.decide(false);
    if (this.#branches.get(name) === branch) this.#branches.delete(name);
  }

  async #commit(branch: Branch, prepared: readonly string[], receipt: VoteReceipt): Promise<Vote> {
    const run = nameOfAttempt(branch.tag);
    const decision = prepared.length > 0 ? [{ key: [...DECIDED, run], value: encodeValue(prepared) }] : [];
    let written: Promise<void> | undefined;
    const vote = await this.#end(branch, async (writes) => {
      await (written = this.#parts.store.commit([...writes, ...decision, ...receipt('yes')]));
      if (prepared.length > 0) this.#announceCommit(run, prepared);
    });
    // A write that failed may yet have applied. So it is an error and not a no, which would abort the other branches.
    await written;
    return vote;
  }

  #prepare(branch: Branch, home: string, receipt: VoteReceipt): Promise<Vote> {
    const { store, access } = this.#parts;
    const { tag } = branch;
    const key: StoreKey = [...PREPARED, nameOfAttempt(tag)];
    return new Promise((vote) => {
      const write: WriteStates = async (writes) => {
        if (writes.length === 0) return vote('no-changes');
        const sinceMs = access.member.clock.monotonicMs();
        const decision = new Promise<boolean>((decide) => (branch.inDoubt = { home, sinceMs, decide }));
        await store.commit([{ key, value: encodeValue({ tag, home, writes } satisfies Prepared) }, ...receipt('yes')]);
        vote('yes');
        return this.#applyDecision(key, writes, decision);
      };
      void this.#end(branch, write).then(vote);
    });
  }

  /** Deletes a prepared record, and applies its writes if the attempt has committed. */
  async #applyDecision(key: StoreKey, writes: readonly StoreWrite[], decision: Promise<boolean>): Promise<boolean> {
    const isCommitted = await decision;
    await this.#parts.store.commit([...(isCommitted ? writes : []), { key }]);
    return isCommitted;
  }

  #end(branch: Branch, write: WriteStates): Promise<Vote> {
    return (branch.ending = branch
      .endCalls()
      .then(() => (branch.advance('committing'), branch.save(write)))
      .then(
        (): Vote => 'yes',
        (error: unknown): Vote => (branch.yielded ? 'yielded' : { failure: encodeThrown(error) }),
      )
      .finally(() => this.#drop(branch)));
  }

  /** Tells the prepared branches of a commit, and deletes the decision once all of them have applied it. */
  #announceCommit(run: string, others: readonly string[]): void {
    const { access, store } = this.#parts;
    this.#decided.add(run);
    const told = others.map((shard) =>
      access.requestSender.send(shard, { op: 'finish', run }, { deadlineMs: Infinity }),
    );
    void Promise.all(told).then((answers) => {
      if (answers.some((answer) => !answer || answer.error)) return;
      this.#decided.delete(run);
      store.commit([{ key: [...DECIDED, run] }]).catch(() => {});
    });
  }

  async #askHome(home: string, tag: AttemptTag): Promise<boolean> {
    for (;;) {
      const answer = await ask(this.#parts.access.member, home, { op: 'resolve', tag }, this.#parts.closed);
      if (!answer) throw new Error('The shard has closed.');
      if (!answer.error) return answer.value as boolean;
    }
  }
}
