import { setTimeout as sleep } from 'node:timers/promises';
import { startSilo } from 'gpu-actors';
import { market } from './market.js';
import { aggregate, Window, windows, type Trade } from './windows.js';

const [DURATION_MS, TICK_MS, TRADES_PER_TICK] = [3000, 10, 1000];
const SHOWN_SYMBOL = 7;

await using silo = await startSilo({ actors: [windows], clock: 'manual' });
const trades = silo.stream<Trade>('trades');

const printing = (async () => {
  for await (const { values } of silo.events(Window, 'closed')) {
    values.symbol.forEach((symbol, i) => {
      if (symbol !== SHOWN_SYMBOL) return;
      const [low, mean, high] = [values.low[i], values.turnover[i] / values.volume[i], values.high[i]];
      const prices = `low ${low.toFixed(2)}, mean ${mean.toFixed(2)}, high ${high.toFixed(2)}`;
      console.log(`Symbol ${symbol} from ${values.startMs[i]} ms: ${values.trades[i]} trades, ${prices}`);
    });
  }
})();

const closing = new AbortController();
const batches = trades.gather({ maxItems: 4096, waitMs: 0, drain: closing.signal });
async function* live(): AsyncGenerator<Trade[]> {
  for await (const { items } of batches) yield items;
}

let late = 0;
const aggregating = aggregate(silo, live(), () => late++);
const tradesAt = market(1);
for (let nowMs = 0; nowMs < DURATION_MS; nowMs += TICK_MS)
  await Promise.all([trades.publishAll(tradesAt(nowMs, TRADES_PER_TICK)), sleep(TICK_MS)]);
closing.abort();

const metrics = await aggregating;
await silo.stop();
await printing;
console.log(`\n${late} trades came after their window had closed`);
console.table(metrics.map((stage) => ({ ...stage, busyMs: Math.round(stage.busyMs) })));
