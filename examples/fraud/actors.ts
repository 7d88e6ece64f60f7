import { actor, bool, f64, list, map, struct, text, u32 } from 'gpu-actors';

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
  state: { lastMs: f64, approved: list(struct({ untilMs: f64, cents: u32 })) },
  timers: ['expire'],
  messages: { pay: { args: { merchant: Name, cents: u32, atMs: f64 }, returns: bool } },
  events: { declined: { reason: text(12), merchant: Name, atMs: f64 } },
});

/** Sees what no card can: a thief who tries out many stolen cards, with one tiny payment each. */
export const Merchant = actor('Merchant', {
  key: Name,
  state: { quietUntilMs: f64, lastMinute: u32, byMinute: map(u32, struct({ payments: u32, tiny: u32 })) },
  ttlMs: 60 * MINUTE_MS,
  messages: { charge: { args: { cents: u32, atMs: f64 } } },
  events: { probed: { tiny: u32, payments: u32, atMs: f64 } },
});

export const cards = Card.implement({
  pay({ state, timers, send, emit }, { merchant, cents, atMs }) {
    if (!(atMs >= state.lastMs)) throw new Error("a card's payments must come in time order");
    state.lastMs = atMs;
    timers.expire.set(atMs + WINDOW_MS);

    const { approved } = state;
    while (approved.length > 0 && approved[0].untilMs <= atMs) approved.shift();
    const tooOften = approved.length >= MAX_PAYMENTS;
    const spent = approved.reduce((sum, past) => sum + past.cents, 0);
    if (tooOften || spent + cents > MAX_CENTS) {
      emit.declined({ reason: tooOften ? 'too often' : 'too much', merchant, atMs });
      return false;
    }

    approved.push({ untilMs: atMs + WINDOW_MS, cents });
    send(Merchant, merchant).charge({ cents, atMs });
    return true;
  },

  // A card with an empty window is as good as new, so its memory can go to another.
  expire: ({ remove }) => remove(),
});

export const merchants = Merchant.implement({
  charge({ state, emit }, { cents, atMs }) {
    const minute = Math.floor(atMs / MINUTE_MS);
    state.lastMinute = Math.max(state.lastMinute, minute);
    const firstMinute = state.lastMinute - WINDOW_MINUTES + 1;
    if (minute < firstMinute) throw new Error('the payment is older than the window');
    for (const past of state.byMinute.keys()) if (past < firstMinute) state.byMinute.delete(past);

    const current = state.byMinute.get(minute) ?? { payments: 0, tiny: 0 };
    current.payments++;
    if (cents <= TINY_CENTS) current.tiny++;
    state.byMinute.set(minute, current);
    if (cents > TINY_CENTS) return;

    let [payments, tiny] = [0, 0];
    for (const tally of state.byMinute.values()) {
      payments += tally.payments;
      tiny += tally.tiny;
    }
    if (tiny >= MIN_TINY_PAYMENTS && tiny > payments / 2 && atMs >= state.quietUntilMs) {
      emit.probed({ tiny, payments, atMs });
      state.quietUntilMs = atMs + WINDOW_MS;
    }
  },
});
