import { mix } from './helpers.js';

const WORDS = ['free', 'pro', 'other', 'toString'];
const PLANS = { free: { limit: 1 }, pro: { limit: 10 }, 2: { limit: 2 }, '03': { limit: 3 }, true: { limit: 4 } };

export function objectWithKeyFromRunTime(x) {
  const word = WORDS[x % 4];
  const found = [word in PLANS, Object.hasOwn(PLANS, word), x in PLANS, BigInt(x) in PLANS];
  return mix(...found, PLANS[x]?.limit ?? -1, PLANS[WORDS[x % 2]].limit, PLANS[(x > 3) as never]?.limit ?? -1);
}

const SQUARES = Object.fromEntries(Array.from({ length: 50 }, (_, i) => [i / 2 - 3, { square: i * i }]));
export const longObject = (x) => SQUARES[x * 1.25]?.square ?? -1;

const [ROW, TOKEN] = [[1], {}];
const MIXED = new Map<unknown, number>([NaN, 0, 2n, true, undefined, 'pro', ROW, TOKEN, 5].map((key, i) => [key, i]));
export function keysOfEveryType(x) {
  const keys = [x / x, -x, BigInt(x), x > 2, x > 3 ? undefined : null, WORDS[x % 4], x % 2 ? ROW : TOKEN, x];
  return mix(MIXED.size, ...keys.map((key) => MIXED.get(key) ?? -1));
}

const [THIRDS, NOTHING] = [new Set(Array.from({ length: 30 }, (_, i) => 21 - 3 * i)), new Map()];
export const longAndEmpty = (x) => mix(THIRDS.has(x), THIRDS.has(NaN * x), NOTHING.get(x) ?? 2, [...NOTHING].length);

const RATES = new Map([3, 1, 7].map((key) => [key, { rate: key * 2 }]));
const GROUPS = [new Set([4, 2]), new Set([9])];
export function iterationInOrder(x) {
  let total = mix(...RATES.keys(), ...Array.from(RATES.values(), ({ rate }) => rate), ...GROUPS[0]);
  for (const [key, { rate }] of RATES) if (key !== x) total = mix(total, key, rate);
  for (const member of GROUPS[x % 2]) total = mix(total, member);
  for (const [key, member] of GROUPS[0].entries()) total = mix(total, key, member);
  RATES.forEach(({ rate }, key, all) => (total = mix(total, rate, key, all.has(x))));
  return total;
}
