import { sleep } from '../../base/clock.js';
import type { PlainError } from '../../base/plain-error.js';
import type { Store, StoreWrite } from '../../storage/store.js';
import { Changes, storedUnder } from '../links/changes.js';
import { weightOf, type SendOutcome, type Answer } from '../links/envelope.js';
import type { Entry, RequestTable } from '../links/request-table.js';
import { Link } from '../links/link.js';
import { isCaller, type Network } from '../links/network.js';
import { hashOfText } from './keys.js';
import type { BatchTag, MessageBatch, TableChange } from './requests.js';

/** Where its records are stored. The words are those of the storage format. */
const MESSAGES = ['post', 'mail'];
const NEXT = ['post', 'next'];
const PENDING = ['post', 'errand'];
/** With this much unacknowledged, a shard takes no more from callers. */
const MAX_BYTES = 256 << 20;

/**
 * A batch for which this shard has messages under way to others. Its `parents` are answered once those have all been.
 * Further messages of the batch are acknowledged at once, and what they send counts here too. That is Dijkstra and
 * Scholten's termination detection: however long a chain of sends is, each shard holds one such record for it.
 */
interface PendingBatch {
  readonly parents: [from: string, seq: number][];
  failedSends: number;
  error?: PlainError;
  /** What the batch has used here of its limit. */
  sends: number;
  /** The write to tables that it passes on. It may be large, and so is stored here, once. */
  readonly write?: TableChange;
}

/** The result of one run of the engine. */
export interface Run extends SendOutcome {
  readonly batch: string;
  /** The requests that it ran: one caller's, or other shards' messages. Timers that fire by themselves have none. */
  readonly entries: readonly Entry[];
  readonly isFromShards: boolean;
  readonly sends: number;
  readonly outgoing: readonly [shard: string, MessageBatch][];
}

export interface ShardOutboxParts {
  readonly shard: string;
  readonly network: Network;
  readonly requestTable: RequestTable;
  /** Gets what became of a caller's batch, in time for the same commit. */
  onEnd(batch: string, outcome: SendOutcome): void;
  /** Settles once all that has been noted is durable. The `then`s of all its callers run in order. */
  readonly durable: (then?: () => void) => Promise<void>;
}

/** What a shard answers to messages that it has run, so that their sender can tell them from others of the same number. */
export const batchHashOf = ({ name }: BatchTag): number => hashOfText(name);

/** A shard's messages to others, from the commit that sends them until they and all that they caused have run. */
export class ShardOutbox {
  readonly #parts: ShardOutboxParts;
  readonly #links = new Map<string, Link>();
  readonly #next = new Map<string, number>();
  readonly #pending = new Map<string, PendingBatch>();
  /** By batch: how many of its deliveries are unacknowledged, and who waits for that to be none. */
  readonly #unacknowledged = new Map<string, number>();
  readonly #ends = new Map<string, (() => void)[]>();
  readonly #changes: Changes;
  /** What was stored, or made in recovery, and waits for `start`. */
  #recovered: [shard: string, seq: number, MessageBatch][] = [];
  #bytes = 0;
  #isClosed = false;

  static async open(store: Store | undefined, parts: ShardOutboxParts): Promise<ShardOutbox> {
    const outbox = new ShardOutbox(parts, new Changes(store));
    for await (const [[shard], seq] of storedUnder<[string], number>(store, NEXT)) outbox.#next.set(shard, seq);
    for await (const [[batch], pending] of storedUnder<[string], PendingBatch>(store, PENDING))
      outbox.#pending.set(batch, pending);
    for await (const [[shard, seq], stored] of storedUnder<[string, number], MessageBatch>(store, MESSAGES)) {
      const messages = { ...stored, leftMs: stored.leftMs ?? 0, write: outbox.#pending.get(stored.batch.name)?.write };
      outbox.#count(messages, 1);
      outbox.#recovered.push([shard, seq, messages]);
    }
    return outbox;
  }

  private constructor(parts: ShardOutboxParts, changes: Changes) {
    this.#parts = parts;
    this.#changes = changes;
  }

  get isFull(): boolean {
    return this.#bytes >= MAX_BYTES;
  }

  sendsOf(batch: string): number {
    return this.#pending.get(batch)?.sends ?? 0;
  }

  /** For what an upgrade sends, which no caller waits for. */
  addFromUpgrade(outgoing: Run['outgoing']): void {
    for (const [shard, messages] of outgoing) this.#recovered.push([shard, this.#store(shard, messages), messages]);
  }

  start(): void {
    for (const [shard, seq, messages] of this.#recovered.splice(0))
      this.#dispatch(shard, seq, messages, this.#parts.network.clock.monotonicMs(), false);
  }

  /** Notes a run in the commit that has its changes. It gives what sends its messages, for when that commit is durable. */
  note({ batch, entries, isFromShards, sends, outgoing, failedSends, error }: Run): () => void {
    const known = this.#pending.get(batch);
    if (!known && outgoing.length === 0) {
      if (failedSends > 0 || error) this.#parts.requestTable.note(entries[0], 'aftermath', { failedSends, error });
      return () => {};
    }
    const pending = known ?? { parents: [], failedSends: 0, sends: 0, write: outgoing[0][1].write };
    if (entries.length > 0 && (!known || !isFromShards)) pending.parents.push([entries[0].from, entries[0].seq]);
    pending.sends = Math.max(pending.sends, sends);
    add(pending, { failedSends, error });
    this.#pending.set(batch, pending);
    this.#changes.set([...PENDING, batch], pending);
    const numbers = outgoing.map(([shard, messages]) => this.#store(shard, messages));
    const madeMs = this.#parts.network.clock.monotonicMs();
    return () => outgoing.forEach(([shard, messages], i) => this.#dispatch(shard, numbers[i], messages, madeMs));
  }

  /** If a request waits for its batch's messages, this settles once their end is durable. */
  endOf(batch: string, { from, seq }: Entry): Promise<void> | undefined {
    if (!this.#pending.get(batch)?.parents.some((parent) => parent[0] === from && parent[1] === seq)) return undefined;
    return new Promise((resolve) => this.#ends.get(batch)?.push(resolve) || this.#ends.set(batch, [resolve]));
  }

  async emptied(): Promise<void> {
    while (this.#bytes > 0) await sleep(this.#parts.network.clock, 1);
  }

  takeWrites(): StoreWrite[] {
    return this.#changes.take();
  }

  close(): void {
    this.#isClosed = true;
    for (const link of this.#links.values()) link.close();
  }

  #store(shard: string, messages: MessageBatch): number {
    const seq = this.#next.get(shard) ?? 1;
    this.#next.set(shard, seq + 1);
    this.#changes.set([...NEXT, shard], seq + 1);
    this.#changes.set([...MESSAGES, shard, seq], { ...messages, write: undefined });
    this.#count(messages, 1);
    return seq;
  }

  #dispatch(shard: string, seq: number, messages: MessageBatch, madeMs: number, isNew = true): void {
    if (this.#isClosed) return;
    if (!this.#links.has(shard)) this.#links.set(shard, new Link(this.#parts.network, this.#parts.shard, shard));
    const settle = (answer: Answer | undefined): Promise<void> | undefined =>
      answer &&
      (isNew && isForOtherMessages(answer, messages)
        ? this.#renumber(shard, seq, messages, answer)
        : this.#onAnswer(shard, seq, messages, answer));
    // It takes none of the link's window, since its answer may wait for later messages.
    this.#links.get(shard)!.send({ request: messages, bytes: 0, deadlineMs: madeMs + messages.leftMs, settle }, seq);
  }

  /** If this shard's log has lost its tail, it gives numbers again that the other shard has had. Those messages get new ones. */
  #renumber(shard: string, seq: number, messages: MessageBatch, { lastTaken = 0 }: Answer): Promise<void> {
    this.#changes.set([...MESSAGES, shard, seq]);
    this.#count(messages, -1);
    this.#next.set(shard, Math.max(this.#next.get(shard)!, lastTaken + 1));
    const next = this.#store(shard, messages);
    return this.#parts.durable(() => this.#dispatch(shard, next, messages, this.#parts.network.clock.monotonicMs()));
  }

  #onAnswer(shard: string, seq: number, messages: MessageBatch, { aftermath }: Answer): Promise<void> {
    const { requestTable, durable } = this.#parts;
    const batch = messages.batch.name;
    const pending = this.#pending.get(batch);
    this.#changes.set([...MESSAGES, shard, seq]);
    const isLast = this.#count(messages, -1) === 0;
    if (pending && aftermath) add(pending, aftermath);
    if (pending && (aftermath || isLast)) this.#changes.set([...PENDING, batch], isLast ? undefined : pending);
    if (!pending || !isLast) return durable();

    const { parents, failedSends, error } = pending;
    const waiting = this.#ends.get(batch) ?? [];
    this.#pending.delete(batch);
    this.#ends.delete(batch);
    // If another shard's messages began it, their sender counts the failures. Further callers are retries, and get them too.
    const isCallers = parents.length > 0 && isCaller(parents[0][0]);
    for (const [i, [from, number]] of failedSends > 0 || error ? parents.entries() : []) {
      const entry = requestTable.find(from, number);
      if (entry) requestTable.note(entry, 'aftermath', { failedSends: i === 0 || isCallers ? failedSends : 0, error });
    }
    if (isCallers && (failedSends > 0 || error)) this.#parts.onEnd(batch, { failedSends, error });
    return durable().then(() => waiting.forEach((resolve) => resolve()));
  }

  #count({ batch, letters, write }: MessageBatch, sign: 1 | -1): number {
    const count = (this.#unacknowledged.get(batch.name) ?? 0) + sign;
    this.#bytes += sign * (letters.length + weightOf(write) + 1024);
    if (count > 0) this.#unacknowledged.set(batch.name, count);
    else this.#unacknowledged.delete(batch.name);
    return count;
  }
}

/** Whether the shard has already had other messages under this number. */
const isForOtherMessages = ({ lastTaken, value }: Answer, { batch }: MessageBatch): boolean =>
  lastTaken !== undefined || (value !== undefined && value !== batchHashOf(batch));

function add(pending: PendingBatch, { failedSends, error }: SendOutcome): void {
  pending.failedSends += failedSends;
  pending.error ??= error;
}
