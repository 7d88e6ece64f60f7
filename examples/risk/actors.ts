import { actor, array, f64, struct, u32 } from 'gpu-actors';

export const FACTORS = 3;
export const POSITIONS = 8;
const MAX_PATHS = 20_000;
/** One path in this many loses at least the value-at-risk, which makes it the 99% figure. */
const ODDS = 100;

/** A day's return is normal: `loadings` times the shocks that all instruments share, plus `noise` times its own. */
const Instrument = struct({ price: f64, loadings: array(f64, FACTORS), noise: f64 });

/** A `floor` above 0 is a put that expires tomorrow. It bends the payoff, so that no formula gives the risk. */
const Position = struct({ instrument: u32, units: f64, floor: f64 });

export const Portfolio = actor('Portfolio', {
  key: u32,
  state: { positions: array(Position, POSITIONS), valueAtRisk: f64 },
  tables: { market: array(Instrument) },
  messages: {
    hold: { args: { positions: array(Position, POSITIONS) } },
    simulate: { args: { paths: u32 }, returns: f64 },
  },
});

/** A standard normal draw, by the Box–Muller transform. */
const normal = (random: () => number): number =>
  Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());

/** Keeps the `count` greatest losses at the start of `worst`, greatest first. */
function keepWorst(worst: Float64Array, count: number, loss: number): void {
  let rank = count - 1;
  if (loss <= worst[rank]) return;
  for (; rank > 0 && worst[rank - 1] < loss; rank--) worst[rank] = worst[rank - 1];
  worst[rank] = loss;
}

export const portfolios = Portfolio.implement({
  hold({ state }, { positions }) {
    for (let i = 0; i < POSITIONS; i++) state.positions[i] = { ...positions[i] };
  },

  simulate({ state, tables, random }, { paths }) {
    if (paths < ODDS || paths > MAX_PATHS) throw new Error('paths must be from 100 to 20,000');
    const tail = Math.ceil(paths / ODDS);
    const worst = new Float64Array(MAX_PATHS / ODDS).fill(-Infinity);

    for (let path = 0; path < paths; path++) {
      const shocks = Array.from({ length: FACTORS }, () => normal(random));
      let loss = 0;
      for (const { instrument, units, floor } of state.positions) {
        const { price, loadings, noise } = tables.market[instrument];
        const change = shocks.reduce((sum, shock, factor) => sum + loadings[factor] * shock, noise * normal(random));
        loss += units * (Math.max(price, floor) - Math.max(price * (1 + change), floor));
      }
      keepWorst(worst, tail, loss);
    }

    state.valueAtRisk = worst[tail - 1];
    return state.valueAtRisk;
  },
});
