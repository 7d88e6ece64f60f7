import { setTimeout } from 'node:timers/promises';
import type { Store, StoreWrite } from '../../storage/store.js';
import { Changes, storedUnder } from '../links/changes.js';
import { weightOf, type Aftermath, type Answer, type PlainError } from '../links/envelope.js';
import type { Entry, Ledger } from '../links/ledger.js';
import { Link } from '../links/link.js';
import { isCaller, type Network } from '../links/network.js';
import { hashOfText } from './keys.js';
import type { BatchTag, Mail, TableWrite } from './requests.js';

const [MAIL, NEXT, ERRANDS] = [
  ['post', 'mail'],
  ['post', 'next'],
  ['post', 'errand'],
];
/** With this much unacknowledged, a shard takes no more from callers. */
const MAX_BYTES = 256 << 20;

/**
 * A batch for which this shard has mail under way. Its `parents` are answered once all that mail has been. Further mail of
 * the batch is acknowledged at once, and what that sends joins the errand, which is Dijkstra and Scholten's way of
 * detecting termination: however long a chain of sends is, each shard holds one errand for it.
 */
interface Errand {
  readonly parents: [from: string, seq: number][];
  failedSends: number;
  error?: PlainError;
  /** What the batch has used here of its limit. */
  sends: number;
  /** What all its mail passes on. It may be large, and so is stored here, once. */
  readonly write?: TableWrite;
}

/** What one run of the engine came to. */
export interface Run extends Aftermath {
  readonly batch: string;
  /** The requests that it ran: one caller's, or some mail. */
  readonly entries: readonly Entry[];
  readonly isMail: boolean;
  readonly sends: number;
  readonly outgoing: readonly [shard: string, Mail][];
}

export interface OutboxParts {
  readonly shard: string;
  readonly network: Network;
  readonly ledger: Ledger;
  /** Gets what became of a caller's batch, in time for the same commit. */
  onEnd(batch: string, aftermath: Aftermath): void;
  /** Settles once all that has been noted is durable. The `then`s of all its callers run in order. */
  readonly durable: (then?: () => void) => Promise<void>;
}

/** What a shard answers to mail that it has run. By that its sender tells it from other mail that had the same number. */
export const markOf = ({ name }: BatchTag): number => hashOfText(name);

/** A shard's mail to others, from the commit that sends it until it and all that it caused have run. */
export class Outbox {
  readonly #parts: OutboxParts;
  readonly #links = new Map<string, Link>();
  readonly #next = new Map<string, number>();
  readonly #errands = new Map<string, Errand>();
  /** By batch: how much of its mail is unacknowledged, and who waits for that to be none. */
  readonly #deficits = new Map<string, number>();
  readonly #ends = new Map<string, (() => void)[]>();
  readonly #changes: Changes;
  /** What was stored, or made in recovery, and waits for `start`. */
  #recovered: [shard: string, seq: number, Mail][] = [];
  #bytes = 0;
  #isClosed = false;

  static async open(store: Store | undefined, parts: OutboxParts): Promise<Outbox> {
    const outbox = new Outbox(parts, new Changes(store));
    for await (const [[shard], seq] of storedUnder<[string], number>(store, NEXT)) outbox.#next.set(shard, seq);
    for await (const [[batch], errand] of storedUnder<[string], Errand>(store, ERRANDS))
      outbox.#errands.set(batch, errand);
    for await (const [[shard, seq], stored] of storedUnder<[string, number], Mail>(store, MAIL)) {
      const mail = { ...stored, leftMs: stored.leftMs ?? 0, write: outbox.#errands.get(stored.batch.name)?.write };
      outbox.#count(mail, 1);
      outbox.#recovered.push([shard, seq, mail]);
    }
    return outbox;
  }

  private constructor(parts: OutboxParts, changes: Changes) {
    this.#parts = parts;
    this.#changes = changes;
  }

  get isFull(): boolean {
    return this.#bytes >= MAX_BYTES;
  }

  sendsOf(batch: string): number {
    return this.#errands.get(batch)?.sends ?? 0;
  }

  /** For what an upgrade sends, which no caller waits for. */
  addUnattended(outgoing: Run['outgoing']): void {
    for (const [shard, mail] of outgoing) this.#recovered.push([shard, this.#file(shard, mail), mail]);
  }

  start(): void {
    for (const [shard, seq, mail] of this.#recovered.splice(0))
      this.#dispatch(shard, seq, mail, performance.now(), false);
  }

  /** Notes a run in the commit that has its changes. It gives what sends its mail, for when that commit is durable. */
  note({ batch, entries, isMail, sends, outgoing, failedSends, error }: Run): () => void {
    const known = this.#errands.get(batch);
    if (!known && outgoing.length === 0) {
      if (failedSends > 0 || error) this.#parts.ledger.note(entries[0], 'aftermath', { failedSends, error });
      return () => {};
    }
    const errand = known ?? { parents: [], failedSends: 0, sends: 0, write: outgoing[0][1].write };
    if (!known || !isMail) errand.parents.push([entries[0].from, entries[0].seq]);
    errand.sends = Math.max(errand.sends, sends);
    add(errand, { failedSends, error });
    this.#errands.set(batch, errand);
    this.#changes.set([...ERRANDS, batch], errand);
    const numbers = outgoing.map(([shard, mail]) => this.#file(shard, mail));
    const madeMs = performance.now();
    return () => outgoing.forEach(([shard, mail], i) => this.#dispatch(shard, numbers[i], mail, madeMs));
  }

  /** If a request is a parent of its batch's errand, this settles once the end of that is durable. */
  endOf(batch: string, { from, seq }: Entry): Promise<void> | undefined {
    if (!this.#errands.get(batch)?.parents.some((parent) => parent[0] === from && parent[1] === seq)) return undefined;
    return new Promise((resolve) => this.#ends.get(batch)?.push(resolve) || this.#ends.set(batch, [resolve]));
  }

  async emptied(): Promise<void> {
    while (this.#bytes > 0) await setTimeout(1);
  }

  takeWrites(): StoreWrite[] {
    return this.#changes.take();
  }

  close(): void {
    this.#isClosed = true;
    for (const link of this.#links.values()) link.close();
  }

  #file(shard: string, mail: Mail): number {
    const seq = this.#next.get(shard) ?? 1;
    this.#next.set(shard, seq + 1);
    this.#changes.set([...NEXT, shard], seq + 1);
    this.#changes.set([...MAIL, shard, seq], { ...mail, write: undefined });
    this.#count(mail, 1);
    return seq;
  }

  #dispatch(shard: string, seq: number, mail: Mail, madeMs: number, isNew = true): void {
    if (this.#isClosed) return;
    if (!this.#links.has(shard)) this.#links.set(shard, new Link(this.#parts.network, this.#parts.shard, shard));
    const settle = (answer: Answer | undefined): Promise<void> | undefined =>
      answer &&
      (isNew && isForOther(answer, mail)
        ? this.#renumber(shard, seq, mail, answer)
        : this.#onAnswer(shard, seq, mail, answer));
    // It takes none of the link's window, since its answer may wait for later mail.
    this.#links.get(shard)!.send({ request: mail, bytes: 0, deadlineMs: madeMs + mail.leftMs, settle }, seq);
  }

  /** If this shard's log has lost its tail, it gives numbers again that the other shard has had. That mail gets new ones. */
  #renumber(shard: string, seq: number, mail: Mail, { lastTaken = 0 }: Answer): Promise<void> {
    this.#changes.set([...MAIL, shard, seq]);
    this.#count(mail, -1);
    this.#next.set(shard, Math.max(this.#next.get(shard)!, lastTaken + 1));
    const next = this.#file(shard, mail);
    return this.#parts.durable(() => this.#dispatch(shard, next, mail, performance.now()));
  }

  #onAnswer(shard: string, seq: number, mail: Mail, { aftermath }: Answer): Promise<void> {
    const { ledger, durable } = this.#parts;
    const batch = mail.batch.name;
    const errand = this.#errands.get(batch);
    this.#changes.set([...MAIL, shard, seq]);
    const isLast = this.#count(mail, -1) === 0;
    if (errand && aftermath) add(errand, aftermath);
    if (errand && (aftermath || isLast)) this.#changes.set([...ERRANDS, batch], isLast ? undefined : errand);
    if (!errand || !isLast) return durable();

    const { parents, failedSends, error } = errand;
    const waiting = this.#ends.get(batch) ?? [];
    this.#errands.delete(batch);
    this.#ends.delete(batch);
    // If mail began the errand, its sender counts the failures. Further callers are retries, and get them too.
    const isCallers = isCaller(parents[0][0]);
    for (const [i, [from, number]] of failedSends > 0 || error ? parents.entries() : []) {
      const entry = ledger.find(from, number);
      if (entry) ledger.note(entry, 'aftermath', { failedSends: i === 0 || isCallers ? failedSends : 0, error });
    }
    if (isCallers && (failedSends > 0 || error)) this.#parts.onEnd(batch, { failedSends, error });
    return durable().then(() => waiting.forEach((resolve) => resolve()));
  }

  #count({ batch, letters, write }: Mail, sign: 1 | -1): number {
    const deficit = (this.#deficits.get(batch.name) ?? 0) + sign;
    this.#bytes += sign * (letters.length + weightOf(write) + 1024);
    if (deficit > 0) this.#deficits.set(batch.name, deficit);
    else this.#deficits.delete(batch.name);
    return deficit;
  }
}

const isForOther = ({ lastTaken, value }: Answer, { batch }: Mail): boolean =>
  lastTaken !== undefined || (value !== undefined && value !== markOf(batch));

function add(errand: Errand, { failedSends, error }: Aftermath): void {
  errand.failedSends += failedSends;
  errand.error ??= error;
}
