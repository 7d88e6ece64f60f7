import { startSilo } from 'gpu-actors';
import { Card, cards, Merchant, merchants, MINUTE_MS } from './actors.js';
import { paymentsIn } from './payments.js';

const MINUTES = 60;
const PAYMENTS_PER_MINUTE = 5000;

const grouped = (count: number): string => Math.round(count).toLocaleString('en-US');
const log = (atMs: number, line: string): void => console.log(`${new Date(atMs).toISOString().slice(11, 19)}  ${line}`);

await using silo = await startSilo({ actors: [cards, merchants], clock: 'manual' });
console.log(`An hour of card payments on ${silo.device.info.name}\n`);

async function logDeclines(): Promise<void> {
  for await (const { keys, values } of silo.events(Card, 'declined')) {
    keys.forEach((card, i) => log(values.atMs[i], `${card} is declined at ${values.merchant[i]}: ${values.reason[i]}`));
  }
}

async function logProbes(): Promise<void> {
  for await (const { keys, values } of silo.events(Merchant, 'probed')) {
    const { atMs, tiny, payments } = values;
    keys.forEach((name, i) => log(atMs[i], `${name} is testing cards: ${tiny[i]} of ${payments[i]} payments are tiny`));
  }
}

const alerts = Promise.all([logDeclines(), logProbes()]);
let [total, busyMs] = [0, 0];

for (let minute = 0; minute < MINUTES; minute++) {
  const { card, ...payments } = paymentsIn(minute, PAYMENTS_PER_MINUTE);
  const startMs = performance.now();
  const { errors } = await silo.many(Card, card).pay(payments);
  const endMs = (minute + 1) * MINUTE_MS;
  await silo.advance(endMs);
  busyMs += performance.now() - startMs;
  total += card.length;
  if (errors.length > 0) throw errors[0].error;
  if ((minute + 1) % 20 === 0) log(endMs, `${grouped(await silo.count(Card))} cards have paid in the last ten minutes`);
}

// Stopping ends the streams of events, once they have given all that they hold.
await silo.stop();
await alerts;
console.log(`\n${grouped(total)} payments, at ${grouped((1000 * total) / busyMs)} a second, with expiry`);
