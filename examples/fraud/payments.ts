import { MINUTE_MS } from './actors.js';

const CARDS = 5_000_000;
const SHOPS = 5000;

type Payment = [card: string, merchant: string, cents: number];

let seed = 2024;
const below = (limit: number): number => (seed = (seed * 48_271) % 0x7fff_ffff) % limit;
const anyCard = (): string => `card-${below(CARDS)}`;
const anyShop = (): string => `shop-${below(SHOPS)}`;

const honest = (): Payment => [anyCard(), anyShop(), 1_00 + below(120_00)];

/** Each fraud makes `count` payments in its minute. */
const FRAUDS: { minute: number; count: number; payment: () => Payment }[] = [
  { minute: 12, count: 7, payment: () => ['card-skimmed', anyShop(), 40_00] },
  { minute: 27, count: 3, payment: () => ['card-stolen', 'Juwelier Müller', 900_00] },
  { minute: 44, count: 60, payment: () => [anyCard(), 'Café Zoë', 1_00] },
];

/** One minute's payments in time order, as columns: `count` honest ones, and then any fraud. */
export function paymentsIn(minute: number, count: number) {
  const frauds = FRAUDS.filter((fraud) => fraud.minute === minute);
  const rows = [{ count, payment: honest }, ...frauds].flatMap(({ count, payment }) =>
    Array.from({ length: count }, payment),
  );
  return {
    card: rows.map(([card]) => card),
    merchant: rows.map(([, merchant]) => merchant),
    cents: Uint32Array.from(rows.map(([, , cents]) => cents)),
    atMs: new Float64Array(rows.length).map((_, row) => (minute + row / rows.length) * MINUTE_MS),
  };
}
