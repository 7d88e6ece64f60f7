import { setImmediate } from 'node:timers/promises';
import type { Store, StoreWrite } from '../../storage/store.js';
import { answerOf, type Answer, type Envelope, type Reply } from './envelope.js';
import { RequestTable, type Entry } from './request-table.js';

/** A request while it is being run. */
export interface Ticket {
  /** An earlier owner had called `begin`, and did not finish. */
  readonly wasBegun: boolean;
  /** Settles once it is durable that the request may have had an effect. */
  begin(): Promise<void>;
  /** For one that has had none after all. The next owner runs the request, whatever is returned here. */
  handBack(): Promise<never>;
  /** Writes that record its answer, for a commit that is made at once and has all its effects. */
  receipt(value: unknown): StoreWrite[];
}

/** The requestTable of a shard that has no engine, and so no batches to commit it with. */
export class RequestStore {
  readonly #requestTable: RequestTable;
  readonly #store: Store;
  #saving: Promise<void> | undefined;
  #isClosed = false;

  static async open(store: Store): Promise<RequestStore> {
    return new RequestStore(await RequestTable.open(store), store);
  }

  private constructor(requestTable: RequestTable, store: Store) {
    this.#requestTable = requestTable;
    this.#store = store;
  }

  /** A request is run again by a new owner unless its answer was stored. No answer leaves before it is. */
  receive(envelope: Envelope, isOpen: boolean, run: (ticket: Ticket) => unknown): Promise<Reply> {
    return this.#requestTable.receive(envelope, isOpen, async (entry) => {
      if (entry.notes.answer) return entry.notes.answer;
      this.#requestTable.note(entry, 'open', true);
      const ticket = this.#ticketFor(entry);
      const answer = await answerOf(() => run(ticket));
      // What closing does to a request is no answer to it.
      if (this.#isClosed || ticket.isHandedBack) return 'again';
      // A receipt's commit may have failed, and then so does this one.
      if (!entry.notes.answer || answer.error) await this.#note(entry, 'answer', answer);
      return answer;
    });
  }

  /** Settles once the notes so far are durable. */
  saved(): Promise<void> {
    return this.#saving ?? this.#store.commit([]);
  }

  refuseAll(): void {
    this.#isClosed = true;
    this.#requestTable.refuseAll();
  }

  #ticketFor(entry: Entry): Ticket & { isHandedBack: boolean } {
    const ticket = {
      wasBegun: entry.notes.begun === true,
      isHandedBack: false,
      begin: () => this.#note(entry, 'begun', true),
      handBack: () => ((ticket.isHandedBack = true), this.#note(entry, 'begun', undefined) as Promise<never>),
      receipt: (value: unknown) => (
        this.#requestTable.note(entry, 'answer', { value }),
        this.#requestTable.takeWrites()
      ),
    };
    return ticket;
  }

  #note(entry: Entry, field: 'begun' | 'answer', value: true | Answer | undefined): Promise<void> {
    this.#requestTable.note(entry, field, value);
    return (this.#saving ??= setImmediate().then(() => {
      this.#saving = undefined;
      return this.#store.commit(this.#requestTable.takeWrites());
    }));
  }
}
