// Small streams that still cross a midnight and many windows.
import { generate } from '../../../examples/nexmark/generate.js';

/** Seventy seconds of events. */
export const slicesOf = (events, sliceMs) => [...generate({ events, rate: events / 70, sliceMs })];

/**
 * The same with prices rounded to powers of ten, and times to half seconds. So bids tie, auctions close together, and
 * events fall on the very edges of price bands, auctions, windows and silences, which the generator's seldom do.
 */
export function slicesWithTies(events, sliceMs) {
  const slices = slicesOf(events, sliceMs);
  for (const { people, auctions, bids } of slices) {
    bids.price = bids.price.map((price) => 10 ** Math.round(Math.log10(price)));
    for (const times of [people.timeMs, auctions.timeMs, auctions.expiresMs, bids.timeMs])
      times.set(times.map((timeMs) => timeMs - (timeMs % 500)));
  }
  return slices;
}
