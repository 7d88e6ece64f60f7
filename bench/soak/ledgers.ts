// The soak's actors. A reply depends on every earlier message to its actor, so a lost, doubled or overtaken call shows.
import { actor, f64, u32 } from 'gpu-actors';
import { scramble } from '../workload.js';

/** An entry and a reply each take more than one word of the ring, so a torn one shows too. */
export const Ledger = actor('Ledger', {
  key: u32,
  state: { digest: u32, entries: u32 },
  messages: { enter: { args: { first: u32, second: u32 }, returns: f64 } },
});

const digestOf = (digest: number, first: number, second: number): number =>
  (Math.imul(digest ^ first, 0x01000193) + second) >>> 0;

const replyOf = (digest: number, entries: number): number => digest + (entries & 0xfffff) * 2 ** 32;

export const ledgers = Ledger.implement({
  enter({ state }, { first, second }) {
    state.digest = digestOf(state.digest, first, second);
    state.entries++;
    return replyOf(state.digest, state.entries);
  },
});

const HOT_LEDGERS = 8;

export interface Entries {
  readonly keys: Uint32Array;
  readonly first: Uint32Array;
  readonly second: Uint32Array;
  readonly expected: Float64Array;
}

/** Makes up messages, and runs them in plain JavaScript. They have to be sent in the order in which it gives them. */
export class PlainLedgers {
  /** How many ledgers exist. */
  live = 0;
  readonly #digests: Uint32Array;
  readonly #entries: Uint32Array;
  #made = 0;

  constructor(most: number) {
    this.#digests = new Uint32Array(most);
    this.#entries = new Uint32Array(most);
  }

  /** It opens ledgers until there are `wanted`. A quarter of the other messages go to a few, and so meet in a batch. */
  next(length: number, wanted: number): Entries {
    return this.to(length, () => {
      const choice = scramble(++this.#made);
      const among = choice % 4 === 0 ? Math.min(HOT_LEDGERS, this.live) : this.live;
      return this.live < wanted ? this.live++ : (choice >>> 2) % among;
    });
  }

  to(length: number, ledgerOf: (row: number) => number): Entries {
    const [keys, first, second] = [0, 1, 2].map(() => new Uint32Array(length));
    const expected = new Float64Array(length);
    for (let row = 0; row < length; row++) {
      const ledger = ledgerOf(row);
      keys[row] = scramble(ledger);
      first[row] = scramble(++this.#made);
      second[row] = scramble(~first[row]);
      this.#digests[ledger] = digestOf(this.#digests[ledger], first[row], second[row]);
      expected[row] = replyOf(this.#digests[ledger], ++this.#entries[ledger]);
    }
    return { keys, first, second, expected };
  }
}
