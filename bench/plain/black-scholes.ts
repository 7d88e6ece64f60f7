const RATE = 0.02;
const VOLATILITY = 0.3;

/** The normal distribution function, by Abramowitz and Stegun's formula 26.2.17. */
function normal(x: number): number {
  const k = 1 / (1 + 0.2316419 * Math.abs(x));
  const series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))));
  const tail = 0.3989422804014327 * Math.exp(-0.5 * x * x) * series;
  return x > 0 ? 1 - tail : tail;
}

/** The price of a European call option. It runs in Node and in a kernel alike. */
export function callPrice(spot: number, strike: number, years: number): number {
  const spread = VOLATILITY * Math.sqrt(years);
  const d = (Math.log(spot / strike) + (RATE + 0.5 * VOLATILITY * VOLATILITY) * years) / spread;
  return spot * normal(d) - strike * Math.exp(-RATE * years) * normal(d - spread);
}
