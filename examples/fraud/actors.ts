import { actor, array, bool, f64, struct, text, u32, u8 } from 'gpu-actors';

export const MINUTE_MS = 60_000;
const WINDOW_MINUTES = 10;
const WINDOW_MS = WINDOW_MINUTES * MINUTE_MS;
const MAX_PAYMENTS = 5;
const MAX_CENTS = 2000_00;
const TINY_CENTS = 2_00;
const MIN_TINY_PAYMENTS = 20;

const Name = text(24);

/** Approves up to five payments and $2,000 in any ten minutes. Times are the payments' own, so history can be replayed. */
export const Card = actor('Card', {
  key: Name,
  state: { lastMs: f64, oldest: u8, approved: array(struct({ untilMs: f64, cents: u32 }), MAX_PAYMENTS) },
  timers: ['expire'],
  messages: { pay: { args: { merchant: Name, cents: u32, atMs: f64 }, returns: bool } },
  events: { declined: { reason: text(12), merchant: Name, atMs: f64 } },
});

/** Sees what no card can: a thief who tries out many stolen cards, with one tiny payment each. */
export const Merchant = actor('Merchant', {
  key: Name,
  state: { quietUntilMs: f64, tallies: array(struct({ minute: u32, payments: u32, tiny: u32 }), WINDOW_MINUTES) },
  ttlMs: 60 * MINUTE_MS,
  messages: { charge: { args: { cents: u32, atMs: f64 } } },
  events: { probed: { tiny: u32, payments: u32, atMs: f64 } },
});

export const cards = Card.implement({
  pay({ state, timers, send, emit }, { merchant, cents, atMs }) {
    if (!(atMs >= state.lastMs)) throw new Error("a card's payments must come in time order");
    state.lastMs = atMs;
    timers.expire.set(atMs + WINDOW_MS);

    const tooOften = state.approved[state.oldest].untilMs > atMs;
    const spent = state.approved.reduce((sum, past) => (past.untilMs > atMs ? sum + past.cents : sum), 0);
    if (tooOften || spent + cents > MAX_CENTS) {
      emit.declined({ reason: tooOften ? 'too often' : 'too much', merchant, atMs });
      return false;
    }

    state.approved[state.oldest] = { untilMs: atMs + WINDOW_MS, cents };
    state.oldest = (state.oldest + 1) % MAX_PAYMENTS;
    send(Merchant, merchant).charge({ cents, atMs });
    return true;
  },

  // A card with an empty window is as good as new, so its memory can go to another.
  expire: ({ remove }) => remove(),
});

export const merchants = Merchant.implement({
  charge({ state, emit }, { cents, atMs }) {
    const minute = Math.floor(atMs / MINUTE_MS);
    const current = state.tallies[minute % WINDOW_MINUTES];
    if (minute < current.minute) throw new Error('the payment is older than the window');
    if (minute > current.minute) Object.assign(current, { minute, payments: 0, tiny: 0 });
    current.payments++;
    if (cents > TINY_CENTS) return;
    current.tiny++;

    let [payments, tiny] = [0, 0];
    for (const tally of state.tallies) {
      if (tally.minute <= minute - WINDOW_MINUTES) continue;
      payments += tally.payments;
      tiny += tally.tiny;
    }
    if (tiny >= MIN_TINY_PAYMENTS && tiny > payments / 2 && atMs >= state.quietUntilMs) {
      emit.probed({ tiny, payments, atMs });
      state.quietUntilMs = atMs + WINDOW_MS;
    }
  },
});
