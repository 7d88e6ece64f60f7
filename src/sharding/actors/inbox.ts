import { clearTimeout, setTimeout } from 'node:timers';
import { DEFAULT_TIMEOUT_MS } from '../../base/deadline.js';
import type { Entry, Ledger } from '../links/ledger.js';
import { memberOf, type Network } from '../links/network.js';
import type { Mail } from './requests.js';

/** How long letters wait for a living caller's earlier requests. By then one with the default deadline has been rejected. */
const PATIENCE_MS = DEFAULT_TIMEOUT_MS;
const LOOK_AGAIN_MS = 100;

export interface Delivery {
  readonly entry: Entry;
  readonly mail: Mail;
  /** When it came, and when its batch's caller gives up, by `performance.now()`. */
  readonly arrivedMs: number;
  readonly deadlineMs: number;
  /** For once it has run. */
  readonly resolve: (end: Promise<unknown>) => void;
}

/** The mail that waits at a shard. It never overtakes what its batch's caller had asked of this shard by then. */
export class Inbox {
  readonly #shard: string;
  readonly #network: Network;
  readonly #ledger: Ledger;
  readonly #onReady: () => void;
  /** By sender, the one that has waited longest for a turn first. None is empty. */
  readonly #queues = new Map<string, Delivery[]>();
  #timer: NodeJS.Timeout | undefined;

  constructor(shard: string, network: Network, ledger: Ledger, onReady: () => void) {
    this.#shard = shard;
    this.#network = network;
    this.#ledger = ledger;
    this.#onReady = onReady;
  }

  add(entry: Entry, mail: Mail, leftMs: number): Promise<unknown> {
    return new Promise((resolve) => {
      const arrivedMs = performance.now();
      const delivery = { entry, mail, arrivedMs, deadlineMs: arrivedMs + leftMs, resolve };
      if (!this.#queues.get(entry.from)?.push(delivery)) this.#queues.set(entry.from, [delivery]);
      this.review();
    });
  }

  readonly review = (): void => {
    clearTimeout(this.#timer);
    if (this.#firstReady()) this.#onReady();
    else if (this.#queues.size > 0) this.#timer = setTimeout(this.review, LOOK_AGAIN_MS);
  };

  /** All that can run of one batch. Running it as one keeps the runs of a round from multiplying with each crossing. */
  take(): Delivery[] {
    const batch = this.#firstReady()?.mail.batch.name;
    const taken: Delivery[] = [];
    for (const [from, queue] of [...this.#queues]) {
      let count = 0;
      while (count < queue.length && queue[count].mail.batch.name === batch && this.#isReady(queue[count])) count++;
      if (count === 0) continue;
      for (const delivery of queue.splice(0, count)) taken.push(delivery);
      this.#queues.delete(from);
      if (queue.length > 0) this.#queues.set(from, queue);
    }
    return taken;
  }

  waitsFor(caller: string): boolean {
    return [...this.#queues.values()].some(([first]) => first.mail.batch.caller === caller && !this.#isReady(first));
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#queues.clear();
  }

  #firstReady(): Delivery | undefined {
    for (const [first] of this.#queues.values()) if (this.#isReady(first)) return first;
    return undefined;
  }

  #isReady({ mail, arrivedMs }: Delivery): boolean {
    const { caller, after } = mail.batch;
    if (this.#ledger.hasNoted(caller, after[this.#shard] ?? 0)) return true;
    return !this.#network.isAlive(memberOf(caller)) || performance.now() - arrivedMs > PATIENCE_MS;
  }
}
