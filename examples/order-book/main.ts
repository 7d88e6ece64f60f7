import { startSilo } from 'gpu-actors';
import { Book, books, BUY, MAX_SYMBOLS } from './book.js';
import { orderStream } from './generate.js';

const [CALLS, ROWS] = [8, 250_000];
const grouped = (count: number): string => Math.round(count).toLocaleString('en-US');

await using silo = await startSilo({ actors: [books] });

// The fills of all the books arrive as columns, while the orders run.
const tape = { fills: 0, shares: 0, latest: [] as object[] };
async function readTape(): Promise<void> {
  for await (const { keys, values } of silo.events(Book, 'fill')) {
    const { maker, taker, price, quantity } = values;
    tape.fills += keys.length;
    for (const shares of quantity) tape.shares += shares;
    tape.latest = [];
    for (let i = Math.max(0, keys.length - 8); i < keys.length; i++) {
      tape.latest.push({ symbol: keys[i], maker: maker[i], taker: taker[i], price: price[i], quantity: quantity[i] });
    }
  }
}
const reading = readTape();

const nextOrders = orderStream(MAX_SYMBOLS);
let elapsedMs = 0;
for (let call = 0; call < CALLS; call++) {
  const { symbols, args } = nextOrders(ROWS);
  const startMs = performance.now();
  const { errors } = await silo.many(Book, symbols).submit(args);
  elapsedMs += performance.now() - startMs;
  if (errors.length > 0) throw errors[0].error;
}
const resting = await silo.sum(Book, ({ state }) => state.bids.length + state.asks.length);
console.log(
  `${grouped(CALLS * ROWS)} orders and cancels for ${grouped(MAX_SYMBOLS)} symbols: ${grouped(elapsedMs)} ms`,
);
console.log(`${grouped(tape.fills)} fills traded ${grouped(tape.shares)} shares, and ${grouped(resting)} orders rest.`);

// One order can make any number of fills.
const book = silo.get(Book, 7);
const { bid, ask } = await book.quote();
const bought = await book.submit({ action: BUY, id: CALLS * ROWS + 1, price: ask + 20, quantity: 200 });
await silo.stop();
await reading;
console.log(
  `\nSymbol 7 is bid at ${bid} and offered at ${ask}. An order to buy 200 at up to ${ask + 20} gets ${bought}:`,
);
console.table(tape.latest);
