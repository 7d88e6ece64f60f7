import { KEEP_ALIVE } from '../../base/clock.js';
import { DEFAULT_TIMEOUT_MS } from '../../base/deadline.js';
import type { Entry, RequestTable } from '../links/request-table.js';
import { memberOf, type Network } from '../links/network.js';
import type { MessageBatch } from './requests.js';

/** How long messages wait for a living caller's earlier requests. By then one with the default deadline has been rejected. */
const MAX_WAIT_MS = DEFAULT_TIMEOUT_MS;
const POLL_MS = 100;

export interface Delivery {
  readonly entry: Entry;
  readonly messages: MessageBatch;
  /** When it came, and when its batch's caller gives up, in monotonic time. */
  readonly arrivedMs: number;
  readonly deadlineMs: number;
  /** Called once it has run, with a promise of when it may be acknowledged. */
  readonly resolve: (end: Promise<unknown>) => void;
}

/** Other shards' messages, waiting to run. They never overtake what their batch's caller had asked of this shard by then. */
export class Inbox {
  readonly #shard: string;
  readonly #network: Network;
  readonly #requestTable: RequestTable;
  readonly #onReady: () => void;
  /** By sender, the one that has waited longest for a turn first. None is empty. */
  readonly #queues = new Map<string, Delivery[]>();
  #cancelReview: (() => void) | undefined;

  constructor(shard: string, network: Network, requestTable: RequestTable, onReady: () => void) {
    this.#shard = shard;
    this.#network = network;
    this.#requestTable = requestTable;
    this.#onReady = onReady;
  }

  add(entry: Entry, messages: MessageBatch, leftMs: number): Promise<unknown> {
    return new Promise((resolve) => {
      const arrivedMs = this.#network.clock.monotonicMs();
      const delivery = { entry, messages, arrivedMs, deadlineMs: arrivedMs + leftMs, resolve };
      if (!this.#queues.get(entry.from)?.push(delivery)) this.#queues.set(entry.from, [delivery]);
      this.review();
    });
  }

  /** Calls `onReady` if some messages can run, and otherwise looks again soon. */
  readonly review = (): void => {
    this.#cancelReview?.();
    if (this.#firstReady()) this.#onReady();
    else if (this.#queues.size > 0) this.#cancelReview = this.#network.clock.after(POLL_MS, this.review, KEEP_ALIVE);
  };

  /** All that can run of one batch. Running it as one keeps the runs of a round from multiplying with each hop. */
  take(): Delivery[] {
    const batch = this.#firstReady()?.messages.batch.name;
    const taken: Delivery[] = [];
    for (const [from, queue] of [...this.#queues]) {
      let count = 0;
      while (count < queue.length && queue[count].messages.batch.name === batch && this.#isReady(queue[count])) count++;
      if (count === 0) continue;
      for (const delivery of queue.splice(0, count)) taken.push(delivery);
      this.#queues.delete(from);
      if (queue.length > 0) this.#queues.set(from, queue);
    }
    return taken;
  }

  /** Whether some messages are waiting for a request of that caller's. */
  waitsFor(caller: string): boolean {
    return [...this.#queues.values()].some(
      ([first]) => first.messages.batch.caller === caller && !this.#isReady(first),
    );
  }

  close(): void {
    this.#cancelReview?.();
    this.#queues.clear();
  }

  #firstReady(): Delivery | undefined {
    for (const [first] of this.#queues.values()) if (this.#isReady(first)) return first;
    return undefined;
  }

  #isReady({ messages, arrivedMs }: Delivery): boolean {
    const { caller, after } = messages.batch;
    if (this.#requestTable.hasNoted(caller, after[this.#shard] ?? 0)) return true;
    return !this.#network.isAlive(memberOf(caller)) || this.#network.clock.monotonicMs() - arrivedMs > MAX_WAIT_MS;
  }
}
