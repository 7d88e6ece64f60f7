import type { Clock } from '../../base/clock.js';
import type { Store, StoreWrite } from '../../storage/store.js';
import { answerOf, type Answer, type Envelope, type Reply } from './envelope.js';
import { RequestTable, type Entry } from './request-table.js';

/** What the code that runs a request can record about it. */
export interface Ticket {
  /** An earlier owner had called `begin`, and did not finish. */
  readonly wasBegun: boolean;
  /** Settles once it is durable that the request may have had an effect. */
  begin(): Promise<void>;
  /** Undoes `begin` for a request that had no effect, and leaves it to the next owner. */
  handBack(): Promise<never>;
  /** Writes that record its answer, for a commit that is made at once and has all its effects. */
  receipt(value: unknown): StoreWrite[];
}

/** A request table that makes its own commits, for a shard of grains or streams, which has no batches to join. */
export class RequestStore {
  readonly #table: RequestTable;
  readonly #store: Store;
  readonly #clock: Clock;
  #saving: Promise<void> | undefined;
  #isClosed = false;

  static async open(store: Store, clock: Clock): Promise<RequestStore> {
    return new RequestStore(await RequestTable.open(store, clock), store, clock);
  }

  private constructor(table: RequestTable, store: Store, clock: Clock) {
    this.#clock = clock;
    this.#table = table;
    this.#store = store;
  }

  /** Runs a request, and answers once the answer is stored. A new owner runs again those that have none stored. */
  receive(envelope: Envelope, isOpen: boolean, run: (ticket: Ticket) => unknown): Promise<Reply> {
    return this.#table.receive(envelope, isOpen, async (entry) => {
      if (entry.notes.answer) return entry.notes.answer;
      this.#table.note(entry, 'open', true);
      let isHandedBack = false;
      const ticket: Ticket = {
        wasBegun: entry.notes.begun === true,
        begin: () => this.#note(entry, 'begun', true),
        handBack: () => ((isHandedBack = true), this.#note(entry, 'begun', undefined) as Promise<never>),
        receipt: (value) => (this.#table.note(entry, 'answer', { value }), this.#table.takeWrites()),
      };
      const answer = await answerOf(() => run(ticket));
      // An error that closing caused is not the request's answer.
      if (this.#isClosed || isHandedBack) return 'again';
      // A receipt's commit may have failed, and then so does this one.
      if (!entry.notes.answer || answer.error) await this.#note(entry, 'answer', answer);
      return answer;
    });
  }

  /** Settles once the notes so far are durable. */
  saved(): Promise<void> {
    return this.#saving ?? this.#store.commit([]);
  }

  /** Leaves the waiting requests to the next owner. */
  close(): void {
    this.#isClosed = true;
    this.#table.refuseAll();
  }

  #note(entry: Entry, field: 'begun' | 'answer', value: true | Answer | undefined): Promise<void> {
    this.#table.note(entry, field, value);
    return (this.#saving ??= new Promise<void>((resume) => this.#clock.immediate(resume)).then(() => {
      this.#saving = undefined;
      return this.#store.commit(this.#table.takeWrites());
    }));
  }
}
