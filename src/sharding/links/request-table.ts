import type { Clock } from '../../base/clock.js';
import type { PlainError } from '../../base/plain-error.js';
import type { Store, StoreWrite } from '../../storage/store.js';
import { Changes, storedUnder } from './changes.js';
import { GOODBYE, weightOf, type SendOutcome, type Answer, type Envelope, type Reply } from './envelope.js';
import { MAX_RETRY_AGE_MS } from './link.js';
import { isCaller } from './network.js';

/** What is stored of a request until its sender has finished with it. With no fields, it has not arrived or is over. */
export interface Notes {
  /** It arrived, and may be run again. */
  open?: true;
  /** It may have had some effect, and must not be run again. */
  begun?: true;
  answer?: Answer;
  aftermath?: SendOutcome;
}

export interface Entry {
  readonly from: string;
  readonly seq: number;
  readonly notes: Notes;
  /** Set once the request has reached this owner. */
  reply?: Promise<Reply>;
}

interface Sender {
  /** The last request that this owner has taken, and the last of which anything is noted. */
  taken: number;
  noted: number;
  low: number;
  seenMs: number;
  readonly entries: Map<number, Entry>;
}

const SENDERS = ['link', 'sender'];
const NOTES = ['link', 'note'];
/** With this much taken and not answered, a shard has new requests sent again later. */
const MAX_WAITING_BYTES = 256 << 20;
const PRUNE_EVERY_MS = 60_000;
const GOODBYE_GRACE_MS = 10 * 60_000;

/** A shard's record of its senders, by which it takes each request once and in order. */
export class RequestTable {
  readonly #senders = new Map<string, Sender>();
  readonly #changes: Changes;
  /** How to answer each request that has not been, and what it asks. */
  readonly #waiting = new Map<(reply: Reply) => void, string>();
  #waitingBytes = 0;
  #pruneAtMs = 0;
  readonly #clock: Clock;
  #clockOffsetMs = 0;

  static async open(store: Store | undefined, clock: Clock): Promise<RequestTable> {
    const table = new RequestTable(new Changes(store), clock);
    for await (const [[from], [noted, seenMs]] of storedUnder<[string], number[]>(store, SENDERS))
      table.#senders.set(from, { taken: noted, noted, low: 0, seenMs, entries: new Map() });
    for await (const [[from, seq, field], note] of storedUnder<[string, number, string], unknown>(store, NOTES)) {
      const { entries } = table.#senders.get(from)!;
      if (!entries.has(seq)) entries.set(seq, { from, seq, notes: {} });
      Object.assign(entries.get(seq)!.notes, { [field]: note });
    }
    const latestMs = [...table.#senders.values()].reduce((most, { seenMs }) => Math.max(most, seenMs), 0);
    table.#clockOffsetMs = (latestMs || clock.now()) - clock.monotonicMs();
    return table;
  }

  private constructor(changes: Changes, clock: Clock) {
    this.#clock = clock;
    this.#changes = changes;
  }

  /** Whether a sender's requests up to a number have all been run or given up. */
  hasNoted(from: string, seq: number): boolean {
    return (this.#senders.get(from)?.noted ?? 0) >= seq;
  }

  find(from: string, seq: number): Entry | undefined {
    return this.#senders.get(from)?.entries.get(seq);
  }

  /** Takes a request, and calls `run` unless this owner has already. With `isOpen` false, new requests are refused. */
  receive(envelope: Envelope, isOpen: boolean, run: (entry: Entry) => Promise<Reply>): Promise<Reply> {
    const { from, seq, low, done, previous = seq - 1, request } = envelope;
    if (request.op === GOODBYE.op) return (this.#forget(from), Promise.resolve({}));
    const sender = this.#senderOf(from, low);
    for (const each of done) this.#drop(sender, each);
    let entry = sender.entries.get(seq);
    if (entry?.reply) return entry.reply;
    if (!entry && seq <= sender.taken) return Promise.resolve({ lastTaken: sender.taken });
    const bytes = request.op === 'mail' ? 0 : weightOf(request);
    const isFull = this.#waitingBytes > 0 && this.#waitingBytes + bytes > MAX_WAITING_BYTES && bytes > 0;
    if (!isOpen || isFull || previous > sender.taken) return Promise.resolve('again');
    if (!entry) sender.entries.set((sender.taken = seq), (entry = { from, seq, notes: {} }));

    const taken = entry;
    this.#waitingBytes += bytes;
    return (entry.reply = new Promise((resolve) => {
      const end = (reply: Reply): void => {
        if (this.#waiting.delete(end)) this.#waitingBytes -= bytes;
        resolve(reply);
      };
      this.#waiting.set(end, request.op);
      run(taken).then(end, () => end('again'));
    }));
  }

  /** Records something of a request in the next commit. A sender's requests must get their first notes in order. */
  note<K extends keyof Notes>(entry: Entry, field: K, value: Notes[K]): void {
    const { from, seq } = entry;
    const sender = this.#senders.get(from);
    entry.notes[field] = value;
    if (!sender) return;
    sender.noted = Math.max(sender.noted, seq);
    this.#changes.set([...SENDERS, from], [sender.noted, sender.seenMs]);
    if (sender.entries.has(seq)) this.#changes.set([...NOTES, from, seq, field], value);
  }

  /** The changes since the last call, which the caller must commit at once. */
  takeWrites(): StoreWrite[] {
    if (this.#nowMs >= this.#pruneAtMs) this.#prune();
    return this.#changes.take();
  }

  /** Replies `again` to every waiting request, so that it is sent to the next owner. */
  refuseAll(): void {
    for (const end of this.#waiting.keys()) end('again');
  }

  /** Fails callers' waiting requests. Other shards' messages go on waiting, since any answer would acknowledge them. */
  failCallers(error: PlainError): void {
    for (const [end, op] of this.#waiting) if (op !== 'mail') end({ error });
  }

  /** A time that goes on from the last one stored, so that no owner's wall clock can make a caller seem long gone. */
  get #nowMs(): number {
    return this.#clockOffsetMs + this.#clock.monotonicMs();
  }

  #senderOf(from: string, low: number): Sender {
    if (!this.#senders.has(from))
      this.#senders.set(from, { taken: 0, noted: 0, low: 0, seenMs: 0, entries: new Map() });
    const sender = this.#senders.get(from)!;
    sender.seenMs = this.#nowMs;
    sender.taken = Math.max(sender.taken, low - 1);
    if (low <= sender.low) return sender;
    sender.low = low;
    for (const seq of sender.entries.keys()) {
      if (seq >= low) break;
      this.#drop(sender, seq);
    }
    return sender;
  }

  #drop({ entries }: Sender, seq: number): void {
    const entry = entries.get(seq);
    entries.delete(seq);
    for (const field in entry?.notes) this.#changes.set([...NOTES, entry.from, seq, field]);
  }

  #forget(from: string): void {
    const sender = this.#senders.get(from);
    if (!sender) return;
    for (const seq of sender.entries.keys()) this.#drop(sender, seq);
    // Its number stays for a time, in case a copy of some request is still on its way.
    sender.seenMs = this.#nowMs - 2 * MAX_RETRY_AGE_MS + GOODBYE_GRACE_MS;
    this.#changes.set([...SENDERS, from], [sender.noted, sender.seenMs]);
  }

  /** Forgets callers that have long been silent. Shards that send are remembered for good. */
  #prune(): void {
    this.#pruneAtMs = this.#nowMs + PRUNE_EVERY_MS;
    for (const [from, { seenMs }] of this.#senders) {
      if (!isCaller(from) || this.#nowMs - seenMs < 2 * MAX_RETRY_AGE_MS) continue;
      this.#forget(from);
      this.#senders.delete(from);
      this.#changes.set([...SENDERS, from]);
    }
  }
}
